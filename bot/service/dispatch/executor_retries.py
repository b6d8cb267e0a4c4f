"""Decides whether to retry or give up a job that could not be submitted, polled or collected."""

import logging
from contextlib import suppress
from datetime import timedelta

from bot.redaction import redacted
from bot.service.context import ServiceContext
from bot.service.dispatch.job_reports import store_report
from bot.store.errors import StoreUnavailable
from bot.store.models import Job, JobRetry
from pipelines.executors.base import ExecutorError
from pipelines.planning.report_validation import lost_report

log = logging.getLogger(__name__)

_TRIES_AFTER_A_BUG = 3
_LONGEST_PAUSE = 30


def retry_or_give_up(context: ServiceContext, job_id: str, action: str, error: Exception) -> bool:
    """Schedule the next try, or end the job as an infrastructure error. Return whether it has ended."""
    if isinstance(error, StoreUnavailable):
        raise error
    outage, now = isinstance(error, ExecutorError), context.now()
    log.warning("it could not be %s: %s", action, error, exc_info=not outage)
    reason = f"the job could not be {action}: {error if outage else type(error).__name__}"
    with context.database.write() as session:
        retry = session.get(JobRetry, job_id) or JobRetry(job_id=job_id, count=0, first_at=now)
        retry.count += 1
        retry.error = redacted(reason, context.settings.secrets)
        retry.retry_at = now + timedelta(seconds=min(2 ** min(retry.count - 1, 10), _LONGEST_PAUSE))
        session.add(retry)
        job = session.get_one(Job, job_id)
        spec = job.spec
        # A job that cannot be reached may still be running well, so it also gets its whole time-out.
        running = spec.timeout_seconds if job.state == "submitted" else 0
        limit = timedelta(minutes=context.settings.queue_minutes, seconds=running)
    # A terminal's user is watching, and would rather see the error than wait.
    waits_for_executor = outage and not context.terminal
    if now - retry.first_at < limit if waits_for_executor else retry.count < _TRIES_AFTER_A_BUG:
        return False
    with suppress(Exception):
        context.executor.cancel(job_id)
    store_report(context, job_id, lost_report(spec, reason))
    return True
