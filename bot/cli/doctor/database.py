"""The database, opened so that nothing is made or migrated."""

import os
import sqlite3
import time
from contextlib import closing
from pathlib import Path

from sqlalchemy import Connection, inspect, make_url
from sqlalchemy.exc import ArgumentError, DBAPIError

from bot.cli.doctor.findings import CheckResult, Findings, error, ok, unverified, warning
from bot.cli.doctor.machine import why_not_writable
from bot.settings import Settings
from bot.store.connection import cause_of, open_engine, shown_url
from bot.store.database import SCHEMA_VERSION

_VERSION = "SELECT version_num FROM alembic_version"
# Less than the silence after which a check is given up.
_INTEGRITY_SECONDS = 15
_RESTORE = "Restore a backup, or move it away to start afresh."
_URL_FIX = "Write STAGEBOT_DATABASE_URL as in docs/operate/deployment.md, with %40 for an @ in the password."


def check(settings: Settings) -> Findings:
    try:
        url = make_url(settings.database)
    except (ArgumentError, ValueError):
        url = None
    # After a bare @ the rest of the password is read as the host or the name, which errors would quote.
    if url is None or (url.host and "@" in f"{url.host}{url.database}"):
        yield error("STAGEBOT_DATABASE_URL is not a URL that can be read", _URL_FIX)
    elif url.get_backend_name() == "sqlite" and url.database not in (None, "", ":memory:"):
        yield _sqlite(Path(str(url.database)).absolute())
    else:
        yield from _postgres(settings.database)


def _sqlite(path: Path) -> CheckResult:
    if reason := why_not_writable(path.parent):
        return error(f"SQLite cannot keep {path}: {reason}", "Give the folder to this user.")
    if not path.exists():
        return _format(f"SQLite at {path}", None)
    if not os.access(path, os.R_OK | os.W_OK):
        return error(f"this user cannot write to {path}", "Give the file to this user.")
    # Even a reader would leave the write-ahead log's files behind. Without them, nobody has it open.
    mode = "mode=ro" if Path(f"{path}-wal").exists() else "immutable=1"
    try:
        with closing(sqlite3.connect(f"{path.as_uri()}?{mode}", uri=True)) as connection:
            made = connection.execute("SELECT 1 FROM sqlite_master WHERE name = 'alembic_version'").fetchone()
            row = connection.execute(_VERSION).fetchone() if made else None
            deadline = time.monotonic() + _INTEGRITY_SECONDS
            connection.set_progress_handler(lambda: time.monotonic() > deadline, 100)
            [damage] = connection.execute("PRAGMA integrity_check(1)").fetchone()
    except sqlite3.Error as problem:
        if problem.sqlite_errorcode == sqlite3.SQLITE_INTERRUPT:
            return unverified(
                f"{path} is too large to be checked for damage in {_INTEGRITY_SECONDS} seconds",
                "Run `PRAGMA integrity_check` on it with the sqlite3 program.",
            )
        return error(f"{path} cannot be read: {problem}", _RESTORE)
    if damage != "ok":
        return error(f"{path} is corrupt: {damage}", _RESTORE)
    return _format(f"SQLite at {path}", row and row[0])


def _postgres(url: str) -> Findings:
    try:
        engine = open_engine(url)
    except ArgumentError as problem:
        yield error(f"STAGEBOT_DATABASE_URL cannot be used: {problem}", "See docs/operate/deployment.md.")
        return
    name = shown_url(engine.url.set(drivername="postgresql"))
    try:
        with engine.connect() as connection:
            yield from _postgres_state(connection, name)
    except DBAPIError as problem:
        yield error(
            f"{name} cannot be opened: {cause_of(problem)}",
            "Check that the server is up and has the role and database. See docs/operate/deployment.md.",
        )
    finally:
        engine.dispose()


def _postgres_state(connection: Connection, name: str) -> Findings:
    encoding, read_only, may_create = connection.exec_driver_sql(
        "SELECT current_setting('server_encoding'), current_setting('transaction_read_only'),"
        " has_schema_privilege(current_schema(), 'CREATE')"
    ).one()
    if encoding != "UTF8":
        yield error(
            f"{name} is not in UTF-8", "Make it anew with `createdb --encoding=UTF8 --template=template0`."
        )
        return
    made = inspect(connection).has_table("alembic_version")
    version = connection.exec_driver_sql(_VERSION).scalar() if made else None
    if read_only == "on":
        yield error(f"{name} is read-only", "Name the primary server, and a role that may write.")
    elif not may_create:
        complain = warning if version == SCHEMA_VERSION else error
        yield complain(
            f"the role may not make tables in {name}, as the first start and an upgrade do",
            "Make it the database's owner: ALTER DATABASE ... OWNER TO ....",
        )
    else:
        yield _format(name, version)


def _format(name: str, version: str | None) -> CheckResult:
    if version is None:
        return ok(f"{name} has no tables yet; stagebot makes them when it first needs them")
    if version > SCHEMA_VERSION:
        return error(
            f"{name} has format {version}, and this release reads up to {SCHEMA_VERSION}",
            "Upgrade stagebot, or restore the backup from before the upgrade.",
        )
    if version < SCHEMA_VERSION:
        return warning(
            f"{name} has format {version}, which the next start migrates to {SCHEMA_VERSION}",
            "Stop all replicas and back it up first.",
        )
    return ok(f"{name} has this release's format, {version}")
