"""Deletes old rows in small transactions. Pipelines and overrides are never deleted."""

from collections.abc import Iterator, Sequence
from datetime import datetime
from typing import Any, TypeVar

from sqlalchemy import ColumnElement, CompoundSelect, Select, delete, exists, func, select, union, update
from sqlalchemy.orm import InstrumentedAttribute, Session, aliased

from bot.store.database import Database
from bot.store.models import (
    Account,
    Change,
    Charge,
    InboxEvent,
    Job,
    LatestResult,
    Message,
    Output,
    Pipeline,
    Result,
    SeenHead,
    Shard,
    ShardEntry,
    StoredRecord,
    TestName,
    TestRun,
    WaiverGrid,
)
from bot.store.models.base import Base
from bot.store.models.pipelines import LIVE_STATES
from bot.store.test_names import has_runs
from bot.store.waivers import forget_branch

# Rows per transaction, so that other writers do not wait long.
_BATCH = 200

_Key = TypeVar("_Key")
# Selects the ids of the changes whose rows may be deleted.
PruneScope = Select[int]


def prune_scope(*, only_checkouts: bool) -> PruneScope:
    changes = select(Change.id)
    # A checkout's repository name is its path.
    return changes.where(Change.repository.startswith("/")) if only_checkouts else changes


def stored_outputs(session: Session, scope: PruneScope) -> Sequence[Output]:
    """Return the jobs' output folders, oldest first."""
    query = select(Output).join(Job).where(Job.change_id.in_(scope))
    return session.scalars(query.order_by(Output.created_at)).all()


def outputs_in_use(session: Session) -> set[str | None]:
    """Return the ids of the jobs whose output a running pipeline or an unfinished job needs."""
    running = ShardEntry.shard_id.in_(select(Shard.id).join(Pipeline).where(Pipeline.state == "running"))
    of_pipelines: CompoundSelect[str | None] = union(
        select(ShardEntry.job_id).where(running),
        select(ShardEntry.base_job_id).where(running),
        select(Result.job_id).join(ShardEntry, ShardEntry.result_id == Result.id).where(running),
    )
    # A probe, or a job on the merge base, may use a build that no running pipeline names.
    others = select(Job.spec).where(Job.state.in_(("ready", "submitted")), Job.purpose != "verdict")
    return {*session.scalars(of_pipelines), *(job for spec in session.scalars(others) for job in spec.needs)}


def commits_in_use(session: Session, repository: str) -> set[str]:
    changes = select(Change.id).filter_by(repository=repository)
    commits: CompoundSelect[str] = union(
        select(Change.head).filter_by(repository=repository, open=True),
        select(SeenHead.commit).where(SeenHead.change_id.in_(changes)),
        select(Job.commit).where(Job.change_id.in_(changes)),
        select(Pipeline.commit).join(Shard).where(Pipeline.change_id.in_(changes)),
    )
    return set(session.scalars(commits))


def delete_outputs(database: Database, job_ids: Sequence[str]) -> None:
    for start in range(0, len(job_ids), _BATCH):
        with database.write() as session:
            session.execute(delete(Output).where(Output.job_id.in_(job_ids[start : start + _BATCH])))


def prune_results(database: Database, scope: PruneScope, cutoff: datetime) -> int:
    """Delete the old results that no shard refers to, and return how many."""
    old = (Result.change_id.in_(scope), Result.created_at < cutoff, *_unused(Result, TestRun, LatestResult))
    pruned = 0
    for session, batch in _batches(database, Result.id, *old):
        session.execute(delete(TestRun).where(TestRun.result_id.in_(batch)))
        session.execute(delete(LatestResult).where(LatestResult.result_id.in_(batch)))
        session.execute(delete(Result).where(Result.id.in_(batch)))
        pruned += len(batch)
    if pruned:
        # A name is quick to check, so this can be one transaction.
        with database.write() as session:
            session.execute(delete(TestName).where(~has_runs()))
    return pruned


def prune_records(database: Database, cutoff: datetime) -> None:
    """Delete the records that only results too old for reuse refer to."""
    _delete(database, StoredRecord.id, StoredRecord.used_at < cutoff)


def prune_jobs(database: Database, scope: PruneScope, cutoff: datetime) -> None:
    _delete(database, Job.id, Job.change_id.in_(scope), Job.ended_at < cutoff, *_unused(Job, Charge))
    # A job's charges go with it.
    _delete(database, Account.id, *_unused(Account))


