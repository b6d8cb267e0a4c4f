from datetime import UTC, datetime

import pytest

from bot.store.input_records import fetch_records, store_records
from pipelines.worker.protocol.input_records import InputRecord, record_id


def chain(name, length):
    records, parent = {}, ""
    for number in range(length):
        record = InputRecord(parent=parent, read=(f"{name}/{number}",))
        records[parent := record_id(record)] = record
    return records


@pytest.mark.parametrize("batch", [1, 2, 100])
def test_records_come_with_all_their_parents_however_the_keys_are_batched(replicas, monkeypatch, batch):
    database = replicas[0]
    short, long, other = (chain(name, length) for name, length in (("a", 2), ("b", 9), ("c", 3)))
    with database.write() as session:
        store_records(session, [*(short | long | other).values()], now=datetime.now(UTC))
    monkeypatch.setattr("bot.store.database._BATCH", batch)

    with database.read() as session:
        found = fetch_records(session, [[*short][1], [*long][3], [*long][8], "unknown"])

    assert found == short | long
