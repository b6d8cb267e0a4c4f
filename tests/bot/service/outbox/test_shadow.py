"""A shadow obeys comments and runs, and writes nothing to GitHub."""

import pytest
from fastapi.testclient import TestClient

from bot.forges.markers import new_marker
from bot.store.models import Pipeline
from bot.web.app import create_app
from bot.web.mount import mount_pages
from tests.bot.project import edit


@pytest.fixture(autouse=True)
def shadow(bot):
    bot.configure(shadow=True)


def writes(github):
    return [
        r.operation
        for r in github.requests
        if r.method != "GET" and not r.operation.startswith(("apps/", "git"))
    ]


def test_it_writes_nothing_and_going_live_sends_only_the_open_gates(github, repo, bot, executor, caplog):
    github.app_permissions["checks"] = "write"
    bot.configure(github_app_id=github.app_id, post_merge_branches="main", failure_issue=1)
    bot.restart()
    bot.poll()
    caplog.set_level("INFO")
    green, merged = repo.open_pull_request(edit("llama")), repo.open_pull_request(edit("moe"))
    executor.outcomes["test_long.py"] = "failed"
    green.comment("/bot run")
    green.comment("/bot rnu")
    merged.comment("/bot kill", author="outsider")
    merged.comment('/bot skip --comment "in a hurry"')
    merged.merge()
    bot.wait(days=7)
    bot.poll()

    assert [pipeline.state for pipeline in bot.rows(Pipeline)] == ["success", "success", "failure"]
    assert writes(github) == []
    assert any("not posted" in line and "rnu" in line for line in caplog.messages)

    bot.configure(shadow=False)
    bot.restart()
    bot.wait(minutes=1)
    bot.poll()
    assert writes(github) == ["repos/create-commit-status"]
    assert green.status.state == "success"


def test_what_was_waiting_before_it_became_a_shadow_is_not_sent(github, pr, bot):
    bot.configure(shadow=False)
    github.fail("POST", "", times=100)
    pr.comment("/bot run")
    github.recover()
    github.requests.clear()

    bot.configure(shadow=True)
    bot.wait(hours=1)

    assert writes(github) == []


def test_it_obeys_a_command_that_the_live_bot_on_its_account_has_answered(github, pr, bot):
    with bot.paused():
        command = pr.comment("/bot run")
        pr.comment(f"Triggered\n\n{new_marker(answers=str(command.id))}", author=github.bot_login)

    assert [pipeline.state for pipeline in bot.rows(Pipeline)] == ["success"]

    bot.configure(shadow=False)
    bot.poll()
    assert pr.status.state == "success"


def test_its_verdicts_are_on_the_pages(pr, bot, executor):
    bot.configure(public_pages=True)
    executor.outcomes["test_core.py"] = "failed"
    pr.comment("/bot run")
    app = create_app(webhook=None, healthy=lambda: True)
    mount_pages(
        app, settings=bot.context.settings, database=bot.context.database, executor=executor, clock=bot.clock
    )

    page = TestClient(app).get("/pipelines/1").text

    assert "test_core.py::test_it" in page and "it broke" in page
