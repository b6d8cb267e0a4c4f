"""Opens the database, migrates its schema, and provides read and write transactions."""

import copy
import threading
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext
from pathlib import Path
from typing import Any

from sqlalchemy import inspect, text
from sqlalchemy.dialects import postgresql, sqlite
from sqlalchemy.exc import ArgumentError, DatabaseError, DBAPIError
from sqlalchemy.exc import TimeoutError as PoolTimeoutError
from sqlalchemy.orm import Session as Session

from bot.store.connection import cause_of, is_outage, open_engine, parse_url, shown_url
from bot.store.errors import StoreUnavailable
from bot.store.models import Base
from bot.store.read_only import schema_version
from pipelines.errors import InputError

# The newest migration.
SCHEMA_VERSION = "0006"
MIGRATIONS = Path(__file__).parent / "migrations"
_BATCH = 5_000


class Database:
    """Write transactions run one at a time, across processes too, so none sees a concurrent change."""

    def __init__(self, url: str) -> None:
        try:
            address = parse_url(url)
        except ArgumentError as error:
            raise InputError(str(error)) from None
        try:
            self.engine = open_engine(address)
        except (ArgumentError, ImportError, OSError) as error:
            raise InputError(f"STAGEBOT_DATABASE_URL cannot be used: {error}") from None
        self._reader, self._writer = self.engine, self.engine.execution_options(writes=True)
        if self.engine.dialect.name == "postgresql":
            self._reader = self.engine.execution_options(isolation_level="REPEATABLE READ")
        # This process's writers wait here, because SQLite's own wait polls with ever longer sleeps.
        self._write_lock = threading.Lock()
        self._group_lock: AbstractContextManager[object] = nullcontext()
        self._fence: Callable[[Session], None] | None = None
        try:
            self._migrate()
        except DatabaseError as error:
            self.close()
            raise InputError(f"the database {self._name} cannot be opened: {cause_of(error)}") from None

    @contextmanager
    def read(self) -> Iterator[Session]:
        """Open a read-only session on one snapshot. The rows that it loaded stay readable afterwards."""
        with self._translate_outages(), Session(self._reader, autoflush=False) as session:
            yield session

    @contextmanager
    def write(self) -> Iterator[Session]:
        """Open a transaction that commits at the end. It blocks all other writers: make no network call."""
        with (
            self._translate_outages(),
            self._group_lock,
            self._write_lock,
            Session(self._writer, expire_on_commit=False) as session,
            session.begin(),
        ):
            if self._fence is not None:
                self._fence(session)
            yield session

    def fenced(self, fence: Callable[[Session], None]) -> "Database":
        """Return a copy that calls `fence`, which may raise, at the start of every write transaction.

        Only one of the copy's writers waits for the write lock at a time, so that many busy threads cannot
        starve the other writers, such as a webhook.
        """
        other = copy.copy(self)
        other._fence, other._group_lock = fence, threading.Lock()
        return other

    def is_available(self) -> bool:
        try:
            with self.read() as session:
                session.execute(text("SELECT version_num FROM alembic_version"))
        except StoreUnavailable:
            return False
        return True

    def close(self) -> None:
        self.engine.dispose()

    @property
    def _name(self) -> str:
        return shown_url(self.engine.url)

    @contextmanager
    def _translate_outages(self) -> Iterator[None]:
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
            version = schema_version(connection)
        if version == SCHEMA_VERSION:
            return
        if version is not None and version > SCHEMA_VERSION:
            raise InputError(
                f"the database {self._name} has format {version}, and this release reads up to "
                f"{SCHEMA_VERSION}: upgrade stagebot"
            )
        # Importing alembic takes a tenth of a command's start-up.
        from alembic.command import upgrade
        from alembic.config import Config

        with self._writer.begin() as connection:
            config = Config(attributes={"connection": connection})
            config.set_main_option("script_location", str(MIGRATIONS).replace("%", "%%"))
            upgrade(config, SCHEMA_VERSION)


def insert_into(dialect: str, model: type[Base]) -> sqlite.Insert | postgresql.Insert:
    """Return an INSERT that supports ON CONFLICT."""
    return sqlite.insert(model) if dialect == "sqlite" else postgresql.insert(model)


def batches(keys: Iterable[str]) -> Iterator[list[str]]:
    """Split keys into lists that are well under every database's limit on a statement's parameters."""
    ordered = sorted(keys)
    return (ordered[start : start + _BATCH] for start in range(0, len(ordered), _BATCH))


def upsert(session: Session, model: type[Base], rows: Sequence[Mapping[str, Any]], *, replace: str) -> None:
    """Insert rows, or update the column `replace` where the primary key exists. The last duplicate wins."""
    if rows:
        statement = insert_into(session.get_bind().dialect.name, model)
        key = list(inspect(model).primary_key)
        session.execute(
            statement.on_conflict_do_update(index_elements=key, set_={replace: statement.excluded[replace]}),
            # PostgreSQL refuses a statement that touches one row twice.
            list({tuple(row[column.name] for column in key): row for row in rows}.values()),
        )
