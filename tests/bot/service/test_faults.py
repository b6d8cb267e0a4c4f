"""Lost webhooks, a forge that fails or rations, and senders that die."""

import logging
import math

import pytest

from bot.service import logs, loops
from bot.service.events import processor
from bot.service.outbox.queueing import queue_comment
from bot.store.models import Change, InboxEvent, Message, Pipeline
from tests.bot.project import edit
from tests.bot.service_harness import without_webhooks


class Killed(BaseException):
    """Ends a step as SIGKILL would: nothing catches it."""


def writes(github):
    return [request for request in github.requests if request.method != "GET"]


def test_a_lost_retarget_is_found_however_long_the_outage(github, repo, pr, bot, clock):
    bot.poll()
    repo.push("release", {})
    pr.comment("/bot run")
    without_webhooks(github, lambda: pr.retarget("release"))
    clock.advance(days=3)
    assert pr.status.state == "success"

    bot.poll()
    assert pr.status.state == "pending"
    events = len(bot.rows(InboxEvent))
    bot.poll()
    assert len(bot.rows(InboxEvent)) == events


def test_a_burst_of_pushes_costs_one_look_and_a_command_between_them_keeps_its_place(github, pr, bot):
    github.requests.clear()
    with bot.paused():
        for number in range(3):
            pr.push(edit("core", number))
        pr.comment("/bot help")
        pr.push(edit("core", "last"))
    assert [request.operation for request in github.requests].count("pulls/get") == 2
    assert (len(pr.replies), pr.status.state) == (1, "pending")


def test_unproven_entries_run_although_the_merges_webhook_was_lost(github, pr, bot, executor):
    bot.poll()
    pr.comment('/bot skip --comment "in a hurry"')
    pr.close()
    without_webhooks(github, lambda: (pr.reopen(), pr.merge()))
    bot.poll()
    bot.poll()
    assert executor.entries_run.count("test_kernel.py") == 1


def test_a_lost_push_is_tested_and_old_branches_are_not(github, repo, bot):
    repo.push("release/1.0", {})
    bot.configure(post_merge_branches="release/*")
    bot.poll()
    assert bot.rows(Pipeline) == []

    tip = without_webhooks(github, lambda: repo.push("release/1.1", edit("core")))
    bot.poll()
    bot.poll()
    assert [(pipeline.commit, pipeline.state) for pipeline in bot.rows(Pipeline)] == [(tip, "success")]


def test_a_poll_does_not_make_an_outsiders_push_look_older_than_the_comment(github, repo, bot, executor):
    bot.configure(run_outsiders=True)
    bot.poll()
    fork = repo.open_pull_request(edit("core"), author="outsider")
    without_webhooks(github, lambda: (fork.comment("/bot run"), fork.push(edit("core", "unreviewed"))))
    bot.poll()
    assert executor.started == []
    assert "--commit" in fork.replies[0]


@pytest.mark.parametrize("status", [502, None])
def test_a_reply_that_fails_before_and_after_it_takes_effect_is_posted_once(github, pr, bot, status):
    github.fail("POST", r"/comments$", status=status)
    github.fail("POST", r"/comments$", status=status, after=True)
    github.fail("GET", r"/comments$", status=status)
    pr.comment("/bot help")
    pr.comment("/bot status")
    for _ in range(4):
        bot.wait(seconds=10)
    assert ["Gate:" in reply for reply in pr.replies] == [False, True]


def test_a_sender_that_dies_in_its_request_leaves_one_comment(pr, bot, monkeypatch):
    post = bot.context.forge.post_comment

    def post_and_die(thread, body):
        post(thread, body)
        raise Killed

    monkeypatch.setattr(bot.context.forge, "post_comment", post_and_die)
    with pytest.raises(Killed):
        pr.comment("/bot help")
    bot.restart()
    bot.wait(seconds=31)
    assert len(pr.replies) == 1
    assert all(message.due_at is None for message in bot.rows(Message))


@pytest.mark.parametrize("call", ["find_comment", "post_comment"])
def test_a_replica_that_takes_over_in_the_middle_of_a_send_doubles_nothing(
    github, pr, bot, monkeypatch, call
):
    github.fail("POST", r"/comments$")
    pr.comment("/bot help")
    old = bot.context
    real = getattr(old.forge, call)
    bot.restart()

    def overtaken(*arguments):
        # Its look is made before the other replica's turn, and its post after it.
        found = real(*arguments) if call == "find_comment" else None
        bot.wait(seconds=7)
        return found if call == "find_comment" else real(*arguments)

    monkeypatch.setattr(old.forge, call, overtaken)
    bot.clock.advance(seconds=2)
    loops.step(old)
    bot.wait(minutes=1)
    assert len(pr.replies) == 1


