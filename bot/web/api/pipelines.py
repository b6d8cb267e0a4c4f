"""Lists of pipelines, and the changes that they belong to."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime

from sqlalchemy import func, select
from sqlalchemy.orm import Session, defer, selectinload

from bot.store.change_name import ChangeName, change_name
from bot.store.models import Pipeline, Shard
from bot.views import CommandName
from bot.web.api.copying import from_attributes
from bot.web.common.paging import NUMBER_KEY, Page
from bot.web.common.parameters import OptionalId, Paging
from pipelines.planning.verdict import PipelineState, ShardState


@dataclass(frozen=True, kw_only=True)
class PipelineSummary:
    """A pipeline. `decides` is true if it can set the gate. Its GPU time is counted when it ends."""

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


def list_pipelines(
    session: Session, paging: Paging, change: OptionalId = None, state: PipelineState | None = None
) -> Page[PipelineSummary]:
    """Pipelines, newest first."""
    query = select(Pipeline).options(selectinload(Pipeline.change), defer(Pipeline.notes))
    if change is not None:
        query = query.where(Pipeline.change_id == change)
    if state is not None:
        query = query.where(Pipeline.state == state)
    if key := paging.key(NUMBER_KEY):
        query = query.where(Pipeline.id < key[0])
    rows = summarize(session, session.scalars(query.order_by(Pipeline.id.desc()).limit(paging.rows)).all())
    return paging.page(rows, key=lambda row: (row.number,), item=lambda row: row)


def summarize(session: Session, pipelines: Sequence[Pipeline]) -> list[PipelineSummary]:
    counts: dict[int, dict[ShardState, int]] = defaultdict(dict)
    for number, state, count in session.execute(
        select(Shard.pipeline_id, Shard.state, func.count())
        .where(Shard.pipeline_id.in_([pipeline.id for pipeline in pipelines]))
        .group_by(Shard.pipeline_id, Shard.state)
    ):
        counts[number][state] = count
    return [
        from_attributes(
            PipelineSummary,
            pipeline,
            number=pipeline.id,
            change=change_name(pipeline.change),
            stage_counts=counts[pipeline.id],
        )
        for pipeline in pipelines
    ]
