import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from datetime import UTC, datetime, timedelta
from functools import partial

import pytest
from sqlalchemy import select, text

from bot.forges.base import Commented, PullRequestChanged
from bot.service.context import StoreContext
from bot.service.events.inbox import Intake
from bot.service.events.reception import Reception
from bot.settings import Settings
from bot.store.database import Database, upsert
from bot.store.errors import WouldWait
from bot.store.leases import LEASE_TIME, LeaseLost, hold_lease, release_lease, require_lease
from bot.store.models import Change, Duration, InboxEvent, SeenHead
from pipelines.errors import InputError
from tests.bot.databases import BACKENDS, empty_database
from tests.bot.replicas import free_port

NOW = datetime(2027, 1, 4, tzinfo=UTC)
KEY = ("org/project", "cpu", "test_a.py")


@pytest.fixture(params=BACKENDS)
def replicas(request, tmp_path):
    """One database, opened twice."""
    first, url = empty_database(request.param, tmp_path)
    second = Database(url)
    yield first, second
    second.close()


def set_seconds(database, *values, entry=KEY[2]):
    rows = [{"repository": KEY[0], "platform": KEY[1], "entry": entry, "seconds": value} for value in values]
    with database.write() as session:
        upsert(session, Duration, rows, replace="seconds")


def seconds(session):
    return session.scalars(select(Duration.seconds).order_by(Duration.seconds)).all()


def comment(id, **fields):
    values = {
        "repository": KEY[0],
        "number": "1",
        "author": "maintainer",
        "body": "/bot run",
        "created_at": NOW,
    }
    return Commented(comment_id=str(id), **values | fields)


def test_writers_of_two_replicas_take_turns(replicas):
    def add_one(database):
        with database.write() as session:
            session.get_one(Duration, KEY).seconds += 1

    set_seconds(replicas[0], 0)
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(add_one, replicas * 20))
    with replicas[0].read() as session:
        assert seconds(session) == [40]


def test_a_reader_sees_one_moment(replicas):
    set_seconds(replicas[0], 1)
    with replicas[0].read() as session:
        assert seconds(session) == [1]
        set_seconds(replicas[1], 2)
        assert seconds(session) == [1]


def test_of_equal_keys_the_last_wins_and_long_keys_stay_apart(replicas):
    long = "".join(chr(0x4E00 + n * 7919 % 20_000) for n in range(3000))
    set_seconds(replicas[0], 1, 2, entry=long + "a")
    set_seconds(replicas[0], 3, entry=long + "b")
    with replicas[0].read() as session:
        assert seconds(session) == [2, 3]
        assert session.get_one(Duration, (*KEY[:2], long + "b")).seconds == 3


def test_the_lease_has_one_holder_and_the_last_one_can_write_no_more(replicas):
    first, second = replicas
    fenced = first.fenced(partial(require_lease, holder="first"))
    assert hold_lease(first, "first", now=NOW)
    assert not hold_lease(second, "second", now=NOW + LEASE_TIME - timedelta(seconds=0.1))
    set_seconds(fenced, 1)

    assert hold_lease(second, "second", now=NOW + LEASE_TIME)
    release_lease(first, "first")
    assert not hold_lease(first, "first", now=NOW + LEASE_TIME)
    with pytest.raises(LeaseLost):
        set_seconds(fenced, 2)

    release_lease(second, "second")
    assert (hold_lease(first, "first"), hold_lease(second, "second")) == (True, False)


