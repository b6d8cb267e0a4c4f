"""A home that a release left in mid-work opens whole. `record_home.py` says what is in it."""

import itertools
import json
import re
from contextlib import suppress
from datetime import date
from html import unescape
from urllib.parse import urldefrag, urljoin

import pytest
from sqlalchemy import MetaData, select

from bot.store.models import Base
from tests.bot.databases import BACKENDS, new_url
from tests.fakes.github import FakeGitHub
from tests.fakes.gpus import H100, FakeGpus
from tests.released import archive
from tests.released.comparing import RELEASES, losses
from tests.released.installation import REPOSITORY, Installation, git
from tests.released.sample_project import edited

pytestmark = [pytest.mark.parametrize("release", RELEASES), pytest.mark.parametrize("backend", BACKENDS)]


@pytest.fixture
def stagebot(backend, tmp_path, monkeypatch):
    FakeGpus(tmp_path / "gpus", monkeypatch).install(H100, H100)
    return Installation(
        tmp_path / "installation", new_url(backend, None) if backend == "postgresql" else None
    )


@pytest.fixture
def shown(stagebot, release, backend):
    """Restore the home, and return what the release showed of it."""
    return archive.restore(stagebot, archive.DATA / release / backend)


def of_kind(shown, kind):
    selected = {key.removeprefix(f"{kind} "): shown[key] for key in shown if key.startswith(f"{kind} ")}
    assert selected
    return selected


def stored_rows(stagebot):
    """Return every table as the database holds it, without stagebot's models, and with its JSON parsed."""

    def parsed(column, value):
        # A reason is a named tuple, which like a mapping may gain fields.
        if column == "why" and value:
            return dict(enumerate(json.loads(value)))
        with suppress(ValueError):
            return json.loads(value) if str(value).startswith(("{", "[")) else value
        return value

    metadata = MetaData()
    metadata.reflect(stagebot.database)
    with stagebot.database.connect() as connection:
        return {
            name: [
                {column: parsed(column, value) for column, value in row.items()}
                for row in connection.execute(select(table).order_by(*table.primary_key)).mappings()
            ]
            for name, table in metadata.tables.items()
            if name != "alembic_version"
        }


@pytest.mark.usefixtures("shown")
def test_every_row_of_every_table_loads_and_can_be_stored_again_without_loss(stagebot):
    before = stored_rows(stagebot)
    assert [name for name in before if not before[name]] == []

    # Any command that opens the database migrates it.
    stagebot.run("admin", "queue")
    # A renamed field that has a default loads without an error. Only writing it back shows the loss.
    with stagebot.database.begin() as connection:
        for name in before:
            table = Base.metadata.tables[name]
            assert {column.name for column in table.c} >= before[name][0].keys()
            for row in connection.execute(select(table)).all():
                values = dict(zip(table.c, row, strict=True))
                same_row = [column == values[column] for column in table.primary_key]
                assert connection.execute(table.update().where(*same_row).values(values)).rowcount == 1

    assert losses(before, stored_rows(stagebot)) == []


def test_the_commands_show_all_that_the_release_showed(stagebot, shown):
    expected = of_kind(shown, "stagebot")
    for waiver in expected["waivers --explain"]:
        waiver["age_days"] = (archive.today() - date.fromisoformat(waiver["first_seen"])).days

    # `admin queue` goes first, since it counts the messages that other commands store.
    assert losses(expected, {line: stagebot.json(line) for line in sorted(expected)}) == []


def test_the_api_the_downloads_and_the_pages_show_all_that_the_release_showed(stagebot, shown):
    expected, downloads = of_kind(shown, "GET"), of_kind(shown, "DOWNLOAD")
    has_a_page = re.compile(r"/api/v1(/(changes|overrides|waivers|pipelines)/\d+(/jobs/\w+)?)")
    with stagebot.serve() as client:
        answers = {path: client.get(path).json() for path in expected}
        downloaded = {path: client.get(path).content.decode() for path in downloads}
        pages = crawl(client, ["/", *(match[1] for match in map(has_a_page.fullmatch, expected) if match)])

    days = {day["day"] for day in expected["/api/v1/gpu-time"]}
    answers["/api/v1/gpu-time"] = [day for day in answers["/api/v1/gpu-time"] if day["day"] in days]
    # The queue is now in the order in which its jobs will run.
    for queue in (expected["/api/v1/queue"], answers["/api/v1/queue"]):
        queue["items"].sort(key=lambda job: job["id"])
    assert losses(expected, answers) == []
    assert downloaded == downloads
    assert {path: page.status_code for path, page in pages.items() if not page.ok} == {}
    assert "it broke \N{EM DASH} badly" in pages["/pipelines/4"].text
    assert "in a hurry" in pages["/overrides"].text
    assert "test_core.py::test_flaky" in pages["/flakes"].text
    assert "wrong scale" in pages["/waivers"].text


