import sqlite3
from contextlib import closing

import pytest
from sqlalchemy import inspect, make_url, text

from bot.store.connection import open_engine
from bot.store.database import Database
from tests.bot.databases import BACKENDS, new_url


def execute(url, *statements):
    engine = open_engine(url)
    with engine.begin() as connection:
        for statement in statements:
            connection.execute(text(statement))
        tables = inspect(connection).get_table_names()
    engine.dispose()
    return tables


@pytest.mark.parametrize("backend", BACKENDS)
def test_an_empty_database_is_not_migrated(doctor, configure, tmp_path, backend):
    url = new_url(backend, tmp_path)
    execute(url)
    configure(DATABASE_URL=url)

    assert "has no tables yet" in doctor().with_state("ok", "database")[0]
    assert execute(url) == []


@pytest.mark.parametrize("backend", BACKENDS)
@pytest.mark.parametrize(
    ("version", "state", "expected"),
    [("0000", "warning", "back it up first"), ("9999", "error", "Upgrade stagebot")],
)
def test_another_releases_format_is_named_and_kept(
    doctor, configure, tmp_path, backend, version, state, expected
):
    url = new_url(backend, tmp_path)
    execute(
        url,
        "CREATE TABLE alembic_version (version_num TEXT)",
        f"INSERT INTO alembic_version VALUES ('{version}')",
    )
    configure(DATABASE_URL=url)

    assert expected in doctor().with_state(state, "database")[0]
    assert execute(url) == ["alembic_version"]


def test_sqlite_is_read_whether_or_not_it_is_in_use_and_no_file_is_touched(doctor, configure, tmp_path):
    home = tmp_path / "a home #1"
    configure(HOME=home)
    database = Database(f"sqlite:///{home}/stagebot.db")
    assert "has this release's format" in doctor().with_state("ok", "database")[0]

    database.close()
    before = {path: path.read_bytes() for path in home.iterdir()}
    assert "has this release's format" in doctor().with_state("ok", "database")[0]
    assert {path: path.read_bytes() for path in home.iterdir()} == before


def test_a_file_that_is_no_database_is_an_error(doctor, configure, tmp_path):
    (tmp_path / "stagebot.db").write_text("text " * 100)
    configure(HOME=tmp_path)

    assert "not a database -> Restore a backup" in doctor().with_state("error", "database")[0]


@pytest.mark.parametrize(
    ("url", "expected"),
    [
        ("postgresql://ci:hush@{}/ci", "cannot be opened"),
        ("postgresql://ci@{}/ci?password=hush", "cannot be opened"),
        ("postgresql://ci:a@hush@{}/ci", "%40"),
        ("postgresql://ci:hush/ci", "not a URL"),
        ("mysql://ci:hush@{}/ci", "must be like"),
        ("hush", "not a URL"),
    ],
)
def test_a_url_that_fails_is_named_without_its_password(doctor, configure, closed_port, url, expected):
    configure(DATABASE_URL=url.format(closed_port))
    report = doctor()

    assert expected in report.with_state("error", "database")[0]
    assert "hush" not in str(report.findings)


def test_a_silent_server_is_given_up(doctor, configure, silent_server, short_timeout):
    configure(DATABASE_URL=f"postgresql://ci@{silent_server}/ci")
    report = doctor()

    assert "no answer for 1 seconds" in report.with_state("error", "database")[0]
    assert report.with_state("ok", "executor")


@pytest.mark.slow
@pytest.mark.parametrize(
    ("options", "expected"),
    [("-c default_transaction_read_only=on", "is read-only"), ("-c role=pg_monitor", "may not make tables")],
)
def test_postgresql_must_let_the_role_write(doctor, configure, tmp_path, options, expected):
    url = make_url(new_url("postgresql", tmp_path))
    execute(url.render_as_string(hide_password=False), "REVOKE CREATE ON SCHEMA public FROM PUBLIC")
    configure(DATABASE_URL=url.update_query_dict({"options": options}).render_as_string(hide_password=False))

    assert expected in doctor().with_state("error", "database")[0]


@pytest.mark.slow
@pytest.mark.parametrize("encoding", ["LATIN1", "SQL_ASCII"])
def test_postgresql_must_be_in_utf_8(doctor, configure, tmp_path, encoding):
    url = new_url("postgresql", tmp_path)
    execute(
        url,
        f"UPDATE pg_database SET encoding = pg_char_to_encoding('{encoding}'),"
        " datctype = 'C', datcollate = 'C' WHERE datname = current_database()",
    )
    configure(DATABASE_URL=url)

    assert "is not in UTF-8" in doctor().with_state("error", "database")[0]


@pytest.mark.parametrize("filling", [b"\0", b"\xa5"])
def test_a_corrupt_page_is_found_although_the_database_opens(doctor, configure, tmp_path, filling):
    url, path = f"sqlite:///{tmp_path}/stagebot.db", tmp_path / "stagebot.db"
    Database(url).close()
    with closing(sqlite3.connect(path)) as connection:
        [page] = connection.execute("SELECT rootpage FROM sqlite_master WHERE name = 'jobs'").fetchone()
        [size] = connection.execute("PRAGMA page_size").fetchone()
    with path.open("r+b") as file:
        file.seek((page - 1) * size)
        file.write(filling * size)
    Database(url).close()
    configure(DATABASE_URL=url)

    assert "Restore a backup" in doctor().with_state("error", "database")[0]


def test_a_database_too_large_to_check_is_not_called_sound(doctor, configure, tmp_path, monkeypatch):
    url = f"sqlite:///{tmp_path}/stagebot.db"
    Database(url).close()
    configure(DATABASE_URL=url)
    monkeypatch.setattr("bot.cli.doctor.database._INTEGRITY_SECONDS", 0)

    assert "integrity_check" in doctor().with_state("unverified", "database")[0]
