"""Reads the database without creating, migrating or changing anything."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from sqlalchemy import URL, Connection, create_engine, inspect

from bot.store.connection import open_engine, sqlite_file


@contextmanager
def connect_read_only(url: URL) -> Iterator[Connection]:
    if path := sqlite_file(url):
        # Even a read-only connection would leave -wal and -shm files behind; `immutable` prevents that.
        # It is safe when there is no -wal file, because then no process has the database open.
        query = {"mode": "ro", "uri": "true"} | ({} if Path(f"{path}-wal").exists() else {"immutable": "1"})
        engine = create_engine(url.set(database=path.as_uri(), query=query))
    else:
        engine = open_engine(url)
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
