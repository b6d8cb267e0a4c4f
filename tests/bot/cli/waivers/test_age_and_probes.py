"""`stagebot waivers` shows the history in the service's database, and lists the waivers without it."""

import random
import socket
import sqlite3
from contextlib import closing
from datetime import UTC, date, datetime, time, timedelta

import pytest
from sqlalchemy import text

from bot.store.changes import ensure_change
from bot.store.database import Database
from bot.store.models import ProbeStreak, WaiverGrid, WaiverRecord
from bot.store.models.waivers import WaiverFacts
from bot.store.waivers import waiver_key
from pipelines.catalog.model import Waiver
from tests.bot.databases import BACKENDS, new_url
from tests.pipelines.catalog.repositories import repository, stagebot, write
from tests.pipelines.worker.job_harness import commit, git

LINES = "full:sm120/test_attention.py SKIP (sinks)\nmodels/test_moe.py SKIP (not merged yet)\n"
FIRST_SEEN = datetime.combine(date.today() - timedelta(days=12), time(12), UTC)
FACTS = WaiverFacts(
    line=1,
    text=LINES.splitlines()[0],
    entry="test_attention.py",
    marker="SKIP",
    reason="sinks",
    owner=None,
    expires=None,
    model_patterns=(),
    probed=("RTX",),
    unprobed=("B200",),
)
PROBE = {
    "stage": "RTX",
    "sm": 120,
    "model": "llama",
    "outcome": "passed",
    "count": 3,
    "message": "a\x1b[2J\nb",
}


def store_branch(database, repository="org/project", branch="main"):
    """Store the first waiver as 12 days old, with 3 passed probes."""
    with database.write() as session:
        change_id = ensure_change(session, repository, "branch", branch).id
        key = waiver_key(Waiver(entry="test_attention.py", sms=(120, 120)))
        record = WaiverRecord(change_id=change_id, key=key, facts=FACTS, first_seen_at=FIRST_SEEN)
        grid = WaiverGrid(change_id=change_id, commit="c" * 40, seen_at=FIRST_SEEN, models={}, cells=())
        session.add_all([record, grid])
        session.flush()
        times = {"first_at": FIRST_SEEN, "last_at": FIRST_SEEN}
        session.add(ProbeStreak(waiver_id=record.id, commit="c" * 40, **PROBE, **times))


def execute(database, statement, **values):
    with database.write() as session:
        session.execute(text(statement), values)


def contents(folder):
    return {path: path.read_bytes() for path in folder.iterdir()}


@pytest.fixture(autouse=True)
def home(tmp_path, monkeypatch):
    monkeypatch.setenv("STAGEBOT_HOME", str(tmp_path / "home"))
    return tmp_path / "home"


@pytest.fixture
def database(home):
    with closing(Database(f"sqlite:///{home}/stagebot.db")) as database:
        store_branch(database)
        yield database


@pytest.fixture
def root(tmp_path):
    return write(tmp_path / "checkout", repository(waives=LINES))


@pytest.mark.parametrize("backend", BACKENDS)
def test_age_and_readiness_are_shown_for_the_waivers_that_the_service_knows(
    root, home, tmp_path, monkeypatch, backend
):
    url = new_url(backend, tmp_path)
    monkeypatch.setenv("STAGEBOT_DATABASE_URL", url)
    assert stagebot(root, "waivers").err == ""
    with closing(Database(url)) as database:
        store_branch(database)
        known, new = stagebot(root, "waivers").lines
    assert known.endswith("(sinks)  [12 days old; ready to lift; not probed in B200]")
    assert new.endswith("(not merged yet)")

    fields = ("first_seen", "age_days", "passes", "ready_to_lift", "unprobed", "probes")
    assert [[one[name] for name in fields] for one in stagebot(root, "waivers", "--json").json] == [
        [FIRST_SEEN.date().isoformat(), 12, 3, True, ["B200"], [PROBE]],
        [None, None, None, False, [], []],
    ]
    explained = stagebot(root, "waivers", "--explain").lines
    assert "  probed in RTX (sm120, llama): passed, 3 in a row: a b" in explained
    assert not home.exists()


