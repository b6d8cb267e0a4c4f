"""The only part that submits, polls and cancels jobs, so those calls cannot race each other."""

import logging
from collections import Counter
from collections.abc import Sequence

from sqlalchemy import select, update

from bot.service.context import Context
from bot.store.models import Change, Job
from bot.store.results import record_results
from pipelines.executors.base import ExecutorError, JobState
from pipelines.planning.reports import checked, lost
from pipelines.worker.codec import ReportError, read_report
from pipelines.worker.protocol import JobReport, JobSpec

log = logging.getLogger(__name__)


def collect(context: Context) -> bool:
    """Cancel what is to stop, and store the results of what has ended. Say whether a job ended."""
    jobs = [job for job in jobs_under_way(context) if job.state == "submitted" or job.stop_requested_at]
    if not jobs:
        return False
    try:
        for job in jobs:
            # Even one that is only `ready`: we may have died between submitting it and noting that.
            if job.stop_requested_at:
                context.executor.cancel(job.id)
        states = context.executor.poll([job.id for job in jobs])
    except ExecutorError as error:
        log.warning("the executor did not answer: %s", error)
        return False
    ended = [job for job in jobs if states[job.id] in ("ended", "unknown")]
    for job in ended:
        _end(context, job, states[job.id])
    return bool(ended)


def submit(context: Context) -> bool:
    """Offer the ready jobs to the executor, and say whether it took one."""
    full: set[str] = set()
    moved = False
    for job in _in_turn(jobs_under_way(context)):
        # Letting a later job pass would starve one that needs several GPUs.
        if job.platform in full:
            continue
        try:
            taken = context.executor.submit(spec_of(context, job))
        except ExecutorError as error:
            log.warning("job %s could not be submitted: %s", job.id, error)
            taken = False
        if not taken:
            full.add(job.platform)
            continue
        log.info("job %s (%s of pipeline %s) submitted", job.id, job.shard, job.pipeline_id)
        with context.database.write() as session:
            session.execute(
                update(Job).filter_by(id=job.id).values(state="submitted", submitted_at=context.now())
            )
            session.execute(update(Change).filter_by(id=job.change_id).values(dirty=True))
        moved = True
    return moved


def jobs_under_way(context: Context) -> Sequence[Job]:
    """List the jobs that are with the executor or ready for it."""
    with context.database.read() as session:
        live = select(Job).join(Change).where(Job.state.in_(("ready", "submitted")), context.ours)
        return session.scalars(live.order_by(Job.pipeline_id, Job.position)).all()


def _in_turn(jobs: Sequence[Job]) -> list[Job]:
    """Order the ready jobs: high priority first, then on each platform the change that holds least."""
    held = Counter((job.change_id, job.platform) for job in jobs if job.state == "submitted")
    turns = {}
    for job in jobs:
        if job.state == "ready" and job.stop_requested_at is None:
            turns[job] = (not job.high_priority, job.platform, held[job.change_id, job.platform])
            held[job.change_id, job.platform] += 1
    return sorted(turns, key=turns.__getitem__)


def spec_of(context: Context, job: Job) -> JobSpec:
    with context.database.read() as session:
        return session.scalars(select(Job.spec).filter_by(id=job.id)).one()


def _report(context: Context, job: Job, state: JobState) -> JobReport:
    spec = spec_of(context, job)
    if state == "unknown":
        return lost(spec, "the executor lost the job")
    try:
        report = read_report(context.executor.output(job.id))
    except ReportError as error:
        return lost(spec, f"the job's report cannot be read: {error}")
    return checked(spec, report, stopped=job.stop_requested_at is not None)


def _end(context: Context, job: Job, state: JobState) -> None:
    report = _report(context, job, state)
    log.info("job %s (%s of pipeline %s) ended", job.id, job.shard, job.pipeline_id)
    with context.database.write() as session:
        stored = session.get_one(Job, job.id)
        if stored.state == "ended":
            return
        stored.state, stored.ended_at, stored.seconds = "ended", context.now(), report.seconds
        stored.error, stored.infrastructure = report.error, report.infrastructure
        stored.node, stored.machine = report.machine.node, report.machine
        stored.artifacts, stored.debug_command = report.artifacts, report.debug_command
        record_results(session, stored, report.entries, now=context.now())
        session.get_one(Change, job.change_id).dirty = True