def test_replicas_that_get_the_same_webhooks_at_once_store_each_once(replicas):
    settings, start = Settings(repositories=KEY[0]), threading.Barrier(2)

    def receive(database):
        with Reception(
            Intake(StoreContext(settings=settings, database=database)), stored=lambda: None
        ) as reception:
            start.wait()
            kept = [reception.accept(comment(n // 2), "") for n in range(60)]
        return sum(future.result() for future in kept)

    with ThreadPoolExecutor(2) as pool:
        assert sum(pool.map(receive, replicas)) == 30
    with replicas[0].read() as session:
        events = session.scalars(select(InboxEvent.event)).all()
    assert sorted(int(event.comment_id) for event in events) == list(range(30))


def test_events_read_back_as_they_came_and_a_head_is_sighted_once(replicas):
    desk = StoreContext(settings=Settings(repositories=KEY[0]), database=replicas[0], now=lambda: NOW)
    odd = comment(1, body="/bot run '%s' \\ \0 \ud800 é")
    pushed = PullRequestChanged(
        repository=KEY[0], number="1", head="a" * 40, updated_at=datetime.fromisoformat("2027-01-04T02:00+02")
    )

    assert Intake(desk).keep([("z", odd), ("a", pushed), ("a", pushed)]) == [True, True, False]
    assert Intake(desk).keep([("a", pushed)]) == [False]
    with replicas[1].read() as session:
        due = session.scalars(select(InboxEvent).filter_by(due_at=NOW).order_by(InboxEvent.id)).all()
        (sighting,) = session.scalars(select(SeenHead))
    assert [(row.event, row.received_at, row.attempts) for row in due] == [(odd, NOW, 0), (pushed, NOW, 0)]
    assert (sighting.commit, sighting.at, sighting.after_event) == (pushed.head, NOW, due[1].id)


@pytest.mark.slow
def test_the_first_webhook_after_a_lost_connection_is_stored(tmp_path):
    database, _ = empty_database("postgresql", tmp_path)
    intake = Intake(StoreContext(settings=Settings(repositories=KEY[0]), database=database))
    backend = database.directly(lambda connection: connection.info.backend_pid)
    with database.read() as session:
        assert session.scalar(text(f"SELECT pg_terminate_backend({backend}, 60000)"))

    assert intake.keep([("a", comment(1))]) == [True]


@pytest.fixture
def intake(replicas, monkeypatch):
    """It has seen the pull request before, and is connected. A busy machine does not make it give up."""
    monkeypatch.setattr("bot.store.prompt._PATIENCE_SECONDS", 60)
    intake = Intake(StoreContext(settings=Settings(repositories=KEY[0]), database=replicas[0]))
    for wait in (True, False, True):
        with suppress(WouldWait):
            intake.keep([("first", comment(0))], wait=wait)
    return intake


def test_a_lone_webhook_is_stored_by_its_caller_and_still_announced(intake):
    announced = threading.Event()
    reception = Reception(intake, stored=announced.set)
    kept = reception.accept(comment(1), "", alone=True)

    assert kept.done()
    with reception:
        assert kept.result(60) and announced.wait(60)
        assert not reception.accept(comment(1), "", alone=True).result(60)


def test_a_lone_webhook_wakes_a_thread_that_sleeps(intake, monkeypatch):
    monkeypatch.setattr("bot.service.events.reception._QUICK_COMMIT_SECONDS", 60)
    announced = threading.Semaphore(0)
    with Reception(intake, stored=announced.release) as reception:
        for number in range(1, 4):
            reception.accept(comment(number), "", alone=True)
            assert announced.acquire(timeout=60)


@pytest.mark.parametrize("writer", [0, 1], ids=["of this process", "of another"])
def test_a_lone_webhook_does_not_keep_its_caller_waiting_for_a_writer(replicas, intake, writer, monkeypatch):
    monkeypatch.setattr("bot.store.prompt._PATIENCE_SECONDS", 0.005)
    reception = Reception(intake, stored=lambda: None)
    with replicas[writer].write() as session:
        if session.get_bind().dialect.name == "postgresql":
            session.execute(text("LOCK TABLE inbox"))
        seconds(session)
        kept = [reception.accept(comment(1, number="2"), "", alone=True)]
        kept += [reception.accept(comment(number), "", alone=True) for number in (2, 3)]
        assert not any(future.done() for future in kept)

    with reception:
        assert [future.result(60) for future in kept] == [True, True, True]


@pytest.mark.slow
@pytest.mark.parametrize("replicas", ["postgresql"], indirect=True)
@pytest.mark.parametrize("in_its_statement", [False, True])
def test_a_lone_webhook_is_stored_although_its_connection_is_lost(
    replicas, intake, in_its_statement, monkeypatch
):
    monkeypatch.setattr("bot.store.prompt._PATIENCE_SECONDS", 0.005)
    reception = Reception(intake, stored=lambda: None)
    backend = replicas[0].prompt._connection.info.backend_pid
    with replicas[1].write() as session:
        session.execute(text("LOCK TABLE inbox"))
        kept = reception.accept(comment(1), "", alone=True) if in_its_statement else None
        assert session.scalar(text(f"SELECT pg_terminate_backend({backend}, 60000)"))
    kept = kept or reception.accept(comment(1), "", alone=True)

    with reception:
        assert kept.result(60)
    with replicas[1].read() as session:
        assert session.query(InboxEvent).count() == 2


def test_after_a_slow_commit_a_lone_webhook_is_left_to_the_thread(intake, monkeypatch):
    keep, threads = intake.keep, []

    def slowly(events, *, wait):
        threads.append(threading.current_thread())
        time.sleep(0.01)
        return keep(events, wait=wait)

    monkeypatch.setattr(intake, "keep", slowly)
    with Reception(intake, stored=lambda: None) as reception:
        assert reception.accept(comment(1), "", alone=True).result(60)
        threads.clear()
        assert reception.accept(comment(2), "", alone=True).result(60)

    assert threads == [reception.thread]


def test_a_webhook_that_cannot_be_stored_does_not_fail_those_that_came_with_it(replicas):
    desk = StoreContext(settings=Settings(repositories=KEY[0]), database=replicas[0])
    reception = Reception(Intake(desk), stored=lambda: None)
    kept = [reception.accept(comment(n, number=number), "") for n, number in enumerate(("1", "\ud800", "2"))]
    with reception:
        assert [future.exception() is None for future in kept] == [True, False, True]


@pytest.mark.parametrize(
    ("url", "said"),
    [
        ("mysql://bot:hunter22@127.0.0.1/x", "postgresql://USER"),
        ("sqlite://", "sqlite:////"),
        ("postgresql://bot:hunter22@127.0.0.1:hunter22/x", "not a URL"),
        ("postgres://bot:hunter22@127.0.0.1:PORT/x?password=hunter22", "cannot be opened"),
    ],
)
def test_a_wrong_url_is_explained_without_its_password(url, said):
    with pytest.raises(InputError, match=said) as refusal:
        Database(url.replace("PORT", str(free_port())))
    assert "hunter22" not in str(refusal.value)


def test_a_query_that_was_not_read_to_its_end_hides_no_later_write(tmp_path):
    url = f"sqlite:///{tmp_path / 'stagebot.db'}"
    reader, writer = Database(url), Database(url)

    def add(*names):
        with writer.write() as session:
            session.add_all(Change(repository="org/project", kind="branch", name=name) for name in names)

    add("a", "b", "c")
    with reader.read() as session:
        unfinished = session.connection().execute(select(Change.name))
        unfinished.fetchone()
    add("d")

    with reader.read() as session:
        assert len(session.scalars(select(Change.name)).all()) == 4
