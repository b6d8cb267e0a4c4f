"""Whose turn it is while webhooks pour in."""

import pytest

from bot.service.events import processor
from bot.store.models import Change
from tests.bot.project import edit


@pytest.fixture
def opened(repo, bot):
    """Six pull requests whose webhooks wait, and then a seventh with a command too."""
    with bot.paused(settle=False):
        pull_requests = [repo.open_pull_request(edit("core", f"n{number}")) for number in range(7)]
        pull_requests[-1].comment("/bot run")
    changes = {change.name: change.id for change in bot.rows(Change)}
    return [changes[str(pr.number)] for pr in pull_requests]


def choose(bot, *, under_way=()):
    due = [change for change in processor.busy_lanes(bot.context) if change not in under_way]
    return processor.choose_in_a_rush(bot.context, due, under_way=under_way)


def test_a_command_goes_at_once_while_hints_gather(bot, opened):
    assert choose(bot) == (opened[6:], [])


def test_hints_go_a_few_at_a_time_and_oldest_first_until_none_is_left(bot, opened):
    bot.clock.advance(seconds=2)
    assert choose(bot) == (opened[6:], opened[:4])
    assert choose(bot, under_way=[*opened[:3], opened[6]]) == ([], opened[3:4])

    for change in opened[:4]:
        processor.step_lane(bot.context, change)
    assert choose(bot) == (opened[6:], opened[4:6])


def test_a_job_that_has_moved_does_not_wait_with_the_hints(bot, opened):
    with bot.context.database.write() as session:
        session.get_one(Change, opened[5]).dirty = True

    assert choose(bot) == (opened[5:], [])
