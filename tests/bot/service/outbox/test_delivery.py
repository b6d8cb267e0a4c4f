"""GitHub comes to show what is stored, whatever it refuses, delays or is told by others."""

import math

import pytest
from fastapi.testclient import TestClient

from bot.cli.doctor import stuck
from bot.forges.base import ForgeError
from bot.service import metrics
from bot.service.events import status_repair
from bot.store.models import Message
from bot.web.app import create_app
from bot.web.mount import mount_pages
from tests.bot.project import FILES, edit
from tests.bot.service_harness import without_webhooks
from tests.fakes.github import Fault
from tests.fakes.github.server import Response

SKIP = '/bot skip --comment "in a hurry"'
REFUSALS = [(403, None), (404, None), (422, None), (200, b"<html>Sign in</html>")]


def wait_minutes(bot, minutes):
    for _ in range(minutes):
        bot.wait(minutes=1)


def unsent(bot):
    return [message.key for message in bot.rows(Message) if message.due_at]


@pytest.mark.parametrize(("status", "body"), REFUSALS)
def test_a_green_is_withdrawn_once_github_takes_statuses_again(github, repo, pr, bot, status, body):
    repo.push("release", {})
    pr.comment(SKIP)
    github.fail("POST", "/statuses/", status=status, body=body, times=math.inf)
    pr.retarget("release")
    github.requests.clear()
    wait_minutes(bot, 60)
    assert pr.status.state == "success"
    assert len(github.requests) < 20

    github.recover()
    bot.poll()
    assert pr.status.state == "pending"


@pytest.mark.parametrize(("status", "body"), REFUSALS)
def test_commands_and_replies_outlast_refusals_and_keep_their_order(github, pr, bot, executor, status, body):
    executor.hold()
    github.fail("*", "", status=status, body=body, times=math.inf)
    pr.comment("/bot run")
    wait_minutes(bot, 5)
    github.recover()
    github.fail("POST", "", status=status, body=body, times=math.inf)
    bot.wait(minutes=1)
    executor.release()
    wait_minutes(bot, 8)
    github.recover()
    wait_minutes(bot, 10)
    assert [reply.split()[5] for reply in pr.replies] == ["triggered", "completed"]
    assert pr.status.state == "success"


def test_a_comment_that_is_always_refused_holds_no_other_back_and_is_dropped_after_days(github, pr, bot):
    def refuse_the_help(request):
        if request.method == "POST" and b"--stage-list" in request.body:
            return Fault(response=Response(422, {"message": "Validation Failed"}))
        return None

    github.mischief = refuse_the_help
    pr.comment("/bot help")
    wait_minutes(bot, 20)
    pr.comment("/bot status")
    assert ["Gate:" in reply for reply in pr.replies] == [True]
    assert len(unsent(bot)) == 1

    bot.wait(days=3)
    assert unsent(bot) == []


def test_a_deleted_progress_comment_is_not_edited_for_ever(pr, bot, executor):
    executor.hold()
    pr.comment("/bot run")
    pr.delete_comment(pr.comments[-1])
    executor.release()
    bot.wait(minutes=1)
    assert ["state SUCCESS" in reply for reply in pr.replies] == [True]
    assert unsent(bot) == []


@pytest.mark.parametrize("command", ["/bot status", SKIP])
@pytest.mark.parametrize("meddling", ["success", "failure", "lost"])
def test_the_poll_repairs_a_status_once(repo, pr, bot, command, meddling):
    pr.comment(command)
    true = (pr.status.state, pr.status.description)
    repo.all_statuses.clear() if meddling == "lost" else repo.set_status(pr.head, meddling)
    repo.set_status(pr.head, "failure", context="lint")
    before = len(repo.all_statuses)
    bot.poll()
    bot.poll()
    assert (pr.status.state, pr.status.description) == true
    assert len(repo.all_statuses) == before + 1


def test_the_poll_spends_no_write_on_new_wording(repo, pr, bot):
    pr.comment("/bot run")
    before = list(repo.all_statuses)
    bot.configure(job_name="Another_Name")
    bot.poll()
    assert repo.all_statuses == before


def test_the_poll_comes_round_to_every_open_pull_request(repo, bot, monkeypatch):
    monkeypatch.setattr(status_repair, "_PULL_REQUESTS_IN_A_POLL", 2)
    pulls = [repo.open_pull_request(edit("core", number)) for number in range(3)]
    for pull in pulls:
        repo.set_status(pull.head, "success")
    bot.poll()
    assert [pull.status.state for pull in pulls] == ["pending", "pending", "success"]
    bot.poll()
    assert pulls[2].status.state == "pending"


def test_a_green_is_withdrawn_after_a_retarget_that_no_listing_shows(github, repo, pr, bot):
    repo.push("release", {})
    pr.comment(SKIP)
    without_webhooks(github, lambda: pr.retarget("release"))
    bot.clock.advance(minutes=1)
    # The first poll lists nothing.
    bot.poll()
    assert pr.status.state == "pending"


def test_an_idle_poll_uses_none_of_the_rate_limit(github, pr, bot):
    pr.comment(SKIP)
    for _ in range(3):
        bot.clock.advance(minutes=1)
        github.requests.clear()
        bot.poll()
    assert {request.response.status for request in github.requests} == {304}


