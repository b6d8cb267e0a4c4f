"""Stores the records of what results read. Equal records are stored once."""

import json
import zlib
from collections.abc import Collection, Sequence
from datetime import datetime

from sqlalchemy import select
from sqlalchemy.orm import Session

from bot.store.database import batches, upsert
from bot.store.models import StoredRecord
from pipelines.worker.protocol.input_records import InputRecord, record_id, to_text


def store_records(session: Session, records: Sequence[InputRecord], *, now: datetime) -> None:
    """The ids are worked out here, so that a job cannot put its own content under another's id."""
    rows = [
        {
            "id": record_id(record),
            "parent": record.parent,
            "content": zlib.compress(to_text(record).encode()),
            "used_at": now,
        }
        for record in records
    ]
    upsert(session, StoredRecord, rows, replace="used_at")


def fetch_records(session: Session, keys: Collection[str]) -> dict[str, InputRecord]:
    """Return these records and all their parents, by id."""
    found: dict[str, InputRecord] = {}
    for batch in batches(keys):
        chains = (
            select(StoredRecord.id, StoredRecord.parent).where(StoredRecord.id.in_(batch)).cte(recursive=True)
        )
        chains = chains.union(
            select(StoredRecord.id, StoredRecord.parent).join(chains, StoredRecord.id == chains.c.parent)
        )
        rows = session.execute(
            select(StoredRecord.id, StoredRecord.content).where(StoredRecord.id.in_(select(chains.c.id)))
        )
        found |= {key: _decode(content) for key, content in rows if key not in found}
    return found


def _decode(content: bytes) -> InputRecord:
    fields = json.loads(zlib.decompress(content))
    return InputRecord(
        **fields | {name: tuple(value) for name, value in fields.items() if type(value) is list}
    )
