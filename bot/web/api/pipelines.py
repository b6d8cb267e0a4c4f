"""Lists of pipelines, and the changes that they belong to."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import UTC, date, datetime, time

from sqlalchemy import func, select
from sqlalchemy.orm import Session, defer, selectinload

from bot.store.change_name import ChangeName, change_name
from bot.store.models import Pipeline, Shard
from bot.store.voiding import resting_on_voided_results
from bot.views import CommandName
from bot.web.common.context import NotFound
from bot.web.common.paging import NUMBER_KEY, Page, PageRequest
from pipelines.planning.verdict import Hold, PipelineState, ShardState


@dataclass(frozen=True, kw_only=True)
class PipelineSummary:
    """A pipeline. `decides` is true if it can set the gate. Its GPU time is counted when it ends.

    `hold` is what kept the gate pending although nothing failed. `voided` is true if it passed, but a result
    that it relied on has been voided since.
    """

    number: int
    change: ChangeName
    command: CommandName
    commit: str
    base_branch: str
    state: PipelineState
    decides: bool
    hold: Hold | None
    voided: bool
    summary: str
    requested_by: str
    created_at: datetime
    ended_at: datetime | None
    gpu_seconds_spent: float
    gpu_seconds_saved: float
    stage_counts: dict[ShardState, int]


def find_pipeline(session: Session, number: int) -> Pipeline:
    pipeline = session.get(Pipeline, number)
    if pipeline is None:
        raise NotFound
    return pipeline


def pipeline_summary(session: Session, number: int) -> PipelineSummary:
    return summarize(session, [find_pipeline(session, number)])[0]


def list_pipelines(
    session: Session,
    paging: PageRequest,
    *,
    change: int | None = None,
    state: PipelineState | None = None,
    day: date | None = None,
    only_runs: bool = False,
) -> Page[PipelineSummary]:
    query = select(Pipeline).options(selectinload(Pipeline.change), defer(Pipeline.notes))
    if change is not None:
        query = query.where(Pipeline.change_id == change)
    if state is not None:
        query = query.where(Pipeline.state == state)
    if day is not None:
        first, last = datetime.combine(day, time.min, UTC), datetime.combine(day, time.max, UTC)
        query = query.where(Pipeline.ended_at.between(first, last))
    if only_runs:
        query = query.where(Pipeline.command.not_in(("kill", "skip", "reuse-pipeline")))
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
    passed = [pipeline for pipeline in pipelines if pipeline.state == "success"]
    voided = resting_on_voided_results(session, passed)
    return [
        PipelineSummary(
            number=pipeline.id,
            change=change_name(pipeline.change),
            command=pipeline.command,
            commit=pipeline.commit,
            base_branch=pipeline.base_branch,
            state=pipeline.state,
            decides=pipeline.decides,
            hold=pipeline.hold,
            voided=pipeline.id in voided,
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
