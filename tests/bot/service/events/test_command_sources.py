"""Wherever and whenever a command is given, it is obeyed once or told why not."""

import pytest

from bot.forges.base import ForgeError
from bot.store.models import Pipeline
from tests.bot.project import edit
from tests.bot.service_harness import without_webhooks

SKIP = '/bot skip --comment "in a hurry"'


@pytest.fixture(autouse=True)
def first_start(repo, bot):
    bot.poll()


@pytest.mark.parametrize("give", ["review", "comment_on_line"])
def test_a_review_and_a_line_comment_are_obeyed_once(pr, bot, give):
    getattr(pr, give)("Looks good.\n/bot run")
    bot.poll()
    assert (len(pr.replies), pr.status.state) == (2, "success")


def test_a_line_comment_is_found_by_the_poll(github, pr, bot):
    without_webhooks(github, lambda: pr.comment_on_line("/bot run"))
    bot.poll()
    assert pr.status.state == "success"


def test_a_review_that_only_the_poll_saw_is_answered_since_it_may_have_been_edited(github, pr, bot):
    without_webhooks(github, lambda: pr.edit_review(pr.review("Looks good."), SKIP, editor="someone"))
    bot.poll()
    bot.poll()
    (reply,) = pr.replies
    assert "review's webhook did not arrive" in reply
    assert pr.status.state == "pending"


def test_reviews_that_cannot_be_read_hold_no_comment_back_and_are_read_later(github, pr, bot):
    without_webhooks(github, lambda: (pr.comment_on_line("/bot status"), pr.comment("/bot help")))
    bot.clock.advance(minutes=10)
    github.fail("GET", "/reviews$")
    with pytest.raises(ForgeError):
        bot.poll()
    bot.wait(minutes=10)
    assert len(pr.replies) == 1
    bot.poll()
    assert len(pr.replies) == 2


def test_an_override_in_a_review_of_an_earlier_commit_is_not_passed_on(pr):
    reviewed = pr.head
    pr.push(edit("core", "unreviewed"))
    pr.review(SKIP, commit=reviewed)
    assert f"--commit {reviewed}" in pr.replies[-1]
    assert pr.status.state == "pending"


@pytest.mark.parametrize("webhook", [True, False])
def test_only_an_app_on_the_allow_list_is_obeyed_and_no_other_is_answered(github, pr, bot, webhook):
    bot.configure(allowed_users="Helper[bot]")
    if not webhook:
        github.deliver = None
    pr.comment("/bot kill", author="other[bot]")
    pr.comment("/bot run", author="helper[bot]")
    bot.poll()
    assert (len(pr.replies), pr.status.state) == (2, "success")


@pytest.mark.parametrize("webhook", [True, False])
@pytest.mark.parametrize("editor", ["maintainer", "writer"])
def test_a_command_that_was_edited_in_is_answered_once_and_not_obeyed(github, repo, pr, bot, webhook, editor):
    repo.permissions["writer"] = "write"
    if not webhook:
        github.deliver = None
    comment = pr.comment("Looks good.")
    bot.clock.advance(seconds=1)
    for text in (SKIP, f"Looks very good.\n\n{SKIP}"):
        pr.edit_comment(comment, text, editor=editor)
        bot.poll()
    (reply,) = pr.replies
    assert "its text was edited" in reply
    assert pr.status.state == "pending"


def test_mending_a_command_is_answered_and_mending_the_text_around_it_is_not(pr, bot):
    comment = pr.comment("Tset:\n/bot stauts")
    bot.clock.advance(seconds=1)
    pr.edit_comment(comment, "Test:\n/bot stauts")
    bot.poll()
    assert len(pr.replies) == 1
    pr.edit_comment(comment, "Test:\n/bot status")
    assert "its text was edited" in pr.replies[1]


def test_the_original_text_is_obeyed_when_its_webhook_comes_after_the_poll(github, pr, bot):
    comment = without_webhooks(github, lambda: pr.comment("/bot run"))
    created = github.deliveries[-1]
    bot.clock.advance(seconds=1)
    without_webhooks(github, lambda: pr.edit_comment(comment, SKIP, editor="someone"))
    bot.poll()
    github.redeliver(created)
    assert [pipeline.command for pipeline in bot.rows(Pipeline)] == ["run"]


def test_a_command_that_is_found_too_late_is_answered(github, pr, bot):
    without_webhooks(github, lambda: pr.comment("/bot run"))
    bot.clock.advance(days=2)
    bot.poll()
    (reply,) = pr.replies
    assert "found too late" in reply


@pytest.mark.parametrize("seconds", [0, 5])
@pytest.mark.parametrize("found_by", ["poll", "late webhook"])
@pytest.mark.parametrize("lost", [SKIP, "/bot kill"])
def test_a_command_is_not_obeyed_after_a_later_one(github, pr, bot, executor, lost, found_by, seconds):
    executor.hold()
    without_webhooks(github, lambda: pr.comment(lost))
    delivery = github.deliveries[-1]
    bot.clock.advance(seconds=seconds)
    pr.comment("/bot run")
    bot.poll() if found_by == "poll" else github.redeliver(delivery)
    assert "after a later command" in pr.replies[-1]
    assert [pipeline.state for pipeline in bot.rows(Pipeline)] == ["running"]


def test_a_later_question_or_a_strangers_command_cancels_nothing(github, pr, bot):
    without_webhooks(github, lambda: pr.comment("/bot run"))
    bot.clock.advance(seconds=5)
    pr.comment("/bot status")
    pr.comment("/bot kill", author="outsider")
    bot.poll()
    assert pr.status.state == "success"
