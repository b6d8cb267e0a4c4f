"""How an agent gets a commit, and other executors' artifacts. The agent's steps run without Jenkins."""

import dataclasses
import hashlib
import random
from urllib.parse import unquote

import pytest
from fastapi import FastAPI
from fastapi.testclient import TestClient

from bot.web.agent_files import agent_files_router
from pipelines.executors.jenkins.agent.service_downloads import KEY_HEADER
from pipelines.git import Git
from pipelines.worker.protocol.codec import read_report, write_report
from pipelines.worker.protocol.spec_and_report import JobReport
from tests.fakes.git_lfs import ATTRIBUTES, GitHubWithLfs, require_git_lfs, with_submodules
from tests.fakes.github.server import LoopbackServer, Response
from tests.fakes.jenkins.agent_steps import AgentSteps
from tests.pipelines.executors.jenkins.conftest import COMMIT, ending, spec
from tests.pipelines.worker.job_harness import git, write


@pytest.fixture
def client(tmp_path):
    app = FastAPI()
    app.include_router(agent_files_router(tmp_path / "home"))
    return TestClient(app)


@pytest.fixture
def service(client):
    def respond(request):
        answer = client.get(unquote(request.path), headers=request.headers)
        return Response(answer.status_code, answer.content)

    server = LoopbackServer(respond)
    yield server
    server.stop()


@pytest.fixture
def project(tmp_path):
    with GitHubWithLfs(tmp_path / "github") as github:
        yield github.create_repository("org/project", {"old": "history"}, private=True)


def merge_job(project, tmp_path):
    """Merge a fork's head into a base that has changed the same file, in a mirror with bitmaps."""
    text = [f"{hashlib.sha256(bytes(number)).hexdigest()}\n" for number in range(1000)]
    project.push("main", {"both": "".join(text), "old": None})
    pull = project.open_pull_request(
        {"both": "".join(["head\n", *text]), "copy": "history"}, author="outsider"
    )
    base = project.push("main", {"both": "".join([*text, "base\n"])})
    git(tmp_path, "clone", "--quiet", "--mirror", project.path, "mirror.git")
    mirror = tmp_path / "mirror.git"
    commit = Git(mirror).merge(base, pull.head)
    git(mirror, "update-ref", "refs/merges/one", commit)
    git(mirror, "repack", "-adbq")
    source = {"local_repository": str(mirror), "clone_url": project.clone_url}
    return spec("job", commit=commit, merge_parents=(base, pull.head), run="cat both", **source)


def test_an_agent_fetches_a_commit_without_its_history(fake, executor, project, tmp_path):
    commit = project.push("main", {"new": ""})
    project.push("main", {"later": ""})
    executor.submit(spec("job", commit=commit, clone_url=project.clone_url))
    agent = AgentSteps(fake.build_of("job"), tmp_path)
    agent.run("fetch", password=project.github.token)

    objects = git(agent.root / "source", "cat-file", "--batch-all-objects", "--batch-check").splitlines()
    assert [line.split()[0] for line in objects if " commit " in line] == [commit]


@pytest.mark.slow
def test_a_private_repositorys_lfs_files_and_submodules_reach_the_job(fake, executor, project, tmp_path):
    require_git_lfs()
    github = project.github
    files = ATTRIBUTES | {"b.bin": github.store("org/library", "inner\n")}
    library = github.create_repository("org/library", files, private=True)
    base = project.move_branch(
        "main", with_submodules(project, project.tip(), lib=("../library", library.tip()))
    )
    head = project.open_pull_request(ATTRIBUTES | {"a.bin": github.store("org/project", "weights\n")}).head
    source = {"commit": head, "trusted_commit": base, "clone_url": project.clone_url}
    executor.submit(spec("job", run="cat a.bin lib/b.bin", **source))
    agent = AgentSteps(fake.build_of("job"), tmp_path)
    agent.run("fetch", password=github.token)
    github.requests.clear()
    agent.run("start", "follow")

    assert "weights\ninner\n" in (agent.root / "jobs/job/job.log").read_text() and not github.requests


def test_an_agent_runs_exactly_the_merge_and_only_the_differences_are_sent(fake, executor, project, tmp_path):
    job = merge_job(project, tmp_path)
    refs = dict(project.git.refs)
    executor.submit(job)
    agent = AgentSteps(fake.build_of("job"), tmp_path)
    agent.run("fetch", password=project.github.token)
    agent.run("start", "follow")
    log = (agent.root / "jobs/job/job.log").read_text()

    assert read_report(agent.root / "jobs/job").complete and "\nhead\n" in log and "\nbase\n" in log
    assert (agent.root / "bundle/merge.pack").stat().st_size < 2000 and not fake.build_of(
        "job"
    ).request.download
    assert git(agent.root / "source", "rev-list", "--count", job.commit) == "3"
    assert project.git.refs == refs and not project.git.has_commit(job.commit)


def test_a_job_has_its_merges_parents_and_can_fetch_a_public_history(
    fake, executor, project, tmp_path, monkeypatch
):
    run = "git rev-parse HEAD^2; git fetch -q --unshallow --tags; echo commits: $(git rev-list --count HEAD)"
    job = dataclasses.replace(merge_job(project, tmp_path), run=run)
    executor.submit(job)
    agent = AgentSteps(fake.build_of("job"), tmp_path)
    agent.run("fetch", password=project.github.token)
    # A job has no credential, so give it an origin that needs none.
    rewrite = f'[url "{project.path}"]\ninsteadOf = {project.clone_url}\n'
    write(tmp_path, {"gitconfig": rewrite})
    monkeypatch.setenv("GIT_CONFIG_GLOBAL", str(tmp_path / "gitconfig"))
    agent.run("start", "follow")
    log = (agent.root / "jobs/job/job.log").read_text()

    assert f"\n{job.merge_parents[1]}\n" in log and "\ncommits: 5\n" in log and "fatal" not in log


