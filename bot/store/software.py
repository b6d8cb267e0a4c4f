"""Tracks the drivers and packages that jobs report, and ends the reuse of results when they change.

Machines of one platform may differ for good, so a difference between two jobs is not yet a change. It is one
when a machine differs from its own last report, or when no machine has ever reported that version.
"""

from collections.abc import Collection
from datetime import datetime

from sqlalchemy import select, update
from sqlalchemy.orm import Session

from bot.store.models import Job, ReportedSoftware

# Well under every database's limit on a statement's parameters.
_BATCH = 5_000


def record_software(
    session: Session, job_id: str, *, scope: str, node: str, version: str, started_at: datetime
) -> int:
    """Store what a job found on its machine, and return how many other jobs that has outdated."""
    in_scope = ReportedSoftware.scope == scope
    of_node = select(ReportedSoftware).where(in_scope, ReportedSoftware.node == node)
    last = session.scalar(of_node.order_by(ReportedSoftware.started_at.desc()).limit(1))
    is_known = session.scalar(
        select(ReportedSoftware.job_id).where(in_scope).filter_by(version=version).limit(1)
    )
    differs = last is not None and last.version != version
    # A long job can report the old version after a later one has reported the new.
    is_late = last is not None and last.started_at > started_at

    changes = []
    if last is not None and differs and not is_late:
        # The other machines with the old version may have been upgraded too, and not have run a job since.
        changes.append(ReportedSoftware.version == last.version)
    if not is_known and not is_late:
        # Machines that live for one job never report twice. Jobs that ran beside this one show a mixed fleet.
        ended_before = select(Job.id).where(Job.id == ReportedSoftware.job_id, Job.ended_at <= started_at)
        changes.append(ended_before.exists())
    outdate = update(ReportedSoftware).where(in_scope).filter_by(outdated=False).values(outdated=True)
    count = sum(
        len(session.scalars(outdate.where(one).returning(ReportedSoftware.job_id)).all()) for one in changes
    )
    session.add(
        ReportedSoftware(
            job_id=job_id,
            scope=scope,
            node=node,
            version=version,
            started_at=started_at,
            outdated=differs and is_late,
        )
    )
    return count


def outdated_jobs(session: Session, jobs: Collection[str]) -> set[str]:
    """Return those of the jobs whose driver or packages have changed since they ran."""
    query, ids = select(ReportedSoftware.job_id).filter_by(outdated=True), sorted(jobs)
    batches = (ids[start : start + _BATCH] for start in range(0, len(ids), _BATCH))
    return {
        job for batch in batches for job in session.scalars(query.where(ReportedSoftware.job_id.in_(batch)))
    }
