"""One pipeline's entries, and their tests."""

from collections.abc import Sequence
from dataclasses import dataclass

from sqlalchemy import Select, select
from sqlalchemy.orm import Session

from bot.replies.stage_table import why_runs
from bot.store.models import Change, Pipeline, Shard, ShardEntry
from bot.store.pipeline_view import entry_views
from bot.views import EntryView
from bot.web.api.copying import from_attributes
from bot.web.common.paging import BIG_NUMBER_KEY, Page, PageRequest
from pipelines.planning.model import Action
from pipelines.worker.protocol.spec_and_report import Cause, EntryOutcome, TestOutcome, TestReport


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
    session: Session,
    paging: PageRequest,
    pipeline: int,
    *,
    stage: str | None = None,
    action: Action | None = None,
) -> Page[EntrySummary]:
    query = select(ShardEntry.id).join(Shard).where(Shard.pipeline_id == pipeline)
    if stage is not None:
        query = query.where(Shard.name == stage)
    if action is not None:
        query = query.where(ShardEntry.action == action)
    entries = entry_views(session, ShardEntry.id.in_(entry_ids(session, paging, query)), with_tests=False)
    repository = _repository(session, pipeline)
    return paging.page(entries, key=lambda entry: (entry.id,), item=lambda entry: _summary(entry, repository))


def entry_ids(session: Session, paging: PageRequest, query: Select[int]) -> Sequence[int]:
    """Return the ids on a page of entries, so that only those entries have to be joined to their results."""
    if key := paging.key(BIG_NUMBER_KEY):
        query = query.where(ShardEntry.id > key[0])
    # "+ 0" keeps PostgreSQL from using the primary key's index, which would scan all pipelines' entries.
    return session.scalars(query.order_by(ShardEntry.id + 0).limit(paging.rows)).all()


def entry_summary(session: Session, pipeline: int, entry: int) -> EntrySummary | None:
    found = entry_views(session, Shard.pipeline_id == pipeline, ShardEntry.id == entry, with_tests=False)
    return _summary(found[0], _repository(session, pipeline)) if found else None


def entry_tests(session: Session, paging: PageRequest, pipeline: int, entry: int) -> Page[EntryTest] | None:
    """List an entry's tests: the failed, then the flaky, then the rest in the order that they ran."""
    found = entry_views(session, Shard.pipeline_id == pipeline, ShardEntry.id == entry, with_tests=True)
    if not found:
        return None
    tests = sorted(found[0].tests, key=lambda test: (test.outcome != "failed", test.outcome != "flaky"))
    return paging.page_by_position(tests, item=_test)


def _repository(session: Session, pipeline: int) -> str:
    return session.scalar(select(Change.repository).join(Pipeline).where(Pipeline.id == pipeline)) or ""


def _test(test: TestReport) -> EntryTest:
    cause = (test.cause or "unknown") if test.outcome == "failed" else None
    return from_attributes(EntryTest, test, test=test.id, cause=cause)


def _summary(entry: EntryView, repository: str) -> EntrySummary:
    why = why_runs(entry.why) if entry.why else None
    return from_attributes(
        EntrySummary, entry, repository=repository, stage=entry.shard, why=why, reused_from=entry.source
    )
