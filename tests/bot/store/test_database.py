from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime, timedelta
from functools import partial

import pytest
from sqlalchemy import select

from bot.store.database import Database, upsert
from bot.store.leases import LEASE_TIME, LeaseLost, hold_lease, release_lease, require_lease
from bot.store.models import Change, Duration
from pipelines.errors import InputError
from tests.bot.replicas import free_port

NOW = datetime(2027, 1, 4, tzinfo=UTC)
KEY = ("org/project", "cpu", "test_a.py")


def set_seconds(database, *values, entry=KEY[2]):
    rows = [{"repository": KEY[0], "platform": KEY[1], "entry": entry, "seconds": value} for value in values]
    with database.write() as session:
        upsert(session, Duration, rows, replace="seconds")


def seconds(session):
    return session.scalars(select(Duration.seconds).order_by(Duration.seconds)).all()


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


@pytest.mark.parametrize(
    ("url", "said"),
    [
        ("mysql://bot:hunter22@127.0.0.1/x", "postgresql://USER"),
        ("sqlite://", "sqlite:////"),
        ("postgresql://bot:hunter22@127.0.0.1:hunter22/x", "not a URL"),
        ("postgresql://bot:p@127.0.0.1:PORT/hunter22@127.0.0.1/x", "not a URL"),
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