def test_the_setting_decides_how_many_passes_are_needed(root, database, monkeypatch):
    monkeypatch.setenv("STAGEBOT_PROBE_PASSES", "5")
    assert stagebot(root, "waivers").lines[0].endswith("[12 days old; passed 3 of 5 probes]")


def test_neither_a_home_nor_a_database_is_created(root, home):
    answer = stagebot(root, "waivers")
    assert (answer.status, len(answer.lines), answer.err, home.exists()) == (0, 2, "", False)

    home.mkdir()
    assert (stagebot(root, "waivers"), contents(home)) == (answer, {})


def test_an_older_format_is_read_and_no_file_changes(root, home, database):
    execute(database, "UPDATE alembic_version SET version_num = '0001'")
    database.close()
    before = contents(home)

    assert "ready to lift" in stagebot(root, "waivers").out
    assert contents(home) == before


def test_the_checkouts_remote_and_branch_choose_the_history(root, database):
    store_branch(database, branch="release/1.0")
    store_branch(database, repository="org/fork", branch="topic")
    commit(root, {})
    git(root, "remote", "add", "origin", "git@example.org:Org/Project.git")

    for branch, chosen in (("topic", "main"), ("release/1.0", "release/1.0")):
        git(root, "switch", "--quiet", "--create", branch)
        assert f"from org/project, {chosen} at" in stagebot(root, "waivers").err


def assert_listed_without_history(root, cause):
    answer = stagebot(root, "waivers")
    assert (answer.status, len(answer.lines)) == (0, 2)
    assert "days old" not in answer.out
    assert "cannot be read from the database" in answer.err and cause in answer.err
    assert "hush" not in answer.err


@pytest.mark.parametrize(
    ("statement", "cause"),
    [
        ("UPDATE alembic_version SET version_num = '9999'", "format 9999"),
        ("DROP TABLE probe_streaks", "no such table"),
        ("UPDATE waivers SET first_seen_at = 'x'", "format"),
    ],
)
def test_a_bad_database_is_named_and_the_waivers_are_still_listed(root, database, statement, cause):
    execute(database, statement)
    assert_listed_without_history(root, cause)


def test_a_file_that_is_no_database_is_named(root, home):
    write(home, {"stagebot.db": "text " * 100})
    assert_listed_without_history(root, "not a database")


@pytest.mark.parametrize(
    ("name", "value", "cause"),
    [
        ("DATABASE_URL", "postgresql://ci:hush@{}/ci", "connection"),
        ("DATABASE_URL", "postgresql://ci:hush/ci", "not a URL"),
        ("PROBE_PASSES", "many", "STAGEBOT_PROBE_PASSES"),
    ],
)
def test_a_bad_setting_is_named_without_its_password(root, monkeypatch, name, value, cause):
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        monkeypatch.setenv(f"STAGEBOT_{name}", value.format(f"127.0.0.1:{closed.getsockname()[1]}"))
        assert_listed_without_history(root, cause)


def test_a_damaged_row_is_read_or_refused_and_nothing_else(root, home, database):
    with closing(sqlite3.connect(home / "stagebot.db")) as connection:
        [facts] = connection.execute("SELECT facts FROM waivers").fetchone()
    chance, refused = random.Random(6), 0
    for _ in range(30):
        place = chance.randrange(len(facts))
        damaged = facts[:place] + chance.choice(["", "null", "-1", "[", '"']) + facts[place + 1 :]
        execute(database, "UPDATE waivers SET facts = :facts", facts=damaged)
        answer = stagebot(root, "waivers")
        assert (answer.status, len(answer.lines)) == (0, 2)
        refused += "cannot be read" in answer.err
    assert 0 < refused < 30