@pytest.mark.parametrize(("kind", "status"), [("primary", 403), ("secondary", 429)])
def test_after_a_rate_limit_no_lane_asks_until_it_is_over(github, repo, pr, bot, kind, status):
    other = repo.open_pull_request(edit("moe"))
    github.limit_rate(kind, seconds=600, status=status)
    github.requests.clear()
    pr.comment("/bot status")
    other.comment("/bot status")
    bot.wait(seconds=590)
    assert len(github.requests) == 1

    bot.wait(seconds=11)
    assert (len(pr.replies), len(other.replies)) == (1, 1)


def test_waiting_for_limits_uses_up_no_tries(github, pr, bot):
    github.limit_rate("secondary", seconds=20 * 60, retry_after=False)
    pr.comment("/bot status")
    for _ in range(21):
        bot.wait(seconds=61)
    assert ["Gate:" in reply for reply in pr.replies] == [True]


def test_when_writes_run_low_statuses_and_verdicts_go_first(github, pr, bot):
    bot.configure(writes_per_hour=20)
    for _ in range(14):
        pr.comment("/bot help")
    assert len(writes(github)) == 14

    pr.comment("/bot run")
    assert pr.status.state == "success"
    assert "completed with state SUCCESS" in pr.replies[-1]

    bot.restart()
    pr.comment("/bot kill")
    pr.comment("/bot kill")
    pr.comment("/bot kill")
    assert len(writes(github)) == 18
    bot.wait(minutes=61)
    # The reply that had to wait is there, and the start that its verdict overtook is not.
    assert len([reply for reply in pr.replies if "PR_Github #" not in reply[:12]]) == 14
    assert not [reply for reply in pr.replies if "[ run ] triggered" in reply]
    assert len([reply for reply in pr.replies if "[ kill ] completed" in reply]) == 3


def test_a_green_is_withdrawn_when_nothing_else_may_be_written(github, repo, pr, bot):
    repo.push("release", {})
    pr.comment('/bot skip --comment "in a hurry"')
    bot.configure(writes_per_hour=len(writes(github)) + 1)
    pr.comment("/bot kill")
    pr.retarget("release")
    assert (pr.status.state, len(pr.replies)) == ("pending", 2)


def test_progress_edits_give_way_first(github, pr, bot, executor):
    executor.hold("H100")
    pr.comment("/bot run")
    bot.configure(writes_per_hour=2 * len(writes(github)))
    (before,) = pr.replies
    bot.wait(minutes=1)
    assert pr.replies == [before]
    bot.wait(minutes=60)
    assert pr.replies != [before]


def test_no_more_than_eighty_writes_are_made_in_a_minute(github, pr, bot):
    bot.configure(writes_per_hour=500)
    with bot.context.database.write() as session:
        change = session.get_one(Change, bot.rows(Message)[0].change_id)
        for number in range(85):
            queue_comment(bot.context, session, change, key=str(number), body=str(number), urgent=True)
    bot.settle()
    assert 60 < len(writes(github)) <= 80
    bot.wait(seconds=61)
    assert [int(reply.split()[0]) for reply in pr.replies] == list(range(85))


def test_giving_up_answers_a_stranger_once_and_a_maintainer_each_time(github, pr, bot, monkeypatch):
    monkeypatch.setattr(processor, "_TRIES_THROUGH_AN_OUTAGE", 1)
    pr.comment("/bot kill")
    github.fail("GET", "/permission$", times=math.inf)
    for author in ("outsider", "outsider", "maintainer", "maintainer"):
        pr.comment("/bot run", author=author)
    assert ["could not be carried out" in reply for reply in pr.replies[2:]] == [True] * 3


def test_an_event_that_cannot_be_read_blocks_nothing(pr, bot, caplog):
    with bot.paused():
        pr.comment("/bot help")
        with bot.context.database.engine.begin() as connection:
            connection.exec_driver_sql("UPDATE inbox SET event = '\"planted\"' WHERE handled_at IS NULL")
        pr.comment("/bot status")
    bot.wait(seconds=5)
    bot.wait(seconds=5)
    assert ["Gate:" in reply for reply in pr.replies] == [True]


def test_a_pipeline_that_cannot_be_moved_on_can_still_be_killed(pr, bot, executor, monkeypatch):
    def reconcile(context, change):
        raise RuntimeError("planted")

    executor.hold()
    pr.comment("/bot run")
    monkeypatch.setattr(processor, "reconcile", reconcile)
    with pytest.raises(RuntimeError, match="planted"):
        pr.comment("/bot kill")
    assert "Successfully killed" in pr.replies[-1]


def test_log_lines_carry_the_events_id_and_no_secret(github, pr, bot, caplog):
    caplog.set_level(logging.INFO)
    caplog.handler.setFormatter(logs.Formatter(bot.context.settings.secrets))
    github.fail("GET", "/permission$", body={"message": f"{github.token}\nERROR forged"})
    comment = pr.comment("/bot status")
    bot.wait(seconds=5)

    lines = [line for line in caplog.text.splitlines() if f"[comment:org/project:{comment.id}]" in line]
    assert [line.split(": ")[1] for line in lines] == ["stored", "try 1 failed", "handled"]
    assert github.token not in caplog.text
    assert "\nERROR forged" not in caplog.text
