"""Reads the report of a job that has ended, and stores its results."""

import logging
import os
from contextlib import suppress
from pathlib import Path

from bot.redaction import mask_file, redactor_for
from bot.service import metrics
from bot.service.context import ServiceContext
from bot.service.dispatch.software_changes import note_software
from bot.service.post_merge import waiver_probes
from bot.store.charges import charge_job
from bot.store.input_records import store_records
from bot.store.job_queue import clear_retry
from bot.store.models import Change, Job, Output
from bot.store.results import record_results
from pipelines.executors.base import PolledState
from pipelines.planning.report_validation import lost_report, validate_report
from pipelines.worker.protocol.codec import ReportError, read_report
from pipelines.worker.protocol.spec_and_report import JUNIT_FILE, LOG_FILE, JobReport

log = logging.getLogger(__name__)


def collect_report(context: ServiceContext, job_id: str, state: PolledState) -> None:
    """Store the results of a job that has ended, or that the executor does not know."""
    with context.database.read() as session:
        job = session.get_one(Job, job_id)
        spec, stop = job.spec, job.stop_requested_at
    if state == "unknown":
        report = lost_report(spec, "the executor lost the job")
    else:
        try:
            report = validate_report(
                spec, read_report(context.executor.output(job_id)), stopped=stop is not None
            )
        except ReportError as error:
            report = lost_report(spec, f"the job's report cannot be read: {error}")
    store_report(context, job_id, report)


def store_report(context: ServiceContext, job_id: str, report: JobReport) -> None:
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
        note_software(context, session, job, report)
        if job.purpose == "probe":
            waiver_probes.record_probe(context, session, job, report)
        else:
            store_records(session, report.records if job.purpose == "verdict" else (), now=now)
            record_results(session, job, report.entries, now=now)
        charge_job(session, job, retry_seconds=report.retry_seconds)
        session.get_one(Change, job.change_id).dirty = True
        session.add(Output(job_id=job_id, size=size, created_at=now))
        clear_retry(session, job_id)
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
