"""Cases that the shared scene lacks, each played on its own."""

import re
from dataclasses import replace

import pytest

from bot.store.errors import StoreUnavailable
from bot.store.models import Shard
from bot.web.api import failures
from pipelines.worker.protocol.model import EntryReport, TestReport
from tests.bot.web.pages.conftest import ELSEWHERE, connect
from tests.bot.web.pages.crawl import Document
from tests.bot.web.pages.scene import TOKEN, Scene


@pytest.fixture
def live(bot, executor):
    return Scene(bot.context.database, executor, bot.context.settings.home, bot.clock())


def walk(client, path, **params):
    pages = [client.get(path, params=params).json()]
    while pages[-1]["next"]:
        pages.append(client.get(path, params=params | {"after": pages[-1]["next"]}).json())
    return [page["items"] for page in pages]


def test_a_tolerated_failure_is_listed_although_its_stage_passed(pr, bot, live, executor):
    bot.configure(tolerate_base_failures=True)
    executor.outcomes["test_core.py"] = executor.base_outcomes["test_core.py"] = "failed"
    pr.comment("/bot run")

    assert pr.status.state == "success"
    ((group,),) = walk(connect(live.app()), "/api/v1/pipelines/1/failures")
    assert group["cause"] == "fails_on_base"


def test_failures_and_flakes_come_in_pages_that_lose_none(pr, live, executor, monkeypatch):
    def mixed(spec, entry):
        outcomes = {"a": "failed", "b": "failed", "c": "flaky"}
        tests = tuple(TestReport(id=f"{entry.text}::{n}", outcome=outcome) for n, outcome in outcomes.items())
        return EntryReport(entry=entry.text, outcome="failed", tests=tests)

    files = ["test_core.py", "test_llama.py", "test_moe.py"]
    executor.outcomes |= dict.fromkeys(files, mixed) | {"test_kernel.py": "error"}
    pr.comment("/bot run --disable-fail-fast")
    pr.comment("/bot run --disable-fail-fast --test test_moe.py")
    client = connect(live.app())

    def names(**params):
        pages = walk(client, "/api/v1/pipelines/1/failures", **params)
        return len(pages), sorted(f["name"] for page in pages for group in page for f in group["failures"])

    everything = sorted(["test_kernel.py", *(f"{file}::{name}" for file in files for name in "ab")])
    assert names() == (1, everything)
    assert names(limit=1) == (4, everything)
    monkeypatch.setattr(failures, "ENOUGH_FAILURES", 3)
    assert names() == (2, everything)

    flakes = [(flake["test"], flake["count"]) for (flake,) in walk(client, "/api/v1/flakes", limit=1)]
    assert flakes == [("test_moe.py::c", 2), ("test_core.py::c", 1), ("test_llama.py::c", 1)]


def test_an_adopted_job_belongs_to_both_pipelines_and_a_lost_one_keeps_its_log(pr, bot, live, executor):
    executor.hold("H100-Triton")
    pr.comment("/bot run")
    lost = executor.job_of("H100-Triton-1").id
    executor.lose("H100-Triton-1")
    bot.wait(minutes=5)
    adopted = executor.job_of("H100-Triton-1").id
    bot.wait(minutes=5)
    pr.comment("/bot run")
    client = connect(replace(live, now=bot.clock()).app())

    def jobs(pipeline):
        stages = client.get(f"/api/v1/pipelines/{pipeline}").json()["stages"]
        return [job["id"] for stage in stages if stage["name"] == "H100-Triton-1" for job in stage["jobs"]]

    assert (jobs(1), jobs(2)) == ([lost, adopted], [adopted])
    assert "A newer run took its place." in client.get("/pipelines/1").text
    assert "Adopted frompipeline 1" in Document(client.get(f"/pipelines/2/jobs/{adopted}").text).text
    assert client.get(f"/pipelines/2/jobs/{lost}").status_code == 404


def test_a_database_outage_is_a_503_that_does_not_name_the_server(live, monkeypatch):
    def away():
        raise StoreUnavailable("no route to db.internal")

    with monkeypatch.context() as patched:
        patched.setattr(live.database, "read", away)
        response = connect(live.app()).get("/")
    assert (response.status_code, "db.internal" in response.text) == (503, False)


def test_the_links_in_the_status_and_the_reply_open_the_page(pr, bot, live):
    settings = {"public_url": "https://ci.example.org", "page_token": TOKEN}
    bot.configure(**settings)
    pr.comment("/bot run")
    app = live.app(**settings, webhook_secret=bot.github.secret)
    assert pr.status.url in pr.replies[-1]
    assert "Pipeline 1" in connect(app, peer=ELSEWHERE).get(pr.status.url).text


def test_very_many_stages_come_in_pages_with_the_failed_ones_first(pr, live):
    pr.comment("/bot run")
    common = {"pipeline_id": 1, "stage": "Wide", "platform": "cpu", "phase": 1, "gpus": 0, "builds": ()}
    with live.database.write() as session:
        session.add_all(Shard(name=f"Wide-{n}", state="passed", **common) for n in range(150))
        session.add(Shard(name="Wide-150", state="failed", **common))
    client = connect(live.app())

    first = client.get("/pipelines/1").text
    (more,) = re.findall(r'href="\.\.(/[^"]*stages_after[^"]*)#stages"', first)
    second = client.get(more).text

    shown = re.findall(r">Wide-(\d+)<", first + second)
    assert shown == ["150", *map(str, range(150))]
    assert "Wide-149" not in first
    assert "more stage" not in second