def large_merge_job(project, tmp_path):
    """Its tree has a megabyte that neither parent has."""
    job = merge_job(project, tmp_path)
    mirror = Git(tmp_path / "mirror.git")
    blob = mirror.run("hash-object", "-w", "--stdin", given=random.Random(0).randbytes(10**6).hex())
    tree = mirror.run("mktree", given=f"100644 blob {blob}\tboth\n")
    commit = git(
        mirror.path, "commit-tree", tree, "-m", "Merge", *(f"-p{parent}" for parent in job.merge_parents)
    )
    return dataclasses.replace(job, commit=commit)


def test_a_merge_that_does_not_fit_in_the_parameters_comes_from_the_service(fake, project, service, tmp_path):
    job = large_merge_job(project, tmp_path)
    fake.executor(tmp_path / "home", service_url=service.url).submit(job)
    agent = AgentSteps(fake.build_of("job"), tmp_path)
    agent.run("fetch", password=project.github.token)

    assert git(agent.root / "source", "cat-file", "-s", f"{job.commit}:both") == "2000000"


def test_without_a_public_url_such_a_merge_says_what_to_set(fake, executor, project, tmp_path):
    executor.submit(large_merge_job(project, tmp_path))
    report = ending(executor, "job")

    assert report.error.startswith("set STAGEBOT_PUBLIC_URL, so that the agent can download the merge commit")
    assert not fake.items and not report.infrastructure


def test_a_merge_that_the_mirror_has_lost_is_an_infrastructure_error(fake, executor, project):
    executor.submit(spec("job", local_repository=str(project.path), merge_parents=(project.tip(),)))
    report = ending(executor, "job")

    assert report.infrastructure and "cannot be packed" in report.error and not fake.items


def local_build(tmp_path, name, files):
    folder = tmp_path / "home/jobs" / name
    folder.mkdir(parents=True)
    write(folder / "artifacts", files)
    write_report(folder, JobReport(job=name, commit=COMMIT, complete=True, artifacts=tuple(files)))
    return folder / "artifacts"


def test_another_executors_artifacts_reach_the_agent_with_their_modes(fake, project, service, tmp_path):
    name = f"dist/{'long é' * 30}"
    (local_build(tmp_path, "build", {name: "wheel", "tool": "#!/bin/sh\ncat dist/*"}) / "tool").chmod(0o755)
    local_build(tmp_path, "lint", {})
    source = {"commit": project.tip(), "clone_url": project.clone_url}
    job = spec("job", needs=("build", "lint"), run='[ "$(./tool)" = wheel ]', **source)
    fake.executor(tmp_path / "home", service_url=service.url).submit(job)
    agent = AgentSteps(fake.build_of("job"), tmp_path)
    agent.run("fetch", "start", "follow", password=project.github.token)

    assert [entry.outcome for entry in read_report(agent.root / "jobs/job").entries] == ["passed"]


def test_a_local_job_gets_the_artifacts_of_a_jenkins_build(fake, harness):
    jenkins = fake.executor(harness.home)
    jenkins.submit(spec("build", artifacts=("dist/*.whl",)))
    ending(jenkins, "build")

    assert COMMIT in harness.run(run="cat dist/x.whl", needs=("build",)).log


def test_a_key_opens_only_its_own_jobs_needs_and_only_until_that_job_ends(fake, client, tmp_path):
    artifacts = local_build(tmp_path, "build", {"wheel": "wheel"})
    local_build(tmp_path, "other", {"wheel": "other"})
    executor = fake.executor(tmp_path / "home", service_url="http://127.0.0.1:1/")
    fake.script.hold()
    executor.submit(spec("job", needs=("build",)))
    executor.submit(spec("beside", needs=("other",)))
    key = fake.build_of("job").request.download.key

    def get(path, key=key):
        return client.get(f"/agent-files/{path}", headers={KEY_HEADER: key})

    assert b"wheel" in get("job/build/artifacts.tar").content
    refused = [
        "job/other/artifacts.tar",
        "beside/other/artifacts.tar",
        "job/build/job.log",
        "job/key",
        "%2e%2e/a",
    ]
    assert {get(path).status_code for path in refused} == {404}
    assert {get("job/build/artifacts.tar", wrong).status_code for wrong in ("", key[1:])} == {404}

    (artifacts / "wheel").unlink()
    (artifacts / "wheel").symlink_to(tmp_path / "home/jobs/other/artifacts/wheel")
    assert get("job/build/artifacts.tar").status_code == 404

    fake.script.release()
    ending(executor, "job")
    assert get("job/build/report.json").status_code == 404


def test_a_download_that_the_service_refuses_is_an_infrastructure_error(fake, project, service, tmp_path):
    local_build(tmp_path, "build", {"wheel": "wheel"})
    job = spec("job", needs=("build",), run="true", commit=project.tip(), clone_url=project.clone_url)
    fake.executor(tmp_path / "home", service_url=f"{service.url}/wrong").submit(job)
    agent = AgentSteps(fake.build_of("job"), tmp_path)
    agent.run("fetch", "start", password=project.github.token)
    report = read_report(agent.root / "jobs/job")

    assert report.infrastructure and report.error.startswith(
        f"the agent cannot download {service.url}/wrong/"
    )
