"""The order in which ready jobs are submitted."""

from collections import Counter
from collections.abc import Sequence

from bot.store.database import Session
from bot.store.job_queue import QueuedJob, last_served


def in_submission_order(
    session: Session, ready: Sequence[QueuedJob], submitted: Counter[tuple[int, str]]
) -> list[QueuedJob]:
    """Sort high-priority jobs first and probes last, and share each platform fairly within a priority.

    The change with the fewest `submitted` jobs on the platform goes first, then the one that waited longest.
    """
    served, counts, keys = last_served(session), submitted.copy(), {}
    for job in sorted(ready, key=priority):
        waiting_since = served.get((job.pipeline_id, job.platform)) or job.created_at
        keys[job] = (priority(job), job.platform, counts[job.change_id, job.platform], waiting_since)
        counts[job.change_id, job.platform] += 1
    return sorted(keys, key=keys.__getitem__)


def priority(job: QueuedJob) -> int:
    """Return a number that is lower for the jobs that go first."""
    return 2 if job.purpose == "probe" else 0 if job.high_priority else 1
