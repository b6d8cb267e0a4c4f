"""Configures SQLite and PostgreSQL to behave alike: one writer at a time, and a snapshot for each reader."""

import sqlite3
import time
from pathlib import Path
from weakref import WeakSet

from sqlalchemy import URL, Connection, Engine, create_engine, event, make_url
from sqlalchemy.exc import ArgumentError, DBAPIError, InterfaceError, OperationalError
from sqlalchemy.pool import ConnectionPoolEntry

from bot.store.errors import StoreUnavailable

_BUSY_SECONDS = 60
# The number is arbitrary. Advisory locks are per database.
_WRITERS_LOCK = 0x73746167
# A replica that froze in a transaction, or lost its network, must not keep the writers' lock.
_IDLE_TRANSACTION_SECONDS = 30
_POSTGRES_DEFAULTS = {
    "connect_timeout": 5,
    "keepalives_idle": 10,
    "keepalives_interval": 5,
    "keepalives_count": 3,
    "tcp_user_timeout": 30_000,
    "application_name": "stagebot",
    # Without this, the driver returns bytes from a database whose encoding is SQL_ASCII.
    "client_encoding": "utf8",
}
# SQLSTATE prefixes for a lost connection, and for a server that is exhausted, stopping or read-only.
_POSTGRES_OUTAGES = ("08", "53", "57", "58", "25P03", "25006", "40")
_SQLITE_OUTAGES = tuple(
    f"SQLITE_{name}"
    for name in ("BUSY", "LOCKED", "FULL", "IOERR", "CANTOPEN", "READONLY", "CORRUPT", "NOTADB")
)


def parse_url(text: str) -> URL:
    """Raise `ArgumentError` for a malformed URL. The message quotes none of it, as it may hold a password."""
    try:
        url = make_url(text)
    except (ArgumentError, ValueError):
        url = None
    # After an unescaped @, the rest of the password is read as the host or the name, which errors quote.
    if url is None or (url.host and "@" in f"{url.host}{url.database}"):
        raise ArgumentError("STAGEBOT_DATABASE_URL is not a URL that can be read")
    return url


def sqlite_file(url: URL) -> Path | None:
    is_file = url.get_backend_name() == "sqlite" and url.database not in (None, "", ":memory:")
    return Path(str(url.database)).absolute() if is_file else None


def open_engine(address: str | URL) -> Engine:
    """Create an engine without connecting. Raise `ArgumentError` for a URL that cannot work.

    With the execution option `writes`, its transactions begin by taking the database's one write lock.
    """
    url = make_url(address)
    if url.get_backend_name() in ("postgresql", "postgres"):
        return _postgres(url)
    if path := sqlite_file(url):
        return _sqlite(url, path)
    raise ArgumentError(
        "it must be like sqlite:////var/lib/stagebot/stagebot.db or postgresql://USER:PASSWORD@HOST/NAME"
    )


def shown_url(url: URL) -> str:
    # The query can hold a password too.
    return url.set(query={}).render_as_string(hide_password=True)


def cause_of(error: DBAPIError) -> str:
    return " ".join(str(error.orig).split())


def is_outage(error: DBAPIError) -> bool:
    """Return whether the database is at fault, and not the statement."""
    if isinstance(error.orig, sqlite3.Error):
        return getattr(error.orig, "sqlite_errorname", "").startswith(_SQLITE_OUTAGES)
    state = getattr(error.orig, "sqlstate", None)
    if state is None:
        return isinstance(error, OperationalError | InterfaceError)
    return error.connection_invalidated or state.startswith(_POSTGRES_OUTAGES)


def _writes(connection: Connection) -> bool:
    return bool(connection.get_execution_options().get("writes"))


def _postgres(url: URL) -> Engine:
    try:
        engine = create_engine(
            url.set(drivername="postgresql+psycopg"),
            connect_args={name: value for name, value in _POSTGRES_DEFAULTS.items() if name not in url.query},
            # A writer must see what the one before it committed while it waited for the lock.
            isolation_level="READ COMMITTED",
            pool_pre_ping=True,
            pool_size=10,
            max_overflow=30,
            hide_parameters=True,
        )
    except ImportError:
        raise ArgumentError("PostgreSQL needs its driver: install the postgres extra") from None

    @event.listens_for(engine, "begin")
    def begin(connection: Connection) -> None:
        if _writes(connection):
            limit = f"set_config('idle_in_transaction_session_timeout', '{_IDLE_TRANSACTION_SECONDS}s', true)"
            connection.exec_driver_sql(f"SELECT {limit}, pg_advisory_xact_lock({_WRITERS_LOCK})")

    return engine


def _inode(path: Path) -> int | None:
    try:
        return path.stat().st_ino
    except OSError:
        return None


def _sqlite(url: URL, path: Path) -> Engine:
    path.parent.mkdir(parents=True, exist_ok=True)
    engine = create_engine(
        url, connect_args={"timeout": _BUSY_SECONDS}, pool_size=20, max_overflow=-1, hide_parameters=True
    )
    opened_inode: int | None = None

    @event.listens_for(engine, "do_connect")
    def check_file(*_: object) -> None:
        # SQLite would keep writing to a deleted or replaced file, or silently create it again.
        if opened_inode is not None and opened_inode != _inode(path):
            raise StoreUnavailable(
                f"the database {path} is gone or was replaced. Put it back, or start stagebot again."
            )

    @event.listens_for(engine, "connect")
    def configure(connection: sqlite3.Connection, _record: object) -> None:
        nonlocal opened_inode
        opened_inode = opened_inode or _inode(path)
        # The driver would otherwise begin transactions late, at the first write.
        connection.isolation_level = None
        connection.execute("PRAGMA foreign_keys = ON")
        _use_write_ahead_log(connection)
        # Some builds default to less, and could forget an acknowledged webhook in a power cut.
        connection.execute("PRAGMA synchronous = FULL")

    @event.listens_for(engine, "begin")
    def begin(connection: Connection) -> None:
        check_file()
        # A writer takes the lock up front: upgrading later fails at once if another process has written.
        connection.exec_driver_sql("BEGIN IMMEDIATE" if _writes(connection) else "BEGIN")

    # A cursor that is not read to its end keeps its snapshot after the transaction. The connection's next
    # user would then read old rows and be unable to write, so cursors are closed when it returns to the pool.
    @event.listens_for(engine, "after_cursor_execute")
    def note_cursor(connection: Connection, cursor: sqlite3.Cursor, *_: object) -> None:
        connection.info.setdefault("cursors", WeakSet()).add(cursor)

    @event.listens_for(engine, "checkin")
    def close_cursors(connection: sqlite3.Connection | None, record: ConnectionPoolEntry) -> None:
        cursors = record.info.pop("cursors", ())
        for cursor in cursors if connection is not None else ():
            cursor.close()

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