def crawl(client, waiting):
    """Follow every link from these addresses, and return the answers by address."""
    pages = {}
    while waiting:
        if (path := waiting.pop()) not in pages:
            page = pages[path] = client.get(path)
            links = re.findall(r'href="([^"]*)"', page.text) if "html" in page.headers["content-type"] else []
            addresses = (urldefrag(urljoin(page.url, unescape(link))).url for link in links)
            waiting += [
                a.removeprefix(client.base_url) for a in addresses if a.startswith(client.base_url + "/")
            ]
    return pages


def reopen(github, recorded, folder):
    """Give today's fake GitHub the commits, pull requests and comments that the release last saw."""
    saved = (folder / f"github/{REPOSITORY}.git").rename(folder / "saved.git")
    repo = github.create_repository(REPOSITORY, {"README.md": ""})
    git(repo.path, "fetch", "--quiet", saved, "+refs/*:refs/*")
    repo.force_push("main", recorded["main"])
    for state in recorded["pull_requests"]:
        pull = repo.open_pull_request(head=state["head"])
        if not state["open"]:
            pull.close()
    for comment in recorded["comments"]:
        github.next_id = itertools.count(comment.pop("id")).__next__
        repo.add_comment(comment.pop("body"), **comment)
    github.next_id = itertools.count(10_000).__next__
    github.drop_webhooks()
    return repo


def test_the_service_finishes_the_pending_work_and_takes_new_work(stagebot, shown):
    old_pipelines = len(shown["GET /api/v1/pipelines"]["items"])
    ((outlasted,),) = stagebot.query("SELECT id FROM jobs WHERE state = 'submitted'")
    verdict_jobs = "SELECT id, attempt FROM jobs WHERE purpose = 'verdict' ORDER BY id"
    old_jobs = stagebot.query(verdict_jobs)

    with FakeGitHub(stagebot.folder / "github") as github:
        repo = reopen(github, shown["github"], stagebot.folder)
        green, _, running, refused, unsent, unhandled = repo.pull_requests.values()
        replies_to_green = green.replies
        with stagebot.serve(github) as client:
            stagebot.wait_until_idle()

            # The release's worker ran one job. Today's ran the other, from the release's spec and build.
            assert running.status.state == "success"
            started, verdict = running.replies
            assert "triggered by Bot" in started
            assert "completed with state SUCCESS" in verdict
            assert "completed with state SUCCESS" in refused.replies[-1]
            assert stagebot.query(verdict_jobs) == old_jobs, "no job has to run again"
            log = next(key for key in shown if key.endswith(f"{outlasted}/log.txt"))
            assert client.get(log.removeprefix("DOWNLOAD ")).content.decode() == shown[log]
            (help_text,) = unsent.replies
            assert "reuse-pipeline" in help_text
            assert "Skipping testing for commit" in unhandled.replies[-1]
            assert unhandled.status.state == "success"

            # Main has since changed a line that this pull request edits, and a run tests their merge.
            on_main = git(repo.path, "show", "main:lib/core.py").rstrip("\n") + "\n"
            green.push(edited("today") | {"lib/core.py": on_main})
            green.comment("/bot run")
            stagebot.wait_until_idle()
            assert green.status.state == "success"
            assert green.replies[:-2] == replies_to_green
            # The skip and this run are the only new pipelines, so no old comment was obeyed again.
            newest = client.api("/pipelines")["items"][0]
            assert (newest["number"], newest["state"]) == (old_pipelines + 2, "success")


def test_a_terminal_goes_on_with_its_branch(stagebot, shown):
    assert shown["stagebot status"]["gate"] == "failure"
    (stagebot.checkout / "lib/llama.py").write_text("WORKS = True  # today\n")

    report = stagebot.json("run")

    assert (report["state"], report["gate"]) == ("success", "success")
    assert report["pipeline"] == len(shown["GET /api/v1/pipelines"]["items"]) + 1
