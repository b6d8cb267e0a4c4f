"""The database is put back to an earlier state, while GitHub remembers what happened since."""

import math

import pytest
from sqlalchemy import true

from bot.service.progress.gates import void_results
from bot.store.models import Base, Pipeline
from tests.bot.service_harness import without_webhooks

SKIP = '/bot skip --comment "in a hurry"'


@pytest.fixture
def back_up(bot):
    """Take a backup, and give the function that restores it."""

    def back_up():
        tables = Base.metadata.sorted_tables
        with bot.context.database.read() as session:
            rows = {table: session.execute(table.select()).mappings().all() for table in tables}

        def restore():
            with bot.context.database.write() as session:
                for table in reversed(tables):
                    session.execute(table.delete())
                for table in (table for table in tables if rows[table]):
                    session.execute(table.insert(), rows[table])
            bot.restart()

        return restore

    return back_up


@pytest.mark.parametrize("again", ["poll", "redelivery"])
def test_commands_since_the_backup_are_not_obeyed_again(github, pr, bot, back_up, again):
    bot.poll()
    restore = back_up()
    for command in ("/bot help", "/bot rnu", SKIP, "/bot run", "/bot kill"):
        pr.comment(command)
    pr.review("/bot run")
    replies = pr.replies
    restore()

    for delivery in list(github.deliveries) if again == "redelivery" else ():
        github.redeliver(delivery)
    bot.poll()
    assert (pr.replies, bot.rows(Pipeline), pr.status.state) == (replies, [], "pending")


def test_a_run_whose_start_was_never_posted_is_not_obeyed_again(pr, bot, back_up):
    bot.poll()
    restore = back_up()
    bot.configure(writes_per_hour=30)
    for _ in range(21):
        pr.comment("/bot status")
    pr.comment("/bot run")
    assert not [reply for reply in pr.replies if "triggered" in reply]
    assert "state SUCCESS" in pr.replies[-1]
    restore()

    bot.poll()
    assert bot.rows(Pipeline) == []


def test_a_command_that_was_never_answered_is_obeyed_unless_a_later_one_was(github, pr, bot, back_up):
    bot.poll()
    restore = back_up()
    without_webhooks(github, lambda: pr.comment(SKIP))
    pr.comment("/bot kill")
    without_webhooks(github, lambda: pr.comment("/bot run"))
    restore()

    bot.poll()
    assert [pipeline.command for pipeline in bot.rows(Pipeline)] == ["run"]
    assert "after a later command" in pr.replies[2]


@pytest.mark.parametrize("withdrawn_by", ["a run", "invalidate"])
def test_a_green_that_was_withdrawn_since_the_backup_does_not_come_back(
    repo, pr, bot, executor, back_up, withdrawn_by
):
    bot.poll()
    pr.comment("/bot run")
    restore = back_up()
    if withdrawn_by == "a run":
        executor.outcomes["test_core.py"] = "failed"
        pr.comment("/bot run --disable-reuse-test")
    else:
        bot.clock.advance(minutes=5)
        with bot.context.database.write() as session:
            void_results(bot.context, session, true(), reason="a bad node")
        bot.settle()
    before = len(repo.all_statuses)
    restore()

    bot.poll()
    bot.poll()
    assert [status.state for status in repo.all_statuses[before:]] == ["pending"]


@pytest.mark.parametrize(("later", "gate"), [("run --disable-reuse-test", "pending"), ("status", "success")])
@pytest.mark.parametrize("backup_holds", ["a running pipeline", "an unsent green"])
def test_work_in_the_backup_replaces_no_later_verdict(
    github, pr, bot, executor, back_up, backup_holds, later, gate
):
    if backup_holds == "a running pipeline":
        executor.hold()
    else:
        github.fail("POST", "/statuses/", times=math.inf)
    pr.comment("/bot run")
    restore = back_up()
    github.recover()
    executor.release()
    bot.wait(minutes=2)
    executor.outcomes["test_core.py"] = "failed"
    pr.comment(f"/bot {later}")
    executor.outcomes.clear()
    restore()

    bot.wait(minutes=2)
    assert pr.status.state == gate
    pr.comment("/bot run")
    assert pr.status.state == "success"
