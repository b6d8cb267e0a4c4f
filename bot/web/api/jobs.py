"""Jobs: those of a pipeline, and those in the queue."""

from collections import defaultdict
from dataclasses import dataclass
from datetime import datetime

from pydantic import TypeAdapter
from sqlalchemy import func, literal, or_, select, tuple_
from sqlalchemy.orm import Session

from bot.store.models import Job, Shard, ShardEntry
from bot.store.models.pipelines import LIVE_STATES, JobState, Purpose
from bot.store.pauses import active_pauses
from bot.web.api.copying import from_attributes
from bot.web.common.context import NotFound, ThisContext
from bot.web.common.paging import Name, Number, Page
from bot.web.common.parameters import Id, JobId, OptionalText, Paging

_QUEUE_KEY = TypeAdapter(tuple[Number, Number, Name])
# A platform with no live job is still listed if one of the newest 3,000 shards used it.
_RECENT_SHARDS = 3_000


@dataclass(frozen=True, kw_only=True)
class JobSummary:
    """A job. It is `blocked` by earlier stages, `ready` for the executor, `submitted` to it, or `ended`."""

    id: str
    # The pipeline that started it; a later one may have adopted it.
    pipeline: int
    stage: str
    purpose: Purpose
    platform: str
    gpus: int
    commit: str
    state: JobState
    attempt: int
    high_priority: bool
    node: str | None
    error: str | None
    created_at: datetime
    submitted_at: datetime | None
    ended_at: datetime | None


@dataclass(frozen=True, kw_only=True)
class JobDetail:
    """A job, its machine and the names of its artifacts."""

    job: JobSummary
    gpu: str | None
    driver: str | None
    python: str | None
    artifacts: list[str]


@dataclass(frozen=True, kw_only=True)
class PlatformPause:
    who: str
    reason: str
    expires_at: datetime


@dataclass(frozen=True, kw_only=True)
class PlatformQueue:
    """How many of a platform's jobs are in each state."""

    platform: str
    submitted: int
    ready: int
    blocked: int
    gpus_in_use: int
    oldest_ready_created_at: datetime | None
    pause: PlatformPause | None


def job_summary(job: Job) -> JobSummary:
    return from_attributes(JobSummary, job, pipeline=job.pipeline_id, stage=job.shard)


def job_detail(session: Session, pipeline: Id, job: JobId) -> JobDetail:
    """A job that the pipeline started or adopted."""
    row = session.get(Job, job)
    uses_job = or_(ShardEntry.job_id == job, ShardEntry.base_job_id == job)
    adopting = select(ShardEntry.id).join(Shard).where(uses_job, Shard.pipeline_id == pipeline).limit(1)
    # A pipeline's signed link must open no other job.
    if row is None or (row.pipeline_id != pipeline and session.scalar(adopting) is None):
        raise NotFound
    return JobDetail(
        job=job_summary(row),
        gpu=row.machine.gpu if row.machine else None,
        driver=row.machine.driver if row.machine else None,
        python=row.machine.python if row.machine else None,
        artifacts=list(row.artifacts),
    )


def queued_jobs(session: Session, paging: Paging, platform: OptionalText = None) -> Page[JobSummary]:
    """The jobs that have not ended, oldest pipeline first."""
    order = (Job.pipeline_id, Job.position, Job.id)
    query = select(Job).where(Job.state.in_(LIVE_STATES))
    if platform is not None:
        query = query.where(Job.platform == platform)
    if key := paging.key(_QUEUE_KEY):
        query = query.where(tuple_(*order) > tuple_(*map(literal, key)))
    # "+ 0" keeps SQLite from using the index on `pipeline_id`, which would scan all ended jobs too.
    jobs = session.scalars(query.order_by(Job.pipeline_id + 0, *order[1:]).limit(paging.rows)).all()
    return paging.page(jobs, key=lambda job: (job.pipeline_id, job.position, job.id), item=job_summary)


def platform_queues(session: Session, context: ThisContext) -> list[PlatformQueue]:
    """The length of each platform's queue, and its pause."""
    counts: dict[tuple[str, JobState], int] = defaultdict(int)
    gpus: dict[str, int] = {}
    oldest: dict[str, datetime] = {}
    for platform, state, count, gpu_count, since in session.execute(
        select(Job.platform, Job.state, func.count(), func.sum(Job.gpus), func.min(Job.created_at))
        .where(Job.state.in_(LIVE_STATES))
        .group_by(Job.platform, Job.state)
    ):
        counts[platform, state] = count
        if state == "submitted":
            gpus[platform] = gpu_count
        elif state == "ready":
            oldest[platform] = since
    pauses = active_pauses(session, context.clock())
    recent = select(Shard.platform).order_by(Shard.id.desc()).limit(_RECENT_SHARDS).subquery()
    platforms = {*session.scalars(select(recent.c.platform).distinct()), *pauses, *(p for p, _ in counts)}
    return [
        PlatformQueue(
            platform=platform,
            submitted=counts[platform, "submitted"],
            ready=counts[platform, "ready"],
            blocked=counts[platform, "blocked"],
            gpus_in_use=gpus.get(platform, 0),
            oldest_ready_created_at=oldest.get(platform),
            pause=from_attributes(PlatformPause, pauses[platform]) if platform in pauses else None,
        )
        for platform in sorted(platforms)
    ]
