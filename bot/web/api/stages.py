"""One pipeline's stages. The database counts the entries: a pipeline may have ten thousand."""

from collections import Counter, defaultdict
from dataclasses import dataclass, replace

from sqlalchemy import func, or_, select
from sqlalchemy.orm import Session

from bot.replies.notes import remarks
from bot.replies.stages import why_runs
from bot.store.models import Job, Pipeline, Result, Shard, ShardEntry
from bot.views import PipelineView, StopReason
from bot.web.api.jobs import JobSummary, job_summary
from bot.web.api.overrides import OverrideSummary, list_overrides
from bot.web.api.paging import Window
from bot.web.api.pipelines import PipelineSummary, summarize
from pipelines.planning.plan import Action
from pipelines.planning.verdict import ShardState

_MOST_REASONS = 12
_MOST_ARTIFACTS = 20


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
    """A pipeline. `reasons` are the commonest, `artifacts` the first, and `remarks` are Markdown."""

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


def pipeline_detail(session: Session, number: int) -> PipelineDetail | None:
    pipeline = session.get(Pipeline, number)
    if pipeline is None:
        return None
    notes = replace(pipeline.notes, flakes={})
    view = PipelineView(number=number, commit=pipeline.commit, base_branch=pipeline.base_branch, notes=notes)
    probes = select(Job).filter_by(pipeline_id=number, purpose="probe").where(Job.submitted_at.is_not(None))
    return PipelineDetail(
        pipeline=summarize(session, [pipeline])[0],
        invocation_url=pipeline.invocation_url,
        merge_base=pipeline.merge_base,
        partial_flags=list(pipeline.notes.partial_flags),
        stop_reason=pipeline.notes.stop_reason,
        remarks=[line.removeprefix("- ") for line in remarks(view).splitlines()],
        flaky=[Retried(test=test, flakes=count) for test, count in pipeline.notes.flakes.items()],
        stages=_stages(session, number),
        probes=[job_summary(job) for job in session.scalars(probes.order_by(Job.position))],
        reused=_reused(session, number),
        reasons=_reasons(session, number),
        artifacts=_artifacts(session, number),
        overrides=list_overrides(session, Window(), pipeline=number).items,
    )


def _stages(session: Session, number: int) -> list[StageSummary]:
    counts: dict[str, Counter[Action]] = defaultdict(Counter)
    awaited: dict[str, set[str]] = defaultdict(set)
    for name, action, job_id, count in session.execute(
        select(Shard.name, ShardEntry.action, ShardEntry.job_id, func.count())
        .join(ShardEntry)
        .where(Shard.pipeline_id == number)
        .group_by(Shard.name, ShardEntry.action, ShardEntry.job_id)
    ):
        counts[name][action] += count
        if job_id is not None:
            awaited[job_id].add(name)

    jobs: dict[str, list[JobSummary]] = defaultdict(list)
    ours = select(Job).where(or_(Job.pipeline_id == number, Job.id.in_(awaited)), Job.purpose != "probe")
    for job in session.scalars(ours.where(Job.submitted_at.is_not(None)).order_by(Job.submitted_at, Job.id)):
        # No entry waits any longer for a job that was tried again.
        for name in awaited.get(job.id) or [job.shard]:
            jobs[name].append(job_summary(job))

    shards = select(Shard.name, Shard.platform, Shard.gpus, Shard.phase, Shard.state, Shard.note)
    return [
        StageSummary(**shard._asdict(), entry_counts=dict(counts[shard.name]), jobs=jobs[shard.name])
        for shard in session.execute(shards.filter_by(pipeline_id=number).order_by(Shard.phase, Shard.id))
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
        .limit(_MOST_REASONS)
    )
    return [Reason(why=why_runs(why), entries=count) for why, count in session.execute(query) if why]


def _artifacts(session: Session, number: int) -> list[Artifact]:
    query = select(Job.id, Job.artifacts).where(Job.pipeline_id == number, Job.artifacts != ())
    rows = session.execute(query.order_by(Job.position).limit(_MOST_ARTIFACTS))
    return [Artifact(job=job, name=name) for job, names in rows for name in names][:_MOST_ARTIFACTS]
