"""Cases that the shared scene lacks, each played on its own."""

import re
from dataclasses import replace

from bot.store.errors import StoreUnavailable
from bot.store.models import Shard
from tests.bot.project import FILES, WAIVERS, edit
from tests.bot.service_harness import REPOSITORY
from tests.bot.web.pages.crawl import Document, crawl
from tests.bot.web.pages.fixtures import ELSEWHERE, connect
from tests.bot.web.pages.scene import TOKEN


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
    assert "#2 takes its place." in client.get("/pipelines/1").text
    assert "Adopted frompipeline 1" in Document(client.get(f"/pipelines/2/jobs/{adopted}").text).text
    assert client.get(f"/pipelines/2/jobs/{lost}").status_code == 404


def test_the_page_makes_every_remark_that_the_reply_makes(repo, live, executor):
    added = "\n\ndef test_new():\n    pass\n"
    executor.outcomes["test_llama.py"] = executor.base_outcomes["test_llama.py"] = "skipped"
    changes = {name: FILES[name] + added for name in ("tests/test_moe.py", "tests/test_long.py")}
    changes["tests/test_core.py"] = FILES["tests/test_core.py"].replace("it broke", "it is broken")
    pr = repo.open_pull_request(changes | {WAIVERS: "test_wide.py SKIP (slow)\n"})
    pr.comment("/bot run")

    notices = "\n".join(connect(live.app()).get("/api/v1/pipelines/1").json()["notices"]).splitlines()
    remarks = [line for line in pr.replies[-1].splitlines() if line.startswith(("- ", "The coverage"))]
    assert notices == remarks
    for words in (
        "Waivers added",
        "all skipped",
        "only after the merge",
        "not selected: `test_moe.py::test_new`.",
    ):
        assert any(words in line for line in notices), words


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


def test_a_merge_group_is_named_and_says_which_change_ahead_broke_it(repo, bot, live, executor):
    repo.add_merge_queue(app=True)
    pulls = [repo.open_pull_request(edit(name)) for name in ("core", "llama")]
    for pr in pulls:
        pr.comment("/bot run")
    repo.push("main", edit("moe"))
    executor.outcomes["test_moe.py"] = "failed"
    executor.hold("CPU-Build")
    for pr in pulls:
        pr.enqueue()
    first = pulls[0].group.commit
    executor.base_outcomes["test_moe.py"] = lambda spec, entry: "failed" if spec.commit == first else "passed"
    executor.release()
    bot.settle()

    client = connect(live.app())
    text = Document(client.get("/pipelines/4").text).text
    assert f"{REPOSITORY}#2 in the merge queue" in text
    assert "Gate: failure" in text and "Ahead in the queue#1" in text
    assert "From a change ahead in the queue, #1: test_moe.py::test_it." in text
    # These jobs write no JUnit report.
    answers = crawl(client, "/pipelines/4", follow=lambda a: "/pipelines/4" in a and "junit" not in a)
    assert [address for address, answer in answers.items() if answer.status_code != 200] == []


def test_a_shadow_says_so_and_has_the_verdict_that_github_never_gets(repo, bot, live):
    bot.configure(shadow=True)
    pr = repo.open_pull_request(edit("core"))
    pr.comment("/bot run")

    text = Document(connect(live.app(shadow=True)).get("/pipelines/1").text).text
    assert pr.replies == []
    assert "writes nothing to GitHub" in text and "Gate: success" in text
    assert "Shadow" not in connect(live.app()).get("/").text