def prune_shards(database: Database, scope: PruneScope, cutoff: datetime) -> int:
    """Delete the shards of old pipelines that no open gate relies on, and return the number of pipelines.

    A pass without its shards proves nothing, so it is marked as voided.
    """
    deciding, reusing = aliased(Pipeline), aliased(Pipeline)
    on_open_heads = select(func.max(deciding.id)).join(Change, Change.id == deciding.change_id)
    on_open_heads = on_open_heads.where(Change.open, Change.head == deciding.commit, deciding.decides)
    behind_gates = on_open_heads.group_by(deciding.change_id)
    reused = select(reusing.source_id).where(reusing.id.in_(behind_gates), reusing.source_id.is_not(None))
    old = (
        Pipeline.change_id.in_(scope),
        Pipeline.ended_at < cutoff,
        exists().where(Shard.pipeline_id == Pipeline.id),
        Pipeline.id.not_in(behind_gates),
        Pipeline.id.not_in(reused),
    )
    pruned = 0
    for session, batch in _batches(database, Pipeline.id, *old, size=10):
        shards = select(Shard.id).where(Shard.pipeline_id.in_(batch))
        session.execute(delete(ShardEntry).where(ShardEntry.shard_id.in_(shards)))
        session.execute(delete(Shard).where(Shard.pipeline_id.in_(batch)))
        relying = Pipeline.id.in_(batch) | Pipeline.source_id.in_(batch)
        session.execute(update(Pipeline).where(relying, Pipeline.state == "success").values(hold="voided"))
        pruned += len(batch)
    return pruned


def prune_waivers(database: Database, scope: PruneScope, cutoff: datetime) -> None:
    """Delete the waiver history of branches that are no longer tested, such as deleted ones."""
    busy = select(Job.change_id).where(Job.state.in_(LIVE_STATES))
    old = (WaiverGrid.change_id.in_(scope), WaiverGrid.change_id.not_in(busy), WaiverGrid.seen_at < cutoff)
    for session, batch in _batches(database, WaiverGrid.change_id, *old, size=1):
        for change_id in batch:
            forget_branch(session, change_id)


def prune_events_and_messages(database: Database, scope: PruneScope, cutoff: datetime) -> None:
    idle = scope.where(Change.id.not_in(select(Pipeline.change_id).filter_by(state="running")))
    # SQLite would reuse the newest event's id, and the keys of replies contain that id.
    not_newest = InboxEvent.id < select(func.max(aliased(InboxEvent).id)).scalar_subquery()
    old_event = (InboxEvent.handled_at < cutoff) & not_newest
    old_message = Message.due_at.is_(None) & (Message.sent_at < cutoff)
    _delete(database, InboxEvent.id, InboxEvent.change_id.in_(idle), old_event)
    _delete(database, Message.id, Message.change_id.in_(idle), old_message)
    # A checkout's messages are never sent, but an older release may have left some due.
    checkouts = prune_scope(only_checkouts=True)
    _delete(database, Message.id, Message.change_id.in_(checkouts), Message.due_at.is_not(None))
    _delete(database, SeenHead.id, SeenHead.change_id.in_(idle.where(~Change.open)), SeenHead.at < cutoff)


def _unused(model: type[Base], *ignored: type[Base]) -> Iterator[ColumnElement[bool]]:
    """Yield the conditions under which no other table, except the `ignored` ones, refers to a row."""
    for table in Base.metadata.sorted_tables:
        for key in table.foreign_keys:
            if key.column.table is model.__table__ and all(table is not other.__table__ for other in ignored):
                yield ~exists().where(key.parent == key.column)


def _batches(
    database: Database, key: InstrumentedAttribute[_Key], *conditions: ColumnElement[bool], size: int = _BATCH
) -> Iterator[tuple[Session, Sequence[_Key]]]:
    """Find rows without the write lock. Then yield a transaction with each batch that still matches."""
    query = select(key).where(*conditions)
    with database.read() as session:
        found = session.scalars(query.order_by(key)).all()
    for start in range(0, len(found), size):
        with database.write() as session:
            yield session, session.scalars(query.where(key.in_(found[start : start + size]))).all()


def _delete(database: Database, key: InstrumentedAttribute[Any], *conditions: ColumnElement[bool]) -> None:
    for session, batch in _batches(database, key, *conditions):
        session.execute(delete(key.class_).where(key.in_(batch)))
