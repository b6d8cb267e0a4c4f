"""Empty databases for tests, on SQLite and on the PostgreSQL that TEST_POSTGRES_URL names."""

import atexit
import os
import shutil
import tempfile
import uuid
from functools import cache
from pathlib import Path

import pytest
from sqlalchemy import NullPool, create_engine, event, make_url

from bot.store.database import Database
from bot.store.models import Base

BACKENDS = ["sqlite", pytest.param("postgresql", marks=pytest.mark.slow)]


def missing(what):
    if os.environ.get("CI"):
        pytest.fail(what)
    pytest.skip(what)


def new_url(backend, folder):
    """Return the URL of a new database without tables."""
    if backend == "sqlite":
        return f"sqlite:///{folder / 'stagebot.db'}"
    server = os.environ.get("TEST_POSTGRES_URL")
    if not server:
        missing("TEST_POSTGRES_URL is not set; .ci/services/postgres starts a server and sets it")
    url, name = make_url(server).set(drivername="postgresql+psycopg"), f"test_{uuid.uuid4().hex}"

    def run(statement):
        with create_engine(url, isolation_level="AUTOCOMMIT", poolclass=NullPool).connect() as connection:
            connection.exec_driver_sql(statement)

    run(f"CREATE DATABASE {name}")
    atexit.register(run, f"DROP DATABASE {name} WITH (FORCE)")
    return url.set(drivername="postgresql", database=name).render_as_string(hide_password=False)


def empty_database(backend, folder):
    """Return a migrated, empty database and its URL. It is valid until the next call.

    One engine serves all tests, since each new one would migrate and compile every statement again.
    """
    return _sqlite().moved_to(folder) if backend == "sqlite" else _postgres().emptied()


class _Sqlite:
    def __init__(self):
        self._template = Path(tempfile.mkdtemp()) / "stagebot.db"
        atexit.register(shutil.rmtree, self._template.parent)
        self._database = Database(f"sqlite:///{self._template}")
        self._database.close()

        @event.listens_for(self._database.engine, "do_connect")
        def redirect(dialect, record, arguments, options):
            arguments[0] = str(self._path)

        @event.listens_for(self._database.engine, "connect")
        def never_wait_for_the_disk(connection, record):
            connection.execute("PRAGMA synchronous = OFF")

    def moved_to(self, folder):
        self._database.close()
        folder.mkdir(parents=True, exist_ok=True)
        self._path = shutil.copy(self._template, folder)
        return self._database, f"sqlite:///{self._path}"


class _Postgres:
    def __init__(self):
        self._url = new_url("postgresql", None)
        self._database = Database(self._url)

    def emptied(self):
        with self._database.engine.begin() as connection:
            # On tables this small, DELETE is much quicker than TRUNCATE.
            deletes = (f"DELETE FROM {table.name};" for table in reversed(Base.metadata.sorted_tables))
            restart = "SELECT setval(oid, 1, false) FROM pg_class WHERE relkind = 'S'"
            connection.exec_driver_sql("".join(deletes) + restart)
        return self._database, self._url


_sqlite, _postgres = cache(_Sqlite), cache(_Postgres)


@pytest.fixture(params=BACKENDS)
def replicas(request, tmp_path):
    """One database, opened twice."""
    first, url = empty_database(request.param, tmp_path)
    second = Database(url)
    yield first, second
    second.close()
