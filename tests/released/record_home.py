"""Uses a release in a terminal and as a service, stops it in mid-work, and saves its home."""

import json
import math
import sys
import tempfile
from pathlib import Path
from urllib.parse import urlencode

import pytest

from tests.bot.databases import new_url
from tests.fakes.github import FakeGitHub
from tests.fakes.gpus import H100, FakeGpus
from tests.released import archive
from tests.released.installation import REPOSITORY, Installation, git, wait_until, write_files
from tests.released.sample_project import BROKEN, FILES, WAIVERS, edited

COMMANDS = ["status", "waivers --explain", "admin queue"]


def use_in_a_terminal(stagebot):
    write_files(stagebot.checkout, FILES)
    git(stagebot.checkout, "init", "--quiet", "--template=", "--initial-branch=main")
    commit(stagebot, {})
    stagebot.run("run")
    git(stagebot.checkout, "switch", "--quiet", "--create", "topic")
    commit(stagebot, BROKEN)
    stagebot.run("run", status=1)


def commit(stagebot, files):
    write_files(stagebot.checkout, files)
    git(stagebot.checkout, "add", "--all")
    git(stagebot.checkout, "commit", "--quiet", "--message=A change")


def use_as_a_service(stagebot, repo):
    def comment(pull, text):
        pull.comment(text)
        stagebot.wait_until_idle()
        return pull

    # A post-merge run, whose probes make the history of the waivers.
    wait_until(lambda: stagebot.has_rows("cursors"))
    repo.push("main", {"test_lists/waives.txt": WAIVERS + "test_long.py SKIP (too slow)\n"})
    stagebot.wait_until_idle()

    # Pull request 1 is red, then green with a flake, then green by `reuse-pipeline`.
    pull = comment(repo.open_pull_request(BROKEN), "/bot run")
    pull.push(edited("mended") | {"lib/core.py": "SIZE = 1  # edited\n"})
    (stagebot.folder / "fail-once").touch()
    comment(pull, "/bot run")
    pull.push({"README.md": "A good project.\n"})
    comment(pull, "/bot reuse-pipeline")

    # Pull request 2 is skipped and merged. It lifts a waiver, and breaks that test on main.
    pull = repo.open_pull_request({"lib/core.py": "SIZE = 2\n", "test_lists/waives.txt": WAIVERS})
    comment(pull, '/bot skip --comment "in a hurry"').merge()
    stagebot.wait_until_idle()

    # A pause lets builds go on, and this platform has nothing else.
    stagebot.run("admin", "pause", "cpu", "--hours", "160", "--comment", "moving racks", "--by", "on-call")
    stagebot.run("admin", "exclude", "node-7", "--comment", "ECC errors", "--by", "on-call")

    # Pull request 3 has a job that outlasts the service, and a multi-GPU job blocked behind it.
    (stagebot.folder / "wait").touch()
    repo.open_pull_request(edited("running")).comment("/bot run --add-multi-gpu-test")
    wait_until(lambda: stagebot.has_rows("jobs WHERE state = 'submitted' AND gpus = 1"))

    # Pull request 4 has a job that the executor cannot start.
    lock = stagebot.home / "locks/submit"
    lock.unlink()
    lock.mkdir()
    pull = repo.open_pull_request(edited("refused"))
    pull.comment("/bot run --skip-test")
    wait_until(lambda: stagebot.has_rows("setbacks") and pull.replies)

    # GitHub breaks down. Pull request 5 has a reply that is not sent, and 6 a command that is not handled.
    repo.github.fail("POST", "/issues/5/comments", times=math.inf)
    repo.open_pull_request(edited("unsent")).comment("/bot help")
    wait_until(lambda: stagebot.has_rows("outbox WHERE due_at IS NOT NULL AND attempts > 0"))
    repo.github.fail("GET", "/pulls/6", times=math.inf)
    repo.open_pull_request(edited("unhandled")).comment('/bot skip --comment "only a comment"')
    wait_until(lambda: stagebot.has_rows("inbox WHERE handled_at IS NULL AND attempts > 0"))


