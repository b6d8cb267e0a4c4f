"""Reads the database without creating, migrating or changing anything."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from sqlalchemy import URL, Connection, create_engine, inspect, make_url
from sqlalchemy.exc import ArgumentError

from bot.store.connection import open_engine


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


@contextmanager
def connect_read_only(url: URL) -> Iterator[Connection]:
    if path := sqlite_file(url):
        # Even a read-only connection would leave -wal and -shm files behind; `immutable` prevents that.
        # It is safe when there is no -wal file, because then no process has the database open.
        query = {"mode": "ro", "uri": "true"} | ({} if Path(f"{path}-wal").exists() else {"immutable": "1"})
        engine = create_engine(url.set(database=path.as_uri(), query=query))
    else:
        engine = open_engine(url.render_as_string(hide_password=False))
    try:
        with engine.connect() as connection:
            yield connection
    finally:
        engine.dispose()


def schema_version(connection: Connection) -> str | None:
    """Return the database's format, or None if it has no tables yet."""
    if not inspect(connection).has_table("alembic_version"):
        return None
    return connection.exec_driver_sql("SELECT version_num FROM alembic_version").scalar()
