"""The jobs under way, and the order in which the ready ones get their turn."""

from collections import Counter
from collections.abc import Sequence
from datetime import datetime
from typing import NamedTuple

from sqlalchemy import ColumnElement, func, select
from sqlalchemy.orm import Session

from bot.store.models import Change, Job, JobRetry

_A_READY_JOB = select(Job.id).filter_by(state="ready").limit(1)


class QueuedJob(NamedTuple):
    """The columns that decide a job's turn."""

    id: str
    change_id: int
    pipeline_id: int
    shard: str
    platform: str
    purpose: str
    high_priority: bool
    state: str
    created_at: datetime
    stop_requested_at: datetime | None
    # Set after a setback.
    retry_at: datetime | None


class WatchedJob(NamedTuple):
    """The little that a poll needs, since it reads thousands of jobs in which nothing has changed."""

    id: str
    stop_requested_at: datetime | None
    retry_at: datetime | None


def is_due(job: QueuedJob | WatchedJob, now: datetime) -> bool:
    return job.retry_at is None or job.retry_at <= now


def watched_jobs(session: Session, ours: ColumnElement[bool]) -> list[WatchedJob]:
    """List the jobs that may be with the executor, oldest pipeline first."""
    query = (
        select(Job.id, Job.stop_requested_at, JobRetry.retry_at)
        .outerjoin(JobRetry)
        .where(Job.state.in_(("ready", "submitted")), _owned(ours))
        # Even one that is only `ready`: we may have died between submitting it and noting that.
        .where((Job.state == "submitted") | Job.stop_requested_at.is_not(None))
        .order_by(Job.pipeline_id, Job.position)
    )
    return list(map(WatchedJob._make, session.connection().execute(query).all()))


def any_ready(session: Session) -> bool:
    """Say whether anybody's job is ready. This is asked after each event, and is cheaper than the list."""
    return session.connection().scalar(_A_READY_JOB) is not None


def queued_jobs(session: Session, ours: ColumnElement[bool], *states: str) -> list[QueuedJob]:
    """List the jobs in these states, of the changes that `ours` chooses, oldest pipeline first."""
    columns = [getattr(Job, name) for name in QueuedJob._fields[:-1]]
    query = select(*columns, JobRetry.retry_at).outerjoin(JobRetry).where(Job.state.in_(states), _owned(ours))
    rows = session.connection().execute(query.order_by(Job.pipeline_id, Job.position))
    return [QueuedJob(*row) for row in rows.all()]


def jobs_held(session: Session, ours: ColumnElement[bool]) -> Counter[tuple[int, str]]:
    """Count the jobs that are with the executor, by change and platform."""
    query = select(Job.change_id, Job.platform, func.count()).where(Job.state == "submitted", _owned(ours))
    rows = session.execute(query.group_by(Job.change_id, Job.platform))
    return Counter({(change, platform): count for change, platform, count in rows})


def in_turn(session: Session, ready: Sequence[QueuedJob], held: Counter[tuple[int, str]]) -> list[QueuedJob]:
    """Order ready jobs: high priority first and probes last; between them, each platform is shared out.

    The change that holds least of the platform goes first, and among equals the one that has waited longest.
    """
    waiting = select(Job.pipeline_id).filter_by(state="ready")
    last_held = func.coalesce(Job.ended_at, Job.submitted_at)
    last = select(Job.pipeline_id, Job.platform, func.max(last_held)).where(Job.pipeline_id.in_(waiting))
    served = {
        (row[0], row[1]): row[2] for row in session.execute(last.group_by(Job.pipeline_id, Job.platform))
    }
    holding = held.copy()
    turns = {}
    for job in sorted(ready, key=_rank):
        since = served.get((job.pipeline_id, job.platform)) or job.created_at
        turns[job] = (_rank(job), job.platform, holding[job.change_id, job.platform], since)
        holding[job.change_id, job.platform] += 1
    return sorted(turns, key=turns.__getitem__)


def _rank(job: QueuedJob) -> int:
    return 2 if job.purpose == "probe" else 0 if job.high_priority else 1


def _owned(ours: ColumnElement[bool]) -> ColumnElement[bool]:
    # With a join, the database may start from the changes, and walk through all that there have ever been.
    return select(Change.id).where(Change.id == Job.change_id, ours).exists()