@pytest.mark.parametrize(("status", "seconds"), [(504, 50), (502, 8), (None, 8)])
def test_a_comment_that_lands_late_is_waited_for(github, pr, bot, status, seconds):
    github.fail("POST", "/comments$", status=status, late=True)
    pr.comment("/bot status")
    for _ in range(seconds // 2):
        bot.wait(seconds=2)
    github.land_late_writes()
    bot.wait(seconds=5)
    assert (len(pr.replies), unsent(bot)) == (1, [])


def test_a_comment_that_lands_after_its_second_posting_is_deleted(github, pr, bot):
    github.fail("POST", "/comments$", status=504, late=True)
    pr.comment("/bot status")
    wait_minutes(bot, 2)
    bot.poll()
    (kept,) = pr.comments[1:]
    github.land_late_writes()
    assert len(pr.replies) == 2

    bot.poll()
    assert pr.comments[1:] == [kept]
    bot.clock.advance(minutes=10)
    bot.poll()
    assert [message.watch_until for message in bot.rows(Message)] == [None, None]


def test_an_edit_and_a_status_that_land_after_newer_ones_are_undone(github, repo, pr, bot, executor):
    executor.hold("H100")
    github.fail("PATCH", "/comments/", status=504, late=True)
    github.fail("POST", "/statuses/", status=504, late=True)
    pr.comment("/bot run")
    bot.wait(minutes=1)
    executor.release()
    bot.wait(minutes=1)
    final = pr.replies
    bot.clock.advance(minutes=1)
    github.land_late_writes()
    assert pr.replies != final
    assert pr.status.state == "pending"

    bot.poll()
    assert (pr.replies, pr.status.state) == (final, "success")


@pytest.mark.parametrize("command", ["/bot run", SKIP])
def test_a_command_waits_for_a_lagging_ref(github, repo, pr, bot, command):
    old = pr.head
    pr.push(edit("core", "new"))
    repo.git.set_ref("refs/pull/1/head", old)
    pr.comment(command)
    wait_minutes(bot, 5)
    assert pr.replies == []

    repo.git.set_ref("refs/pull/1/head", pr.head)
    bot.wait(minutes=1)
    assert pr.status.state == "success"


def test_damage_that_only_a_plan_meets_has_the_mirror_rebuilt(repo, pr, bot):
    # Only the merge base holds this version of the file.
    old_tree = repo.git.text("rev-parse", "main^{tree}")
    repo.push("main", {"README.md": "Newer\n"})
    pr.comment("/bot plan")
    (path,) = bot.context.settings.home.glob(f"mirrors/*/*.git/objects/{old_tree[:2]}/{old_tree[2:]}")
    path.unlink()
    pr.comment("/bot run")
    bot.wait(seconds=2)
    assert pr.status.state == "success"


@pytest.mark.parametrize("as_app", [False, True])
def test_a_transferred_repository_keeps_its_results_and_its_webhooks(github, repo, pr, bot, executor, as_app):
    if as_app:
        bot.configure(github_app_id=github.app_id)
        bot.restart()
    pr.comment("/bot run")
    started = list(executor.started)
    repo.rename("another-org/renamed")
    if as_app:
        with pytest.raises(ForgeError, match="404"):
            bot.poll()
    bot.poll()

    pr.push({"README.md": "Renamed\n"})
    pr.comment("/bot run")
    assert (len(pr.replies), pr.status.state, executor.started) == (4, "success", started)


@pytest.mark.parametrize("limit", ["GitHub's", "our own"])
def test_one_installations_limit_leaves_the_others_alone(github, pr, bot, limit):
    bot.configure(github_app_id=github.app_id, repositories="org/project other/project", writes_per_hour=10)
    bot.restart()
    other = github.create_repository("other/project", FILES).open_pull_request(edit("core"))
    pr.comment("/bot status")
    if limit == "GitHub's":
        github.limit_rate("primary", seconds=3000, owner="org")
    for _ in range(8):
        pr.comment("/bot status")
    other.comment("/bot status")
    assert len(pr.replies) < 9
    assert len(other.replies) == 1


def test_what_is_stuck_shows_in_the_doctor_the_metrics_and_the_pages_until_it_is_through(github, pr, bot):
    context = bot.context
    app = create_app(webhook=None, healthy=lambda: True)
    shown = context.settings.model_copy(update={"public_pages": True})
    mount_pages(app, settings=shown, database=context.database, executor=context.executor, clock=bot.clock)
    pages = TestClient(app)

    def gauges():
        lines = metrics.exposition(context, leads=lambda: True).decode().splitlines()
        return [float(line.split()[1]) for line in lines if line.startswith("stagebot_stuck")]

    refusal = {"status": 403, "body": {"message": f"<b>Suspended</b> {github.token}"}, "times": math.inf}
    github.fail("POST", "", **refusal)
    pr.comment("/bot kill")
    pr.push(edit("core", "again"))
    github.fail("GET", "", **refusal)
    pr.comment("/bot status")
    with pytest.raises(ForgeError):
        bot.poll()
    bot.clock.advance(minutes=1)

    kinds = {"event", "comment", "status", "poll"}
    assert gauges() == [1, 1, 1, 0, 1, 60]
    assert {one["kind"] for one in pages.get("/api/v1/stuck").json()} == kinds
    findings = list(stuck.check(context.settings))
    assert {finding.message.split()[2] for finding in findings if finding.state == "warning"} == kinds
    for path, count in (("/", 4), ("/changes/1", 3)):
        assert pages.get(path).text.count("&lt;b&gt;Suspended&lt;/b&gt; ***") == count

    github.recover()
    bot.poll()
    assert gauges() == [0] * 6
    assert [finding.state for finding in stuck.check(context.settings)] == ["ok"]
    assert "Stuck" not in pages.get("/").text


def test_a_new_name_that_github_does_not_know_is_reached_by_the_redirect(github, repo, pr, bot):
    repo.rename("org/renamed")
    bot.poll()
    github.fail("*", "/repos/org/renamed/", status=404, times=math.inf)
    pr.comment("/bot run")
    assert pr.status.state == "success"