def let_the_running_job_end(stagebot):
    (stagebot.home / "locks/submit").rmdir()
    (stagebot.folder / "wait").unlink()
    ((job,),) = stagebot.query("SELECT id FROM jobs WHERE state = 'submitted'")
    report = stagebot.home / "jobs" / job / "report.json"
    wait_until(lambda: report.exists() and json.loads(report.read_text())["complete"])
    wait_until(lambda: not (stagebot.home / "workspaces" / job).exists())


def browse(stagebot, client):
    """Return the API's answers and the downloads, by address."""
    answers, downloads = {}, {}

    def ask(path):
        answers[path] = client.api(path)
        return answers[path]

    for path in ("/platforms", "/queue", "/flakes", "/gpu-time"):
        ask(path)
    # The other days are empty, and depend on the day of asking.
    answers["/gpu-time"] = answers["/gpu-time"][-1:]
    for (change,) in stagebot.query("SELECT id FROM changes"):
        ask(f"/changes/{change}")
    for (override,) in stagebot.query("SELECT id FROM overrides"):
        ask(f"/overrides/{override}")
    for (waiver,) in stagebot.query("SELECT id FROM waivers WHERE removed_at IS NULL"):
        ask(f"/waivers/{waiver}")
    ask("/overrides")
    ask("/waivers")
    for test in ("test_core.py::test_flaky", "test_llama.py::test_works"):
        ask("/test-runs?" + urlencode({"repository": REPOSITORY, "test": test}))
    for pipeline in ask("/pipelines")["items"]:
        path = f"/pipelines/{pipeline['number']}"
        ask(path)
        ask(f"{path}/failures")
        for entry in ask(f"{path}/entries")["items"]:
            ask(f"{path}/entries/{entry['id']}/tests")
    for pipeline, job, artifacts in stagebot.query("SELECT pipeline_id, id, artifacts FROM jobs"):
        path = f"/pipelines/{pipeline}/jobs/{job}"
        ask(path)
        for name in ("log.txt", "junit.xml", *(f"artifacts/{name}" for name in json.loads(artifacts))):
            if (answer := client.get(f"{path}/{name}")).ok:
                downloads[f"{path}/{name}"] = answer.content.decode()
    return {f"GET /api/v1{path}": answer for path, answer in answers.items()} | {
        f"DOWNLOAD {path}": text for path, text in downloads.items()
    }


def describe_github(repo):
    return {
        "main": repo.tip(),
        "pull_requests": [{"head": pull.head, "open": pull.open} for pull in repo.pull_requests.values()],
        "comments": [
            {"id": c.id, "author": c.author, "body": c.body, "number": c.number, "commit": c.commit}
            for c in repo.comments.values()
        ],
    }


def main(target):
    began = archive.today()
    with tempfile.TemporaryDirectory() as scratch, pytest.MonkeyPatch.context() as patch:
        FakeGpus(Path(scratch, "gpus"), patch).install(H100, H100)
        folder = Path(scratch, "installation").resolve()
        stagebot = Installation(folder, new_url("postgresql", None) if target.name == "postgresql" else None)
        use_in_a_terminal(stagebot)
        with FakeGitHub(folder / "github") as github:
            repo = github.create_repository(REPOSITORY, FILES)
            with stagebot.serve(github):
                use_as_a_service(stagebot, repo)
        let_the_running_job_end(stagebot)

        shown = {"github": describe_github(repo)}
        shown |= {f"stagebot {line}": stagebot.json(line) for line in COMMANDS}
        with stagebot.serve() as client:
            shown |= browse(stagebot, client)
        assert archive.today() == began, "the recording ran past midnight UTC; run it again"
        archive.save(stagebot, shown, target)


if __name__ == "__main__":
    main(Path(sys.argv[1]))
