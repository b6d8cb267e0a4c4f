"""What failed in a pipeline, grouped as in its reply."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from sqlalchemy import select
from sqlalchemy.orm import Session

from bot.store.models import Result, Shard, ShardEntry
from bot.store.pipeline_view import entry_views
from bot.views import EntryFailure, EntryView, failures_in
from bot.web.api.entries import entry_ids
from bot.web.common.paging import Page, encode_key
from bot.web.common.parameters import Id, Paging
from pipelines.triage.groups import group_failures
from pipelines.worker.protocol.spec_and_report import Cause

# Each failure has a traceback to load, so a page ends with the entry that brings it to 500 failures.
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


def failure_groups(session: Session, paging: Paging, pipeline: Id) -> Page[FailureGroup]:
    """Failures by cause and signature. `limit` counts failed entries, so a group may span pages."""
    failed = (
        select(ShardEntry.id)
        .join(Shard)
        .join(Result, ShardEntry.result_id == Result.id)
        .where(Shard.pipeline_id == pipeline, Result.outcome.in_(("failed", "error")))
        # This saves reading most results. A failure in a passed shard is tolerated, so it has causes.
        .where((Shard.state != "passed") | ShardEntry.causes.is_not(None))
    )
    ids = entry_ids(session, paging, failed)
    entries: list[EntryView] = []
    failure_count = 0
    for entry in _in_batches(session, ids[: paging.limit]):
        entries.append(entry)
        failure_count += len(failures_in([entry]))
        if failure_count >= ENOUGH_FAILURES:
            break
    groups = [
        FailureGroup(
            cause=group.cause,
            message=group.failures[0][1].message,
            details=group.failures[0][1].details,
            failures=[failure for failure, _ in group.failures],
        )
        for group in group_failures((_failure(found), found.report) for found in failures_in(entries))
    ]
    return Page(groups, encode_key(entries[-1].id) if entries and entries[-1].id != ids[-1] else None)


def _in_batches(session: Session, ids: Sequence[int]) -> Iterator[EntryView]:
    """Load a few entries at a time: their tracebacks are large, and the page may be full after the first."""
    for start in range(0, len(ids), _ENTRIES_AT_ONCE):
        batch = ids[start : start + _ENTRIES_AT_ONCE]
        yield from entry_views(session, ShardEntry.id.in_(batch), with_tests=True)


def _failure(found: EntryFailure) -> Failure:
    entry, report, is_test = found
    return Failure(name=report.id, is_test=is_test, stage=entry.shard, entry=entry.id, job=entry.job or "")
