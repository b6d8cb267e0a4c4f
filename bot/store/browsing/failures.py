"""What failed in a pipeline, grouped as in its reply."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any

from sqlalchemy import Row, select
from sqlalchemy.orm import Session

from bot.store.browsing.entries import cause_of
from bot.store.browsing.paging import BIG_NUMBER_KEY, Page, Window, after
from bot.store.models import Need, Result, Shard
from pipelines.triage.groups import group_failures
from pipelines.worker.protocol import Cause, TestReport

# A page ends with the entry that brings it to this many, since each failure has a traceback to read.
ENOUGH_FAILURES = 500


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
        select(Need.id)
        .join(Shard)
        .join(Result, Need.result_id == Result.id)
        .where(Shard.pipeline_id == pipeline, Result.outcome.in_(("failed", "error")))
    )
    if key := window.key(BIG_NUMBER_KEY):
        failed = failed.where(Need.id > key[0])
    # Sorting by the bare column would tempt PostgreSQL to walk every pipeline's entries in order.
    ids = session.scalars(failed.order_by(Need.id + 0).limit(window.rows)).all()
    query = (
        select(Need.id, Need.entry, Need.causes, Shard.name, Result.job_id, Result.message, Result.tests)
        .select_from(Need)
        .join(Shard)
        .join(Result, Need.result_id == Result.id)
        .where(Need.id.in_(ids[: window.limit]))
        .order_by(Need.id)
    )
    found: list[tuple[Failure, TestReport]] = []
    # Through the connection, a row is decoded only when it is reached.
    with session.connection().execute(query) as rows:
        for row in rows:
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


def _failures(row: Row[*tuple[Any, ...]]) -> Iterator[tuple[Failure, TestReport]]:
    tests = [test for test in row.tests if test.outcome == "failed"]
    for test in tests or [TestReport(id=row.entry, outcome="failed", message=row.message)]:
        failure = Failure(name=test.id, is_test=bool(tests), stage=row.name, entry=row.id, job=row.job_id)
        yield failure, replace(test, cause=cause_of(test, row.causes))
