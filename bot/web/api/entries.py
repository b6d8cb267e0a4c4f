"""One pipeline's entries, and their tests."""

from collections.abc import Sequence
from dataclasses import dataclass

from sqlalchemy import ColumnElement, Select, select
from sqlalchemy.orm import Session, raiseload

from bot.replies.stage_table import why_runs
from bot.store.models import Result, Shard, ShardEntry
from bot.web.api.entry_groups import ITS_RESULT
from bot.web.api.pipelines import find_pipeline
from bot.web.common.context import NotFound
from bot.web.common.paging import BIG_NUMBER_KEY, Page, PageRequest
from pipelines.planning.model import Action
from pipelines.triage.blame_rules import with_blame
from pipelines.worker.protocol.spec_and_report import Cause, EntryOutcome, TestOutcome, TestReport


@dataclass(frozen=True, kw_only=True)
class EntrySummary:
    """An entry of a stage. `why` is Markdown, and `outcome` is null while it has no result.

    `job` is the job that this pipeline gave it to. `result_job` produced its result, even if that is reused.
    """

    id: int
    repository: str
    stage: str
    entry: str
    action: Action
    why: str | None
    reused_from: int | None
    fingerprint: str
    job: str | None
    result_job: str | None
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
    # Where a failure was raised: a file from the repository's root, or "", and its line.
    path: str
    line: int


def list_entries(
    session: Session,
    paging: PageRequest,
    pipeline: int,
    *,
    stage: str | None = None,
    action: Action | None = None,
    voided: bool = False,
) -> Page[EntrySummary]:
    query = select(ShardEntry.id).join(Shard).where(Shard.pipeline_id == pipeline)
    if stage is not None:
        query = query.where(Shard.name == stage)
    if action is not None:
        query = query.where(ShardEntry.action == action)
    if voided:
        query = query.join(Result, ITS_RESULT).where(Result.voided_at.is_not(None))
    entries = _summaries(session, pipeline, ShardEntry.id.in_(entry_ids(session, paging, query)))
    return paging.page(entries, key=lambda entry: (entry.id,), item=lambda entry: entry)


def entry_ids(session: Session, paging: PageRequest, query: Select[int]) -> Sequence[int]:
    """Return the ids on a page of entries, so that only those entries have to be joined to their results."""
    if key := paging.key(BIG_NUMBER_KEY):
        query = query.where(ShardEntry.id > key[0])
    # "+ 0" keeps PostgreSQL from using the primary key's index, which would scan all pipelines' entries.
    return session.scalars(query.order_by(ShardEntry.id + 0).limit(paging.rows)).all()


def entry_summary(session: Session, pipeline: int, entry: int) -> EntrySummary:
    found = _summaries(session, pipeline, ShardEntry.id == entry, Shard.pipeline_id == pipeline)
    if not found:
        raise NotFound
    return found[0]


def entry_tests(session: Session, paging: PageRequest, pipeline: int, entry: int) -> Page[EntryTest]:
    query = select(ShardEntry.causes, Result.tests).join_from(Shard, ShardEntry).outerjoin(Result, ITS_RESULT)
    row = session.execute(query.where(ShardEntry.id == entry, Shard.pipeline_id == pipeline)).one_or_none()
    if row is None:
        raise NotFound
    tests = sorted(row.tests or (), key=lambda test: (test.outcome != "failed", test.outcome != "flaky"))
    return paging.page_by_position(tests, item=lambda test: entry_test(with_blame(test, row.causes)))


def entry_test(test: TestReport) -> EntryTest:
    return EntryTest(
        test=test.id,
        outcome=test.outcome,
        cause=(test.cause or "unknown") if test.outcome == "failed" else None,
        attempts=test.attempts,
        seconds=test.seconds,
        message=test.message,
        details=test.details,
        path=test.path,
        line=test.line,
    )


def _summaries(session: Session, pipeline: int, *which: ColumnElement[bool]) -> list[EntrySummary]:
    repository = find_pipeline(session, pipeline).change.repository
    query = select(ShardEntry, Shard.name, Result).join_from(Shard, ShardEntry).outerjoin(Result, ITS_RESULT)
    rows = session.execute(query.where(*which).options(raiseload("*")))
    summaries = (_summary(repository, *row) for row in rows)
    # With ORDER BY, PostgreSQL may walk the entries of all pipelines in the order of their ids.
    return sorted(summaries, key=lambda summary: summary.id)


def _summary(repository: str, entry: ShardEntry, stage: str, result: Result | None) -> EntrySummary:
    outcome = result.outcome if result else None
    return EntrySummary(
        id=entry.id,
        repository=repository,
        stage=stage,
        entry=entry.entry,
        action=entry.action,
        why=why_runs(entry.why) if entry.why else None,
        reused_from=result.pipeline_id if result and entry.action == "reused" else None,
        fingerprint=entry.fingerprint,
        job=entry.job_id,
        result_job=result.job_id if result else None,
        outcome="waived" if entry.action == "waived" else outcome,
        message=result.message if result else "",
        seconds=result.seconds if result else None,
        void_reason=result.void_reason if result else None,
    )
