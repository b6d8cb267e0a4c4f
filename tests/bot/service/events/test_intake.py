import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from datetime import UTC, datetime

import pytest
from sqlalchemy import select, text

from bot.forges.base import CommentEvent, PullRequestEvent
from bot.service.context import StoreContext
from bot.service.events.intake import store_events, store_webhook
from bot.settings import Settings
from bot.store.database import Database
from bot.store.models import InboxEvent, SeenHead
from tests.bot.databases import empty_database

REPOSITORY = "org/project"
NOW = datetime(2027, 1, 4, tzinfo=UTC)


def context_on(database):
    return StoreContext(settings=Settings(repositories=REPOSITORY), database=database, now=lambda: NOW)


def comment(id, **fields):
    values = {"number": "1", "author": "maintainer", "body": "/bot run", "created_at": NOW}
    return CommentEvent(repository=REPOSITORY, comment_id=str(id), **values | fields)


def test_replicas_that_get_the_same_webhooks_at_once_store_each_once(replicas):
    start = threading.Barrier(2)

    def receive(database):
        start.wait()
        return sum(store_webhook(context_on(database), comment(n // 2), "") for n in range(60))

    with ThreadPoolExecutor(2) as pool:
        assert sum(pool.map(receive, replicas)) == 30
    with replicas[0].read() as session:
        events = session.scalars(select(InboxEvent.event)).all()
    assert sorted(int(event.comment_id) for event in events) == list(range(30))


def test_events_read_back_as_they_came_and_a_head_is_recorded_once(replicas):
    context = context_on(replicas[0])
    odd = comment(1, body="/bot run '%s' \\ \0 \ud800 é")
    pushed = PullRequestEvent(
        repository=REPOSITORY,
        number="1",
        head="a" * 40,
        updated_at=datetime.fromisoformat("2027-01-04T02:00+02"),
    )

    assert store_events(context, [("z", odd), ("a", pushed), ("a", pushed)]) == ["z", "a"]
    assert store_events(context, [("a", pushed)]) == []
    with replicas[1].read() as session:
        due = session.scalars(select(InboxEvent).filter_by(due_at=NOW).order_by(InboxEvent.id)).all()
        (seen,) = session.scalars(select(SeenHead))
    assert [(row.event, row.received_at, row.attempts) for row in due] == [(odd, NOW, 0), (pushed, NOW, 0)]
    assert (seen.commit, seen.at, seen.after_event) == (pushed.head, NOW, due[1].id)


@pytest.mark.slow
def test_the_first_webhook_after_a_lost_connection_is_stored(tmp_path):
    database, url = empty_database("postgresql", tmp_path)
    assert store_webhook(context_on(database), comment(1), "")
    others = "FROM pg_stat_activity WHERE datname = current_database() AND pid != pg_backend_pid()"
    with closing(Database(url)) as other, other.read() as session:
        assert any(session.scalars(text(f"SELECT pg_terminate_backend(pid, 60000) {others}")).all())

    assert store_webhook(context_on(database), comment(2), "")


def test_a_webhook_that_cannot_be_stored_does_not_fail_the_next(replicas):
    context = context_on(replicas[0])
    with pytest.raises(UnicodeEncodeError):
        store_webhook(context, comment(1, number="\ud800"), "")
    assert store_webhook(context, comment(2), "")
