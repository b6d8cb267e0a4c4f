"""Removes old logs, artifacts, rows and commits. Pipelines and overrides stay for good."""

import logging
import uuid
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from datetime import datetime, timedelta
from typing import Any, TypeVar

from sqlalchemy import (
    ColumnElement,
    CompoundSelect,
    Select,
    Table,
    delete,
    exists,
    func,
    or_,
    select,
    true,
    union,
    update,
)
from sqlalchemy.orm import InstrumentedAttribute, Session, aliased

from bot.service.context import ServiceContext, StoreContext
from bot.store.leases import hold_lease
from bot.store.models import (
    Base,
    Change,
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
    TestRun,
    WaiverGrid,
)
from bot.store.models.pipelines import LIVE_STATES
from bot.store.waivers import forget_branch
from pipelines.executors.base import Executor
from pipelines.worker.workspace.folder import remove

log = logging.getLogger(__name__)

_EVERY = timedelta(hours=1)
# Rows to a transaction, so that the other writers get their turns.
_BATCH = 200
# GitHub can deliver a webhook again for this long, and only its stored event tells that it is no new one.
_REDELIVERY = timedelta(days=7)

Key = TypeVar("Key")


@dataclass(frozen=True)
class Pruned:
    outputs: int
    pipelines: int
    results: int


def sweep(context: ServiceContext) -> None:
    """Remove the workspaces whose time is up, and once an hour all else that is too old."""
    try:
        context.executor.sweep()
    finally:
        chore = "retention in terminals" if context.terminal else "retention"
        if hold_lease(context.database, uuid.uuid4().hex, name=chore, time=_EVERY, now=context.now()):
            log.info("%s", prune(context, context.executor))
            if not context.terminal:
                _forget_commits(context)


def prune(desk: StoreContext, executor: Executor) -> Pruned:
    """Apply the `keep_*` settings. A terminal leaves a service's changes to that service's settings."""
    settings, now = desk.settings, desk.now()
    # A checkout's name is its path.
    scope = select(Change.id).where(Change.repository.startswith("/") if desk.terminal else true())
    # Were a failure to go while an older pass can still be reused, the pass would count again.
    cutoff = now - timedelta(days=max(settings.keep_history_days, settings.reuse_days))
    outputs = _prune_outputs(desk, executor, scope)
    pipelines = _prune_pipelines(desk, scope, cutoff)

    old = (Result.change_id.in_(scope), Result.created_at < cutoff, *_unused(Result, TestRun, LatestResult))
    results = 0
    for session, batch in _batches(desk, Result.id, *old):
        session.execute(delete(TestRun).where(TestRun.result_id.in_(batch)))
        session.execute(delete(LatestResult).where(LatestResult.result_id.in_(batch)))
        session.execute(delete(Result).where(Result.id.in_(batch)))
        results += len(batch)
    _delete(desk, Job.id, Job.change_id.in_(scope), Job.ended_at < cutoff, *_unused(Job))
    _prune_waivers(desk, scope, cutoff)
    _prune_conversations(
        desk, scope, min(cutoff, now - max(_REDELIVERY, timedelta(minutes=settings.catch_up_minutes)))
    )
    return Pruned(outputs=outputs, pipelines=pipelines, results=results)


def _prune_outputs(desk: StoreContext, executor: Executor, scope: Select[int]) -> int:
    cutoff = desk.now() - timedelta(days=desk.settings.keep_output_days)
    running = select(Shard.id).join(Pipeline).where(Pipeline.state == "running")
    in_use: CompoundSelect[str | None] = union(
        select(ShardEntry.job_id).where(ShardEntry.shard_id.in_(running)),
        select(ShardEntry.base_job_id).where(ShardEntry.shard_id.in_(running)),
        select(Result.job_id)
        .join(ShardEntry, ShardEntry.result_id == Result.id)
        .where(ShardEntry.shard_id.in_(running)),
    )
    kept = select(Output.job_id, Output.size, Output.created_at).join(Job).where(Job.change_id.in_(scope))
    with desk.database.read() as session:
        outputs = session.execute(kept.order_by(Output.created_at)).all()
        needed = set(session.scalars(in_use))
        # A probe, or a job on the merge base, may use a build that no running pipeline names.
        others = select(Job.spec).where(Job.state.in_(("ready", "submitted")), Job.purpose != "verdict")
        needed.update(build for spec in session.scalars(others) for build in spec.needs)
    excess = sum(output.size for output in outputs) - desk.settings.keep_output_gb * 1e9
    removed = []
    for job, size, created_at in outputs:
        if job not in needed and (created_at < cutoff or excess > 0):
            remove(executor.output(job))
            removed.append(job)
            excess -= size
    for start in range(0, len(removed), _BATCH):
        with desk.database.write() as session:
            session.execute(delete(Output).where(Output.job_id.in_(removed[start : start + _BATCH])))
    return len(removed)


