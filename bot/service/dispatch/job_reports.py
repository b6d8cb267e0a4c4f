"""Stores what came of a job: its report, or a setback that may in the end stand in for one."""

import logging
import os
from contextlib import suppress
from datetime import timedelta
from pathlib import Path

from sqlalchemy import delete, select

from bot.redaction import mask_file, redacted, redactor_for
from bot.service import metrics
from bot.service.context import ServiceContext
from bot.service.post_merge import waiver_probes
from bot.store.errors import StoreUnavailable
from bot.store.models import Change, Job, JobRetry, Output
from bot.store.results import record_results
from pipelines.executors.base import ExecutorError, PolledState
from pipelines.planning.reports import checked, lost
from pipelines.worker.protocol.codec import ReportError, read_report
from pipelines.worker.protocol.model import JUNIT_FILE, LOG_FILE, JobReport, JobSpec

log = logging.getLogger(__name__)

_TRIES_AFTER_A_BUG = 3
_LONGEST_PAUSE = 30


def spec_of(context: ServiceContext, job_id: str) -> JobSpec:
    with context.database.read() as session:
        return session.scalars(select(Job.spec).filter_by(id=job_id)).one()


def end(context: ServiceContext, job_id: str, state: PolledState) -> None:
    """Store the results of a job that has ended, or that the executor does not know."""
    with context.database.read() as session:
        spec, stop = session.execute(select(Job.spec, Job.stop_requested_at).filter_by(id=job_id)).one()
    if state == "unknown":
        report = lost(spec, "the executor lost the job")
    else:
        try:
            report = checked(spec, read_report(context.executor.output(job_id)), stopped=stop is not None)
        except ReportError as error:
            report = lost(spec, f"the job's report cannot be read: {error}")
    _store(context, job_id, report)


def note_setback(context: ServiceContext, job_id: str, action: str, error: Exception) -> bool:
    """Have a job wait before the next try, or end it as an infrastructure error. Say whether it has ended."""
    if isinstance(error, StoreUnavailable):
        raise error
    outage, now = isinstance(error, ExecutorError), context.now()
    log.warning("it could not be %s: %s", action, error, exc_info=not outage)
    reason = f"the job could not be {action}: {error if outage else type(error).__name__}"
    spec = spec_of(context, job_id)
    with context.database.write() as session:
        setback = session.get(JobRetry, job_id) or JobRetry(job_id=job_id, count=0, first_at=now)
        setback.count += 1
        setback.error = redacted(reason, context.settings.secrets)
        setback.retry_at = now + timedelta(seconds=min(2 ** min(setback.count - 1, 10), _LONGEST_PAUSE))
        session.add(setback)
        job = session.get_one(Job, job_id)
        # What is out of reach may still be running well, so it gets all the time that it could need.
        running = spec.timeout_seconds if job.state == "submitted" else 0
        patience = timedelta(minutes=context.settings.queue_minutes, seconds=running)
    # A terminal's user is watching, and would rather hear of it.
    patient = outage and not context.terminal
    if now - setback.first_at < patience if patient else setback.count < _TRIES_AFTER_A_BUG:
        return False
    with suppress(Exception):
        context.executor.cancel(job_id)
    _store(context, job_id, lost(spec, reason))
    return True


def _store(context: ServiceContext, job_id: str, report: JobReport) -> None:
    redactor, output = redactor_for(context.settings.secrets), context.executor.output(job_id)
    # The worker has masked the secrets that its job was given. It does not know the bot's own.
    report = redactor.report(report)
    for name in (LOG_FILE, JUNIT_FILE):
        mask_file(redactor, output / name)
    size = _size(output)
    with context.database.write() as session:
        job, now = session.get_one(Job, job_id), context.now()
        if job.state == "ended":
            return
        job.state, job.ended_at, job.seconds = "ended", now, report.seconds
        job.error, job.infrastructure = report.error, report.infrastructure
        job.node, job.machine = report.machine.node, report.machine
        job.artifacts, job.debug_command = report.artifacts, report.debug_command
        if job.purpose == "probe":
            waiver_probes.record(context, session, job, report)
        else:
            record_results(session, job, report.entries, now=now)
        session.get_one(Change, job.change_id).dirty = True
        session.add(Output(job_id=job_id, size=size, created_at=now))
        session.execute(delete(JobRetry).filter_by(job_id=job_id))
    outcome = "complete" if report.error is None else "infrastructure" if report.infrastructure else "error"
    outcome = "stopped" if job.stop_requested_at else outcome
    metrics.JOBS_ENDED.labels(job.platform, outcome).inc()
    log.info("%s of pipeline %s ended: %s", job.shard, job.pipeline_id, outcome)


def _size(folder: Path) -> int:
    total = 0
    for parent, _, names in os.walk(folder):
        for name in names:
            with suppress(OSError):
                total += Path(parent, name).lstat().st_size
    return total
