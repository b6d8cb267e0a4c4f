"""The jobs that have not ended, and the length of each platform's queue."""

from collections import defaultdict
from dataclasses import dataclass
from datetime import datetime

from sqlalchemy import func, select
from sqlalchemy.orm import Session

from bot.service.dispatch.job_order import in_submission_order, priority
from bot.store import job_queue
from bot.store.changes import ALL_CHANGES
from bot.store.job_queue import QueuedJob
from bot.store.models import Job, Shard
from bot.store.models.pipelines import LIVE_STATES, JobState
from bot.store.pauses import active_pauses
from bot.web.api.jobs import JobSummary, job_summary
from bot.web.common.context import WebContext
from bot.web.common.paging import Page, PageRequest

# A platform with no live job is still listed if one of the newest 3,000 shards used it.
_RECENT_SHARDS = 3_000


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


def queued_jobs(
    session: Session, context: WebContext, paging: PageRequest, *, platform: str | None = None
) -> Page[JobSummary]:
    jobs = [job for job in _in_running_order(session, context.clock()) if platform in (None, job.platform)]
    page = paging.page_by_position(jobs, item=lambda job: job.id)
    rows = {job.id: job for job in session.scalars(select(Job).where(Job.id.in_(page.items)))}
    return Page([job_summary(rows[job]) for job in page.items], page.next)


def _in_running_order(session: Session, now: datetime) -> list[QueuedJob]:
    """Return the running jobs, then the ready ones as the dispatcher would submit them, then the blocked."""
    jobs: dict[str, list[QueuedJob]] = defaultdict(list)
    for job in job_queue.queued_jobs(session, ALL_CHANGES, *LIVE_STATES):
        held_back = job.stop_requested_at or (job.retry_at and job.retry_at > now)
        jobs["held back" if job.state == "ready" and held_back else job.state].append(job)
    ready = in_submission_order(session, jobs["ready"], job_queue.count_submitted(session, ALL_CHANGES))
    shards = select(Shard.pipeline_id, Shard.name, Shard.phase)
    shards = shards.where(Shard.pipeline_id.in_({job.pipeline_id for job in jobs["blocked"]}))
    phases = {(pipeline, name): phase for pipeline, name, phase in session.execute(shards)}
    blocked = sorted(
        jobs["blocked"], key=lambda job: (priority(job), phases.get((job.pipeline_id, job.shard), 0))
    )
    return [*sorted(jobs["submitted"], key=priority), *ready, *jobs["held back"], *blocked]


def platform_queues(session: Session, context: WebContext) -> list[PlatformQueue]:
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
    pauses = {
        platform: PlatformPause(who=pause.who, reason=pause.reason, expires_at=pause.expires_at)
        for platform, pause in active_pauses(session, context.clock()).items()
    }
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
            pause=pauses.get(platform),
        )
        for platform in sorted(platforms)
    ]
