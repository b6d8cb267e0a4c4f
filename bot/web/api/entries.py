"""One pipeline's entries, and their tests."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from sqlalchemy import Row, Select, select
from sqlalchemy.orm import Session

from bot.replies.stages import why_runs
from bot.store.models import Change, Pipeline, Result, Shard, ShardEntry
from bot.web.api.paging import BIG_NUMBER_KEY, NUMBER_KEY, Page, Window
from pipelines.planning.plan import Action
from pipelines.triage.causes import with_blame
from pipelines.worker.protocol.model import Cause, EntryOutcome, TestOutcome, TestReport

_ENTRIES = (
    select(
        ShardEntry.id,
        ShardEntry.entry,
        ShardEntry.action,
        ShardEntry.why,
        ShardEntry.fingerprint,
        ShardEntry.job_id,
        Shard.name,
        Result.outcome,
        Result.message,
        Result.seconds,
        Result.pipeline_id,
        Result.void_reason,
        Change.repository,
    )
    .select_from(Shard)
    .join(Pipeline)
    .join(Change)
    .join(ShardEntry, ShardEntry.shard_id == Shard.id)
    .outerjoin(Result, ShardEntry.result_id == Result.id)
)


@dataclass(frozen=True, kw_only=True)
class EntrySummary:
    """An entry of a stage. `why` is Markdown, and `outcome` is null while it has no result."""

    id: int
    repository: str
    stage: str
    entry: str
    action: Action
    why: str | None
    reused_from: int | None
    fingerprint: str
    job: str | None
    outcome: EntryOutcome | None
    message: str
    seconds: float | None
    void_reason: str | None


@dataclass(frozen=True, kw_only=True)
class EntryTest:
    """A test's outcome in one result. `cause` is null unless it failed."""

    test: str
    outcome: TestOutcome
    cause: Cause | None
    attempts: int
    seconds: float
    message: str
    details: str


def list_entries(
    session: Session, window: Window, pipeline: int, *, stage: str | None = None, action: Action | None = None
) -> Page[EntrySummary]:
    query = select(ShardEntry.id).join(Shard).where(Shard.pipeline_id == pipeline)
    if stage is not None:
        query = query.where(Shard.name == stage)
    if action is not None:
        query = query.where(ShardEntry.action == action)
    rows = session.execute(
        _ENTRIES.where(ShardEntry.id.in_(entry_ids(session, window, query))).order_by(ShardEntry.id)
    ).all()
    return window.page(rows, key=lambda row: (row.id,), item=_summary)


def entry_ids(session: Session, window: Window, query: Select[int]) -> Sequence[int]:
    """Choose a page of entries by their ids alone, so that only those are joined to their results."""
    if key := window.key(BIG_NUMBER_KEY):
        query = query.where(ShardEntry.id > key[0])
    # Sorting by the bare column would tempt PostgreSQL to walk every pipeline's entries in order.
    return session.scalars(query.order_by(ShardEntry.id + 0).limit(window.rows)).all()


def entry_summary(session: Session, pipeline: int, entry: int) -> EntrySummary | None:
    row = session.execute(_ENTRIES.where(Shard.pipeline_id == pipeline, ShardEntry.id == entry)).one_or_none()
    return None if row is None else _summary(row)


def entry_tests(session: Session, window: Window, pipeline: int, entry: int) -> Page[EntryTest] | None:
    """List an entry's tests: the failed, then the flaky, then the rest in the order that they ran."""
    query = _ENTRIES.with_only_columns(Result.tests, ShardEntry.causes)
    row = session.execute(query.where(Shard.pipeline_id == pipeline, ShardEntry.id == entry)).one_or_none()
    if row is None:
        return None
    # A result never changes, so a position in it is a key.
    (start,) = window.key(NUMBER_KEY) or (0,)
    tests = sorted(row.tests or (), key=lambda test: (test.outcome != "failed", test.outcome != "flaky"))
    numbered = list(enumerate(tests[start : start + window.rows], start + 1))
    return window.page(numbered, key=lambda pair: pair[:1], item=lambda pair: _test(pair[1], row.causes))


def cause_of(test: TestReport, causes: dict[str, Cause] | None) -> Cause:
    """Prefer the diagnosis: the worker, which has not seen the merge base, says `unknown`."""
    return with_blame(test, causes).cause or "unknown"


def _test(test: TestReport, causes: dict[str, Cause] | None) -> EntryTest:
    return EntryTest(
        test=test.id,
        outcome=test.outcome,
        cause=cause_of(test, causes) if test.outcome == "failed" else None,
        attempts=test.attempts,
        seconds=test.seconds,
        message=test.message,
        details=test.details,
    )


def _summary(row: Row[*tuple[Any, ...]]) -> EntrySummary:
    return EntrySummary(
        id=row.id,
        repository=row.repository,
        stage=row.name,
        entry=row.entry,
        action=row.action,
        why=why_runs(row.why) if row.why else None,
        reused_from=row.pipeline_id if row.action == "reused" else None,
        fingerprint=row.fingerprint,
        job=row.job_id,
        outcome="waived" if row.action == "waived" else row.outcome,
        message=row.message or "",
        seconds=row.seconds,
        void_reason=row.void_reason,
    )
