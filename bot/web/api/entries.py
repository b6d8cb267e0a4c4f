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
from bot.web.common.context import NotFound
from bot.web.common.paging import BIG_NUMBER_KEY, Page
from bot.web.common.parameters import BigId, Id, OptionalText, Paging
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
    session: Session, paging: Paging, pipeline: Id, stage: OptionalText = None, action: Action | None = None
) -> Page[EntrySummary]:
    """The pipeline's entries, each with why it ran or where it was reused from."""
    query = select(ShardEntry.id).join(Shard).where(Shard.pipeline_id == pipeline)
    if stage is not None:
        query = query.where(Shard.name == stage)
    if action is not None:
        query = query.where(ShardEntry.action == action)
    entries = entry_views(session, ShardEntry.id.in_(entry_ids(session, paging, query)), with_tests=False)
    repository = _repository(session, pipeline)
    return paging.page(entries, key=lambda entry: (entry.id,), item=lambda entry: _summary(entry, repository))


def entry_ids(session: Session, paging: Paging, query: Select[int]) -> Sequence[int]:
    """Return the ids on a page of entries, so that only those entries have to be joined to their results."""
    if key := paging.key(BIG_NUMBER_KEY):
        query = query.where(ShardEntry.id > key[0])
    # "+ 0" keeps PostgreSQL from using the primary key's index, which would scan all pipelines' entries.
    return session.scalars(query.order_by(ShardEntry.id + 0).limit(paging.rows)).all()


def entry_summary(session: Session, pipeline: Id, entry: BigId) -> EntrySummary:
    """One entry."""
    return _summary(_entry(session, pipeline, entry, with_tests=False), _repository(session, pipeline))


def entry_tests(session: Session, paging: Paging, pipeline: Id, entry: BigId) -> Page[EntryTest]:
    """An entry's tests: the failed, then the flaky, then the rest in the order that they ran."""
    found = _entry(session, pipeline, entry, with_tests=True)
    tests = sorted(found.tests, key=lambda test: (test.outcome != "failed", test.outcome != "flaky"))
    return paging.page_by_position(tests, item=_test)


def _entry(session: Session, pipeline: int, entry: int, *, with_tests: bool) -> EntryView:
    found = entry_views(session, Shard.pipeline_id == pipeline, ShardEntry.id == entry, with_tests=with_tests)
    if not found:
        raise NotFound
    return found[0]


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
