"""The dispatcher's queries about unfinished jobs, of which there can be thousands."""

from collections import Counter
from datetime import datetime
from typing import NamedTuple

from sqlalchemy import ColumnElement, delete, func, select, update
from sqlalchemy.orm import Session

from bot.store.changes import ChangeFilter
from bot.store.models import Change, Job, JobRetry


class QueuedJob(NamedTuple):
    """The few columns that the dispatcher needs in order to submit or poll a job."""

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
    # Set while the job has a `JobRetry`.
    retry_at: datetime | None


def queued_jobs(session: Session, own: ChangeFilter, *states: str) -> list[QueuedJob]:
    """Return the jobs in these states, oldest pipeline first."""
    return _jobs(session, _belongs_to(own), Job.state.in_(states))


def jobs_to_poll(session: Session, own: ChangeFilter) -> list[QueuedJob]:
    """Return the jobs that the executor may have, oldest pipeline first."""
    # A `ready` job that is to stop counts too: we may have died after submitting it, before storing that.
    with_executor = (Job.state == "submitted") | Job.stop_requested_at.is_not(None)
    return _jobs(session, _belongs_to(own), Job.state.in_(("ready", "submitted")), with_executor)


def count_submitted(session: Session, own: ChangeFilter) -> Counter[tuple[int, str]]:
    """Count the jobs that the executor has, by change and platform."""
    query = select(Job.change_id, Job.platform, func.count()).where(
        Job.state == "submitted", _belongs_to(own)
    )
    rows = session.execute(query.group_by(Job.change_id, Job.platform))
    return Counter({(change, platform): count for change, platform, count in rows})


def last_served(session: Session) -> dict[tuple[int, str], datetime | None]:
    """Return, by waiting pipeline and platform, when one of its jobs last ended or was submitted."""
    waiting = select(Job.pipeline_id).filter_by(state="ready")
    last = func.max(func.coalesce(Job.ended_at, Job.submitted_at))
    query = select(Job.pipeline_id, Job.platform, last).where(Job.pipeline_id.in_(waiting))
    rows = session.execute(query.group_by(Job.pipeline_id, Job.platform))
    return {(pipeline, platform): time for pipeline, platform, time in rows}


def mark_submitted(session: Session, job: QueuedJob, now: datetime) -> None:
    still_ready = update(Job).filter_by(id=job.id, state="ready")
    session.execute(still_ready.values(state="submitted", submitted_at=now))
    session.execute(update(Change).filter_by(id=job.change_id).values(dirty=True))
    clear_retry(session, job.id)


def clear_retry(session: Session, job_id: str) -> None:
    session.execute(delete(JobRetry).filter_by(job_id=job_id))


def retry_errors(session: Session) -> dict[str, str]:
    """Return, by job id, the last error of each job that the dispatcher is retrying."""
    return {retry.job_id: retry.error for retry in session.scalars(select(JobRetry))}


def _jobs(session: Session, *conditions: ColumnElement[bool]) -> list[QueuedJob]:
    columns = [getattr(Job, name) for name in QueuedJob._fields[:-1]]
    query = select(*columns, JobRetry.retry_at).outerjoin(JobRetry).where(*conditions)
    rows = session.connection().execute(query.order_by(Job.pipeline_id, Job.position))
    return [QueuedJob(*row) for row in rows.all()]


def _belongs_to(own: ChangeFilter) -> ColumnElement[bool]:
    # With a join, the database may start from the changes and scan all that there have ever been.
    return select(Change.id).where(Change.id == Job.change_id, own).exists()
