"""Lists of pipelines, and the changes that they belong to."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime

from sqlalchemy import func, select
from sqlalchemy.orm import Session, defer, selectinload

from bot.store.models import Change, ChangeKind, Pipeline, Shard
from bot.views import CommandName
from bot.web.api.paging import NUMBER_KEY, Page, Window
from pipelines.planning.verdict import PipelineState, ShardState


@dataclass(frozen=True, kw_only=True)
class ChangeName:
    """A pull request or a branch. A local run's repository is a path, and its name is a branch."""

    id: int
    repository: str
    kind: ChangeKind
    name: str


@dataclass(frozen=True, kw_only=True)
class PipelineSummary:
    """A pipeline. Only one that `decides` can set the gate; its GPU time is counted when it ends."""

    number: int
    change: ChangeName
    command: CommandName
    commit: str
    base_branch: str
    state: PipelineState
    decides: bool
    summary: str
    requested_by: str
    created_at: datetime
    ended_at: datetime | None
    gpu_seconds_spent: float
    gpu_seconds_saved: float
    stage_counts: dict[ShardState, int]


def change_name(change: Change) -> ChangeName:
    return ChangeName(id=change.id, repository=change.repository, kind=change.kind, name=change.name)


def list_pipelines(
    session: Session, window: Window, *, change: int | None = None, state: PipelineState | None = None
) -> Page[PipelineSummary]:
    """List pipelines, newest first."""
    query = select(Pipeline).options(selectinload(Pipeline.change), defer(Pipeline.notes))
    if change is not None:
        query = query.where(Pipeline.change_id == change)
    if state is not None:
        query = query.where(Pipeline.state == state)
    if key := window.key(NUMBER_KEY):
        query = query.where(Pipeline.id < key[0])
    rows = summarize(session, session.scalars(query.order_by(Pipeline.id.desc()).limit(window.rows)).all())
    return window.page(rows, key=lambda row: (row.number,), item=lambda row: row)


def summarize(session: Session, pipelines: Sequence[Pipeline]) -> list[PipelineSummary]:
    counts: dict[int, dict[ShardState, int]] = defaultdict(dict)
    for number, state, count in session.execute(
        select(Shard.pipeline_id, Shard.state, func.count())
        .where(Shard.pipeline_id.in_([pipeline.id for pipeline in pipelines]))
        .group_by(Shard.pipeline_id, Shard.state)
    ):
        counts[number][state] = count
    return [
        PipelineSummary(
            number=pipeline.id,
            change=change_name(pipeline.change),
            command=pipeline.command,
            commit=pipeline.commit,
            base_branch=pipeline.base_branch,
            state=pipeline.state,
            decides=pipeline.decides,
            summary=pipeline.summary,
            requested_by=pipeline.requested_by,
            created_at=pipeline.created_at,
            ended_at=pipeline.ended_at,
            gpu_seconds_spent=pipeline.gpu_seconds_spent,
            gpu_seconds_saved=pipeline.gpu_seconds_saved,
            stage_counts=counts[pipeline.id],
        )
        for pipeline in pipelines
    ]
