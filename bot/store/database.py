"""Opens the database, brings its schema up to date, and hands out transactions."""

import sqlite3
import threading
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from sqlalchemy import Connection, Engine, create_engine, event, inspect, make_url, text
from sqlalchemy.dialects import postgresql, sqlite
from sqlalchemy.exc import ArgumentError, DatabaseError
from sqlalchemy.orm import Session

from bot.store.models import Base
from pipelines.errors import InputError

# The database format's version: the newest migration. Knowing it here spares each command Alembic's import.
SCHEMA_VERSION = "0001"
MIGRATIONS = Path(__file__).parent / "migrations"

_BUSY_SECONDS = 60


class Database:
    """Writers take turns, so a transaction never has to allow for another's changes."""

    def __init__(self, url: str) -> None:
        try:
            self.engine = _create_engine(url)
        except (ArgumentError, ImportError, OSError) as error:
            raise InputError(f"STAGEBOT_DATABASE_URL cannot be used: {error}") from None
        # SQLite's own wait polls with growing sleeps; this queue is prompt.
        self._turn = threading.Lock()
        self._writer = self.engine.execution_options(write=True)
        try:
            self._migrate()
        except DatabaseError as error:
            raise InputError(f"the database {self.engine.url} cannot be opened: {error.orig}") from None

    @contextmanager
    def read(self) -> Iterator[Session]:
        """Give a session that changes nothing. What it loaded stays readable afterwards."""
        with Session(self.engine, autoflush=False) as session:
            yield session

    @contextmanager
    def write(self) -> Iterator[Session]:
        """Give a transaction that commits at the end. Make no network call inside it."""
        with self._turn, Session(self._writer, expire_on_commit=False) as session, session.begin():
            yield session

    def close(self) -> None:
        self.engine.dispose()

    def _migrate(self) -> None:
        with self.engine.connect() as connection:
            version = _version(connection)
        if version == SCHEMA_VERSION:
            return
        if version is not None and version > SCHEMA_VERSION:
            raise InputError(
                f"the database {self.engine.url} has format {version}, and this release reads up to "
                f"{SCHEMA_VERSION}: upgrade stagebot"
            )
        from alembic.command import upgrade
        from alembic.config import Config

        with self._writer.begin() as connection:
            config = Config(attributes={"connection": connection})
            config.set_main_option("script_location", str(MIGRATIONS).replace("%", "%%"))
            upgrade(config, SCHEMA_VERSION)


def upsert(session: Session, model: type[Base], rows: Sequence[Mapping[str, Any]], *, replace: str) -> None:
    """Insert rows; where one's primary key exists, replace that one column."""
    if rows:
        on_sqlite = session.get_bind().dialect.name == "sqlite"
        statement = sqlite.insert(model) if on_sqlite else postgresql.insert(model)
        key = list(inspect(model).primary_key)
        session.execute(
            statement.on_conflict_do_update(index_elements=key, set_={replace: statement.excluded[replace]}),
            rows,
        )


def _version(connection: Connection) -> str | None:
    if not inspect(connection).has_table("alembic_version"):
        return None
    version: str | None = connection.scalar(text("SELECT version_num FROM alembic_version"))
    return version


def _create_engine(text_url: str) -> Engine:
    url = make_url(text_url)
    if url.get_backend_name() != "sqlite" or url.database in (None, "", ":memory:"):
        raise ArgumentError("it must name an SQLite file, as in sqlite:////var/lib/stagebot/stagebot.db")
    Path(str(url.database)).parent.mkdir(parents=True, exist_ok=True)
    engine = create_engine(url, connect_args={"timeout": _BUSY_SECONDS}, max_overflow=-1)

    @event.listens_for(engine, "connect")
    def configure(connection: sqlite3.Connection, _record: object) -> None:
        # The driver would otherwise begin transactions late, at the first write.
        connection.isolation_level = None
        connection.execute("PRAGMA foreign_keys = ON")
        _use_write_ahead_log(connection)

    @event.listens_for(engine, "begin")
    def begin(connection: Connection) -> None:
        # A reader that turns writer fails at once if another process wrote meanwhile, so writers say so
        # first.
        connection.exec_driver_sql(
            "BEGIN IMMEDIATE" if connection.get_execution_options().get("write") else "BEGIN"
        )

    return engine


def _use_write_ahead_log(connection: sqlite3.Connection) -> None:
    # Two processes that create the file together collide here, and SQLite's time-out does not cover it.
    deadline = time.monotonic() + _BUSY_SECONDS
    while True:
        try:
            connection.execute("PRAGMA journal_mode = WAL")
            return
        except sqlite3.OperationalError as error:
            if "locked" not in str(error) or time.monotonic() > deadline:
                raise
            time.sleep(0.02)