def _prune_pipelines(desk: StoreContext, scope: Select[int], cutoff: datetime) -> int:
    """Remove the shards of old pipelines on which no gate rests. What they passed then proves nothing."""
    gate = aliased(Pipeline)
    heads = select(func.max(gate.id)).join(Change, Change.id == gate.change_id)
    heads = heads.where(Change.open, Change.head == gate.commit, gate.decides).group_by(gate.change_id)
    voucher = aliased(Pipeline)
    old = (
        Pipeline.change_id.in_(scope),
        Pipeline.ended_at < cutoff,
        exists().where(Shard.pipeline_id == Pipeline.id),
        Pipeline.id.not_in(heads),
        Pipeline.id.not_in(
            select(voucher.source_id).where(voucher.id.in_(heads), voucher.source_id.is_not(None))
        ),
    )
    pruned = 0
    for session, batch in _batches(desk, Pipeline.id, *old, size=10):
        session.execute(
            delete(ShardEntry).where(
                ShardEntry.shard_id.in_(select(Shard.id).where(Shard.pipeline_id.in_(batch)))
            )
        )
        session.execute(delete(Shard).where(Shard.pipeline_id.in_(batch)))
        resting = or_(Pipeline.id.in_(batch), Pipeline.source_id.in_(batch))
        session.execute(update(Pipeline).where(resting, Pipeline.state == "success").values(hold="voided"))
        pruned += len(batch)
    return pruned


def _prune_waivers(desk: StoreContext, scope: Select[int], cutoff: datetime) -> None:
    """Forget the waivers of a branch that is no longer tested, as when it was deleted."""
    busy = select(Job.change_id).where(Job.state.in_(LIVE_STATES))
    change = WaiverGrid.change_id
    for session, batch in _batches(
        desk, change, change.in_(scope), change.not_in(busy), WaiverGrid.seen_at < cutoff, size=1
    ):
        for change_id in batch:
            forget_branch(session, change_id)


def _prune_conversations(desk: StoreContext, scope: Select[int], cutoff: datetime) -> None:
    idle = scope.where(Change.id.not_in(select(Pipeline.change_id).filter_by(state="running")))
    # SQLite would give the newest event's number to the next one, and replies are keyed by that number.
    not_newest = InboxEvent.id < select(func.max(aliased(InboxEvent).id)).scalar_subquery()
    _delete(desk, InboxEvent.id, InboxEvent.change_id.in_(idle), InboxEvent.handled_at < cutoff, not_newest)
    _delete(desk, Message.id, Message.change_id.in_(idle), Message.due_at.is_(None), Message.sent_at < cutoff)
    _delete(desk, SeenHead.id, SeenHead.change_id.in_(idle.where(~Change.open)), SeenHead.at < cutoff)


def _forget_commits(context: ServiceContext) -> None:
    for repository in context.settings.repositories:
        changes = select(Change.id).filter_by(repository=repository)
        wanted: CompoundSelect[str] = union(
            select(Change.head).filter_by(repository=repository, open=True),
            select(SeenHead.commit).where(SeenHead.change_id.in_(changes)),
            select(Job.commit).where(Job.change_id.in_(changes)),
            select(Pipeline.commit).join(Shard).where(Pipeline.change_id.in_(changes)),
        )
        with context.database.read() as session:
            keep = set(session.scalars(wanted))
        context.forge.forget_commits(repository, keep=keep)


def _unused(model: type[Base], *but: type[Base]) -> Iterator[ColumnElement[bool]]:
    """Give the conditions that no row of another table refers to the model's."""
    for table in Base.metadata.sorted_tables:
        for key in table.foreign_keys:
            if key.column.table is model.__table__ and all(table is not other.__table__ for other in but):
                yield ~exists().where(key.parent == key.column)


def _batches(
    desk: StoreContext, key: InstrumentedAttribute[Key], *conditions: ColumnElement[bool], size: int = _BATCH
) -> Iterator[tuple[Session, Sequence[Key]]]:
    """Search outside the writers' turn, then give each batch that still qualifies, with a transaction."""
    query = select(key).where(*conditions)
    with desk.database.read() as session:
        found = session.scalars(query.order_by(key)).all()
    for start in range(0, len(found), size):
        with desk.database.write() as session:
            yield session, session.scalars(query.where(key.in_(found[start : start + size]))).all()


def _delete(desk: StoreContext, key: InstrumentedAttribute[Any], *conditions: ColumnElement[bool]) -> None:
    table = key.expression.table
    assert isinstance(table, Table)
    for session, batch in _batches(desk, key, *conditions):
        session.execute(delete(table).where(key.in_(batch)))
