"""Stores the records of what results read. Equal records are stored once."""

import json
import zlib
from collections.abc import Collection, Sequence
from datetime import datetime

from sqlalchemy import Select, select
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
    while parts := list(batches(keys)):
        new: dict[str, InputRecord] = {}
        for batch in parts:
            # Several batches would each walk the chains that they share, so they go up one link at a time.
            ids = batch if len(parts) > 1 else _with_parents(batch)
            query = select(StoredRecord.id, StoredRecord.content).where(StoredRecord.id.in_(ids))
            new |= {key: _decode(content) for key, content in session.execute(query) if key not in found}
        found |= new
        keys = {record.parent for record in new.values() if record.parent and record.parent not in found}
    return found


def _with_parents(keys: Sequence[str]) -> Select[str]:
    link = select(StoredRecord.id, StoredRecord.parent)
    chains = link.where(StoredRecord.id.in_(keys)).cte(recursive=True)
    chains = chains.union(link.join(chains, StoredRecord.id == chains.c.parent))
    return select(chains.c.id)


def _decode(content: bytes) -> InputRecord:
    fields = json.loads(zlib.decompress(content))
    return InputRecord(
        **fields | {name: tuple(value) for name, value in fields.items() if type(value) is list}
    )
