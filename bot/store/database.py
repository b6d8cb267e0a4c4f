"""Opens the database, brings its schema up to date, and hands out transactions."""

import copy
import threading
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext
from pathlib import Path
from typing import TYPE_CHECKING, Any

from sqlalchemy import Connection, inspect, text
from sqlalchemy.exc import ArgumentError, DatabaseError, DBAPIError
from sqlalchemy.exc import TimeoutError as PoolTimeoutError
from sqlalchemy.orm import Session

from bot.store.connection import DirectLine, Returned, cause_of, for_access, is_outage, open_engine, shown_url
from bot.store.errors import StoreUnavailable, WouldWait
from bot.store.models import Base
from bot.store.prompt import PromptLine
from pipelines.errors import InputError

if TYPE_CHECKING:
    from sqlalchemy.dialects import postgresql, sqlite

# The database format's version: the newest migration. Knowing it here spares each command Alembic's import.
SCHEMA_VERSION = "0002"
MIGRATIONS = Path(__file__).parent / "migrations"


class Database:
    """Writers take turns, so a transaction never has to allow for another's changes."""

    def __init__(self, url: str) -> None:
        try:
            self.engine = open_engine(url)
        except (ArgumentError, ImportError, OSError) as error:
            raise InputError(f"STAGEBOT_DATABASE_URL cannot be used: {error}") from None
        self._reader, self._writer = for_access(self.engine, "read"), for_access(self.engine, "write")
        self._appender = for_access(self.engine, "append")
        self._direct = DirectLine(self.engine)
        self._impatient = DirectLine(self.engine, setup="PRAGMA busy_timeout = 0")
        self.prompt = PromptLine(self.engine)
        # SQLite's own wait polls with growing sleeps; these locks are prompt. Writers queue at the first, so
        # an append, which takes only the second, waits for one of them at most.
        self._turn = threading.Lock()
        self._file = threading.Lock() if self.engine.dialect.name == "sqlite" else nullcontext()
        self._line: AbstractContextManager[object] = nullcontext()
        self._fence: Callable[[Session], None] | None = None
        try:
            self._migrate()
        except DatabaseError as error:
            self.close()
            raise InputError(f"the database {self._name} cannot be opened: {cause_of(error)}") from None

    @contextmanager
    def read(self) -> Iterator[Session]:
        """Give a session that changes nothing. What it loaded stays readable afterwards."""
        with self._naming_outages(), Session(self._reader, autoflush=False) as session:
            yield session

    @contextmanager
    def write(self) -> Iterator[Session]:
        """Give a transaction that commits at the end. Make no network call inside it."""
        with (
            self._naming_outages(),
            self._line,
            self._turn,
            self._file,
            Session(self._writer, expire_on_commit=False) as session,
            session.begin(),
        ):
            if self._fence is not None:
                self._fence(session)
            yield session

    @contextmanager
    def append(self) -> Iterator[Connection]:
        """Give a transaction that passes the writers' queue, for statements that are right in any order."""
        with self._naming_outages(), self._file, self._appender.begin() as connection:
            yield connection

    def directly(self, work: Callable[[Any], Returned]) -> Returned:
        """Append through the driver's own connection, where SQLAlchemy would cost more than the database."""
        with self._naming_outages(), self._file:
            return self._direct.run(work)

    def at_once(self, work: Callable[[Any], Returned]) -> Returned:
        """As `directly`, but raise `WouldWait` sooner than wait for a writer. PostgreSQL has `prompt`."""
        if isinstance(self._file, nullcontext) or not self._file.acquire(blocking=False):
            raise WouldWait
        try:
            return self._impatient.run(work)
        except DBAPIError as error:
            if is_outage(error):
                raise WouldWait from None
            raise
        finally:
            self._file.release()

    def fenced(self, fence: Callable[[Session], None]) -> "Database":
        """Give this database with a check, which may raise, at the start of every `write`.

        Its writers line up among themselves first, so however many they are, they count as one for the rest.
        """
        other = copy.copy(self)
        other._fence, other._line = fence, threading.Lock()
        return other

    def answers(self) -> bool:
        try:
            with self.read() as session:
                session.execute(text("SELECT version_num FROM alembic_version"))
        except StoreUnavailable:
            return False
        return True

    def close(self) -> None:
        self._direct.close()
        self._impatient.close()
        self.prompt.close()
        self.engine.dispose()

    @property
    def _name(self) -> str:
        return shown_url(self.engine.url)

    @contextmanager
    def _naming_outages(self) -> Iterator[None]:
        try:
            yield
        except PoolTimeoutError:
            raise StoreUnavailable(f"the database {self._name} has no free connection") from None
        except DBAPIError as error:
            if is_outage(error):
                raise StoreUnavailable(f"the database {self._name} failed: {cause_of(error)}") from None
            raise

    def _migrate(self) -> None:
        with self.engine.connect() as connection:
            version = _version(connection)
        if version == SCHEMA_VERSION:
            return
        if version is not None and version > SCHEMA_VERSION:
            raise InputError(
                f"the database {self._name} has format {version}, and this release reads up to "
                f"{SCHEMA_VERSION}: upgrade stagebot"
            )
        from alembic.command import upgrade
        from alembic.config import Config

        with self._writer.begin() as connection:
            config = Config(attributes={"connection": connection})
            config.set_main_option("script_location", str(MIGRATIONS).replace("%", "%%"))
            upgrade(config, SCHEMA_VERSION)


def insert_into(dialect: str, model: type[Base]) -> "sqlite.Insert | postgresql.Insert":
    """Give an INSERT that can say what happens on a conflict."""
    # Importing the dialect that is not in use would slow every command.
    if dialect == "sqlite":
        from sqlalchemy.dialects import sqlite

        return sqlite.insert(model)
    from sqlalchemy.dialects import postgresql

    return postgresql.insert(model)


def upsert(session: Session, model: type[Base], rows: Sequence[Mapping[str, Any]], *, replace: str) -> None:
    """Insert rows; where one's primary key exists, replace that one column. Of equal keys, the last wins."""
    if rows:
        statement = insert_into(session.get_bind().dialect.name, model)
        key = list(inspect(model).primary_key)
        session.execute(
            statement.on_conflict_do_update(index_elements=key, set_={replace: statement.excluded[replace]}),
            # PostgreSQL refuses a statement that touches one row twice.
            list({tuple(row[column.name] for column in key): row for row in rows}.values()),
        )


def _version(connection: Connection) -> str | None:
    if not inspect(connection).has_table("alembic_version"):
        return None
    version: str | None = connection.scalar(text("SELECT version_num FROM alembic_version"))
    return version
