"""Stores what comes from a forge. A webhook waits for this, so it is plain SQL on the driver's connection."""

import json
import sqlite3
from collections.abc import Sequence
from datetime import UTC, datetime
from typing import NamedTuple

from bot.forges.base import Event, PullRequestChanged
from bot.store.database import Database
from bot.store.models.messages import STORED_EVENT

_INTO_INBOX = "INSERT INTO inbox (key, change_id, event, received_at, due_at, attempts)"
_INTO_SIGHTINGS = 'INSERT INTO sightings (change_id, "commit", at, after_event)'

_SQLITE_EVENT = f"{_INTO_INBOX} VALUES (?, ?, ?, ?, ?, 0) ON CONFLICT (key) DO NOTHING"
_SQLITE_SIGHTING = f"{_INTO_SIGHTINGS} VALUES (?, ?, ?, ?)"
# One statement is one transaction and one round trip, however many rows there are.
_POSTGRES = f"""
WITH given AS (
    SELECT * FROM json_to_recordset(%s::json)
    AS (key text, change_id integer, event text, now timestamp, head text, head_at timestamp)
), stored AS (
    {_INTO_INBOX} SELECT key, change_id, event, now, now, 0 FROM given
    ON CONFLICT (key) DO NOTHING RETURNING key, id
), sighted AS (
    {_INTO_SIGHTINGS} SELECT change_id, head, head_at, id FROM given JOIN stored USING (key)
    WHERE head IS NOT NULL ORDER BY id
)
SELECT key FROM stored
"""


class _Row(NamedTuple):
    key: str
    change_id: int
    event: str
    now: str
    head: str | None
    head_at: str | None


def append_events(
    database: Database, events: Sequence[tuple[str, int, Event]], *, now: datetime, wait: bool = True
) -> list[bool]:
    """Store events, each with its key and its change's id, in one transaction. Say of each whether it is new.

    A new event that names a pull request's head is a sighting of it too. Without `wait`, this may raise
    `WouldWait` or `Unanswered`.
    """
    rows: dict[str, _Row] = {}
    received = _moment(now)
    for key, change, event in events:
        seen = (event.head, _moment(event.updated_at)) if isinstance(event, PullRequestChanged) else None
        rows.setdefault(key, _Row(key, change, STORED_EVENT.text(event), received, *seen or (None, None)))
    if database.engine.dialect.name == "sqlite":
        run = database.directly if wait else database.at_once
        stored = run(lambda connection: _on_sqlite(connection, list(rows.values())))
    else:
        stored = _on_postgres(database, list(rows.values()), wait=wait)
    new = dict.fromkeys(stored, True)
    return [new.pop(key, False) for key, _, _ in events]


def _on_sqlite(connection: sqlite3.Connection, rows: Sequence[_Row]) -> list[str]:
    new = []
    with connection:
        connection.execute("BEGIN IMMEDIATE")
        for row in rows:
            stored = connection.execute(_SQLITE_EVENT, (row.key, row.change_id, row.event, row.now, row.now))
            if stored.rowcount:
                new.append(row.key)
                if row.head is not None:
                    connection.execute(
                        _SQLITE_SIGHTING, (row.change_id, row.head, row.head_at, stored.lastrowid)
                    )
    return new


def _on_postgres(database: Database, rows: Sequence[_Row], *, wait: bool) -> list[str]:
    given = json.dumps([row._asdict() for row in rows])
    if not wait:
        return database.prompt.run(given)
    stored = database.directly(lambda connection: connection.execute(_POSTGRES, (given,)).fetchall())
    database.prompt.prepare(_POSTGRES % "$1")
    return [key for (key,) in stored]


def _moment(moment: datetime) -> str:
    """Spell a time as `Moment` stores it."""
    return moment.astimezone(UTC).replace(tzinfo=None).isoformat(" ", "microseconds")
