"""What failed in a pipeline, grouped as in its reply."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

from sqlalchemy import Row, select
from sqlalchemy.orm import Session

from bot.store.models import Result, Shard, ShardEntry
from bot.web.api.entries import cause_of, entry_ids
from bot.web.api.paging import Page, Window, after
from pipelines.triage.groups import group_failures
from pipelines.worker.protocol.model import Cause, TestReport

# A page ends with the entry that brings it to this many, since each failure has a traceback to read.
ENOUGH_FAILURES = 500
_ENTRIES_AT_ONCE = 20


@dataclass(frozen=True, kw_only=True)
class Failure:
    """Where a failure happened. `name` is a test's id, or an entry's text if no test explains it."""

    name: str
    is_test: bool
    stage: str
    entry: int
    job: str


@dataclass(frozen=True, kw_only=True)
class FailureGroup:
    """Failures with one cause and one signature; the message and the details are the first one's."""

    cause: Cause
    message: str
    details: str
    failures: list[Failure]


def failure_groups(session: Session, window: Window, pipeline: int) -> Page[FailureGroup]:
    """Group the failures of one page of failed entries."""
    failed = (
        select(ShardEntry.id)
        .join(Shard)
        .join(Result, ShardEntry.result_id == Result.id)
        .where(Shard.pipeline_id == pipeline, Result.outcome.in_(("failed", "error")))
        # In a stage that passed, a failure is a tolerated one, and has its causes. Most results go unread.
        .where((Shard.state != "passed") | ShardEntry.causes.is_not(None))
    )
    ids = entry_ids(session, window, failed)
    found: list[tuple[Failure, TestReport]] = []
    for row in _rows(session, ids[: window.limit]):
        found += _failures(row)
        if len(found) >= ENOUGH_FAILURES:
            break
    groups = [
        FailureGroup(
            cause=group.cause,
            message=group.failures[0][1].message,
            details=group.failures[0][1].details,
            failures=[failure for failure, _ in group.failures],
        )
        for group in group_failures(found)
    ]
    last = found[-1][0].entry if found else None
    return Page(groups, after(last) if found and last != ids[-1] else None)


def _rows(session: Session, ids: Sequence[int]) -> Iterator[Row[*tuple[Any, ...]]]:
    """Fetch a few at a time: with their tracebacks they are large, and the page may soon be full."""
    query = (
        select(
            ShardEntry.id,
            ShardEntry.entry,
            ShardEntry.causes,
            Shard.name,
            Result.job_id,
            Result.message,
            Result.tests,
        )
        .select_from(ShardEntry)
        .join(Shard)
        .join(Result, ShardEntry.result_id == Result.id)
        .order_by(ShardEntry.id)
    )
    for start in range(0, len(ids), _ENTRIES_AT_ONCE):
        yield from session.execute(query.where(ShardEntry.id.in_(ids[start : start + _ENTRIES_AT_ONCE])))


def _failures(row: Row[*tuple[Any, ...]]) -> Iterator[tuple[Failure, TestReport]]:
    tests = [test for test in row.tests if test.outcome == "failed"]
    for test in tests or [TestReport(id=row.entry, outcome="failed", message=row.message)]:
        failure = Failure(name=test.id, is_test=bool(tests), stage=row.name, entry=row.id, job=row.job_id)
        yield failure, replace(test, cause=cause_of(test, row.causes))
