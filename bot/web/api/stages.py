"""A pipeline's stages, with their jobs and the counts of their entries."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

from sqlalchemy import or_, select
from sqlalchemy.orm import Session

from bot.replies.advice import Advice, advice_for
from bot.replies.opening_lines import ReplyStyle
from bot.store.models import Job
from bot.views import PipelineView, ShardView
from bot.web.api.entry_groups import EntryGroup
from bot.web.api.jobs import JobSummary, job_summary
from pipelines.planning.model import Action
from pipelines.planning.verdict import ShardState
from pipelines.worker.protocol.spec_and_report import EntryOutcome


@dataclass(frozen=True, kw_only=True)
class ReusedJob:
    """A job of an earlier pipeline. It opens under the pipeline that reuses its results, too."""

    id: str
    pipeline: int
    entries: int


@dataclass(frozen=True, kw_only=True)
class StageSummary:
    """One shard of a stage, with its entries counted by action, and the jobs that were submitted for it.

    `outcome_counts` counts the entries that have run here. `reused_jobs` ran those that are reused. If the
    stage itself is in error, `advice` is Markdown, and `command` reproduces the error.
    """

    name: str
    platform: str
    gpus: int
    phase: int
    state: ShardState
    note: str
    entry_counts: dict[Action, int]
    outcome_counts: dict[EntryOutcome, int]
    voided: int
    jobs: list[JobSummary]
    reused_jobs: list[ReusedJob]
    advice: str
    command: str | None


def stage_summaries(
    session: Session, style: ReplyStyle, view: PipelineView, groups: Sequence[EntryGroup]
) -> list[StageSummary]:
    of_shard: dict[str, list[EntryGroup]] = defaultdict(list)
    shards_of_job: dict[str, set[str]] = defaultdict(set)
    for group in groups:
        of_shard[group.shard].append(group)
        if group.job is not None:
            shards_of_job[group.job].add(group.shard)

    jobs: dict[str, list[JobSummary]] = defaultdict(list)
    started_or_adopted = or_(Job.pipeline_id == view.number, Job.id.in_(shards_of_job))
    query = select(Job).where(started_or_adopted, Job.purpose != "probe", Job.submitted_at.is_not(None))
    for job in session.scalars(query.order_by(Job.submitted_at, Job.id)):
        # No entry points at a job that was retried or ran on the merge base. It goes under its own shard.
        for name in shards_of_job.get(job.id) or [job.shard]:
            jobs[name].append(job_summary(job))

    shards = sorted(view.shards, key=lambda shard: shard.phase)
    return [
        _stage(shard, of_shard[shard.name], jobs[shard.name], _advice(style, view, shard)) for shard in shards
    ]


def _advice(style: ReplyStyle, view: PipelineView, shard: ShardView) -> Advice:
    """Advise on a shard's own error, such as a lost machine or a failed set-up."""
    errors = [(shard, problem) for problem in shard.problems() if problem.message == shard.note]
    return advice_for(style, view, errors[:1]) if errors else Advice(sentences=())


def _stage(
    shard: ShardView, groups: Sequence[EntryGroup], jobs: list[JobSummary], advice: Advice
) -> StageSummary:
    actions, outcomes, reused = Counter[Action](), Counter[EntryOutcome](), Counter[tuple[int, str]]()
    for group in groups:
        actions[group.action] += group.entries
        if group.action == "run" and group.outcome:
            outcomes[group.outcome] += group.entries
        if group.action == "reused" and group.result_pipeline and group.result_job:
            reused[group.result_pipeline, group.result_job] += group.entries
    return StageSummary(
        name=shard.name,
        platform=shard.platform,
        gpus=shard.gpus,
        phase=shard.phase,
        state=shard.state,
        note=shard.note,
        entry_counts=dict(actions),
        outcome_counts=dict(outcomes),
        voided=sum(group.entries for group in groups if group.void_reason is not None),
        jobs=jobs,
        advice=" ".join(advice.sentences),
        command=advice.command,
        reused_jobs=[
            ReusedJob(id=job, pipeline=number, entries=count)
            for (number, job), count in sorted(reused.items(), reverse=True)
        ],
    )
