"""One pipeline with its stages. It may have 10,000 entries, so they are counted in SQL and not loaded."""

from collections import Counter, defaultdict
from dataclasses import dataclass

from sqlalchemy import func, or_, select
from sqlalchemy.orm import Session

from bot.pipeline_notes import StopReason
from bot.replies.remarks import remark_lines
from bot.replies.stage_table import why_runs
from bot.store.models import Job, Override, Pipeline, Result, Shard, ShardEntry
from bot.store.pipeline_view import pipeline_view
from bot.views import PipelineView
from bot.web.api.copying import from_attributes
from bot.web.api.jobs import JobSummary, job_summary
from bot.web.api.overrides import OverrideSummary, overrides_where
from bot.web.api.pipelines import PipelineSummary, summarize
from bot.web.common.context import NotFound
from bot.web.common.paging import PageRequest
from bot.web.common.parameters import Id
from pipelines.planning.model import Action
from pipelines.planning.verdict import ShardState

_MAX_REASONS = 12
_MAX_ARTIFACTS = 20


@dataclass(frozen=True, kw_only=True)
class StageSummary:
    """One shard of a stage, with its entries counted by action, and the jobs that were submitted for it."""

    name: str
    platform: str
    gpus: int
    phase: int
    state: ShardState
    note: str
    entry_counts: dict[Action, int]
    jobs: list[JobSummary]


@dataclass(frozen=True, kw_only=True)
class Reuse:
    """The results taken from one earlier pipeline."""

    pipeline: int
    commit: str
    entries: int
    seconds: float
    voided: int


@dataclass(frozen=True, kw_only=True)
class Reason:
    """Why some entries could not be reused, in Markdown."""

    why: str
    entries: int


@dataclass(frozen=True, kw_only=True)
class Retried:
    """A test that passed only on a retry, and how often it had done so by then."""

    test: str
    flakes: int


@dataclass(frozen=True, kw_only=True)
class Artifact:
    job: str
    name: str


@dataclass(frozen=True, kw_only=True)
class PipelineDetail:
    """A pipeline, with its 12 commonest `reasons` and its first 20 `artifacts`. `remarks` are Markdown."""

    pipeline: PipelineSummary
    invocation_url: str | None
    merge_base: str | None
    partial_flags: list[str]
    stop_reason: StopReason | None
    remarks: list[str]
    flaky: list[Retried]
    stages: list[StageSummary]
    probes: list[JobSummary]
    reused: list[Reuse]
    reasons: list[Reason]
    artifacts: list[Artifact]
    overrides: list[OverrideSummary]


def pipeline_detail(session: Session, pipeline: Id) -> PipelineDetail:
    """A pipeline with its stages, their jobs, and what was reused."""
    row = session.get(Pipeline, pipeline)
    if row is None:
        raise NotFound
    view = pipeline_view(session, row, with_entries=False)
    notes = view.notes
    probes = select(Job).filter_by(pipeline_id=pipeline, purpose="probe").where(Job.submitted_at.is_not(None))
    return PipelineDetail(
        pipeline=summarize(session, [row])[0],
        invocation_url=row.invocation_url,
        merge_base=row.merge_base,
        partial_flags=list(notes.partial_flags),
        stop_reason=notes.stop_reason,
        remarks=remark_lines(view, with_flakes=False),
        flaky=[Retried(test=test, flakes=count) for test, count in notes.flakes.items()],
        stages=_stages(session, view),
        probes=[job_summary(job) for job in session.scalars(probes.order_by(Job.position))],
        reused=_reused(session, pipeline),
        reasons=_reasons(session, pipeline),
        artifacts=_artifacts(session, pipeline),
        overrides=overrides_where(session, PageRequest(), Override.pipeline_id == pipeline).items,
    )


def _stages(session: Session, view: PipelineView) -> list[StageSummary]:
    counts: dict[str, Counter[Action]] = defaultdict(Counter)
    shards_of_job: dict[str, set[str]] = defaultdict(set)
    for name, action, job_id, count in session.execute(
        select(Shard.name, ShardEntry.action, ShardEntry.job_id, func.count())
        .join(ShardEntry)
        .where(Shard.pipeline_id == view.number)
        .group_by(Shard.name, ShardEntry.action, ShardEntry.job_id)
    ):
        counts[name][action] += count
        if job_id is not None:
            shards_of_job[job_id].add(name)

    jobs: dict[str, list[JobSummary]] = defaultdict(list)
    started_or_adopted = or_(Job.pipeline_id == view.number, Job.id.in_(shards_of_job))
    query = select(Job).where(started_or_adopted, Job.purpose != "probe", Job.submitted_at.is_not(None))
    for job in session.scalars(query.order_by(Job.submitted_at, Job.id)):
        # No entry points at a job that was retried or ran on the merge base. It goes under its own shard.
        for name in shards_of_job.get(job.id) or [job.shard]:
            jobs[name].append(job_summary(job))

    return [
        from_attributes(StageSummary, shard, entry_counts=dict(counts[shard.name]), jobs=jobs[shard.name])
        for shard in sorted(view.shards, key=lambda shard: shard.phase)
    ]


def _reused(session: Session, number: int) -> list[Reuse]:
    commit, voided = func.min(Result.commit), func.count(Result.voided_at)
    query = (
        select(Result.pipeline_id, commit, func.count(), func.sum(Result.seconds), voided)
        .select_from(Shard)
        .join(ShardEntry)
        .join(Result, ShardEntry.result_id == Result.id)
        .where(Shard.pipeline_id == number, ShardEntry.action == "reused")
        .group_by(Result.pipeline_id)
        .order_by(Result.pipeline_id.desc())
    )
    return [
        Reuse(pipeline=row[0], commit=row[1], entries=row[2], seconds=row[3], voided=row[4])
        for row in session.execute(query)
    ]


def _reasons(session: Session, number: int) -> list[Reason]:
    query = (
        select(ShardEntry.why, func.count())
        .join(Shard)
        .where(Shard.pipeline_id == number, ShardEntry.action == "run", ShardEntry.why.is_not(None))
        .group_by(ShardEntry.why)
        .order_by(func.count().desc(), ShardEntry.why)
        .limit(_MAX_REASONS)
    )
    return [Reason(why=why_runs(why), entries=count) for why, count in session.execute(query) if why]


def _artifacts(session: Session, number: int) -> list[Artifact]:
    query = select(Job.id, Job.artifacts).where(Job.pipeline_id == number, Job.artifacts != ())
    rows = session.execute(query.order_by(Job.position).limit(_MAX_ARTIFACTS))
    return [Artifact(job=job, name=name) for job, names in rows for name in names][:_MAX_ARTIFACTS]
