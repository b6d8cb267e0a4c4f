"""Checks the database without creating or migrating it."""

import os
import sqlite3
import time
from pathlib import Path

from sqlalchemy import URL, Connection
from sqlalchemy.exc import ArgumentError, DBAPIError

from bot.cli.doctor.check_result import CheckResult, CheckResults, error, ok, unverified, warning
from bot.cli.doctor.machine import why_not_writable
from bot.settings import Settings
from bot.store.connection import cause_of, parse_url, shown_url, sqlite_file
from bot.store.database import SCHEMA_VERSION
from bot.store.read_only import connect_read_only, schema_version

# Less than the 20 s time-out of a whole check.
_INTEGRITY_SECONDS = 15
_RESTORE = "Restore a backup, or move it away to start afresh."
_URL_FIX = "Write STAGEBOT_DATABASE_URL as in docs/operate/deployment.md, with %40 for an @ in the password."


def check(settings: Settings) -> CheckResults:
    try:
        url = parse_url(settings.database)
    except ArgumentError as problem:
        yield error(str(problem), _URL_FIX)
        return
    yield _sqlite(url, path) if (path := sqlite_file(url)) else _postgres(url)


def _sqlite(url: URL, path: Path) -> CheckResult:
    if reason := why_not_writable(path.parent):
        return error(f"SQLite cannot keep {path}: {reason}", "Give the folder to this user.")
    if not path.exists():
        return _check_version(f"SQLite at {path}", None)
    if not os.access(path, os.R_OK | os.W_OK):
        return error(f"this user cannot write to {path}", "Give the file to this user.")
    try:
        with connect_read_only(url) as connection:
            version = schema_version(connection)
            deadline = time.monotonic() + _INTEGRITY_SECONDS
            connection.connection.set_progress_handler(lambda: time.monotonic() > deadline, 100)
            damage = connection.exec_driver_sql("PRAGMA integrity_check(1)").scalar()
    except DBAPIError as problem:
        if getattr(problem.orig, "sqlite_errorcode", None) == sqlite3.SQLITE_INTERRUPT:
            return unverified(
                f"{path} is too large to be checked for damage in {_INTEGRITY_SECONDS} seconds",
                "Run `PRAGMA integrity_check` on it with the sqlite3 program.",
            )
        return error(f"{path} cannot be read: {cause_of(problem)}", _RESTORE)
    if damage != "ok":
        return error(f"{path} is corrupt: {damage}", _RESTORE)
    return _check_version(f"SQLite at {path}", version)


def _postgres(url: URL) -> CheckResult:
    name = shown_url(url.set(drivername="postgresql"))
    try:
        with connect_read_only(url) as connection:
            return _postgres_state(connection, name)
    except ArgumentError as problem:
        return error(f"STAGEBOT_DATABASE_URL cannot be used: {problem}", "See docs/operate/deployment.md.")
    except DBAPIError as problem:
        return error(
            f"{name} cannot be opened: {cause_of(problem)}",
            "Check that the server is up and has the role and database. See docs/operate/deployment.md.",
        )


def _postgres_state(connection: Connection, name: str) -> CheckResult:
    encoding, read_only, may_create = connection.exec_driver_sql(
        "SELECT current_setting('server_encoding'), current_setting('transaction_read_only'),"
        " has_schema_privilege(current_schema(), 'CREATE')"
    ).one()
    if encoding != "UTF8":
        return error(
            f"{name} is not in UTF-8", "Recreate it with `createdb --encoding=UTF8 --template=template0`."
        )
    if read_only == "on":
        return error(f"{name} is read-only", "Name the primary server, and a role that may write.")
    version = schema_version(connection)
    if not may_create:
        report = warning if version == SCHEMA_VERSION else error
        return report(
            f"the role may not make tables in {name}, as the first start and an upgrade do",
            "Make it the database's owner: ALTER DATABASE ... OWNER TO ....",
        )
    return _check_version(name, version)


def _check_version(name: str, version: str | None) -> CheckResult:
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
