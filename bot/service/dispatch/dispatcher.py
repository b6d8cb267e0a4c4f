"""The only part that submits, polls and cancels jobs, so those calls cannot race each other."""

import logging
import time
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import replace

from sqlalchemy import delete, select, update

from bot.service import logs
from bot.service.context import ServiceContext
from bot.service.dispatch import job_reports
from bot.service.dispatch.job_queue import (
    QueuedJob,
    WatchedJob,
    any_ready,
    in_turn,
    is_due,
    jobs_held,
    queued_jobs,
    watched_jobs,
)
from bot.store.models import Change, ExcludedNode, Job, JobRetry
from pipelines.executors.base import ExecutorError, PolledState

log = logging.getLogger(__name__)

# So many failures in a row are the executor's and not the jobs', and each may have cost a time-out.
_OUTAGE = 3
# A round that has moved something ends after this, so that a flood delays no kill and no urgent job.
_ROUND_SECONDS = 0.5


def collect(context: ServiceContext) -> bool:
    """Cancel what is to stop, and store the results of what has ended. Say whether a job ended."""
    now = context.now()
    with context.database.read() as session:
        jobs = [job for job in watched_jobs(session, context.ours) if is_due(job, now)]
    _cancel(context, jobs)
    states, moved = _poll(context, jobs)
    if recovered := [job.id for job in jobs if job.retry_at and states.get(job.id) in ("queued", "running")]:
        with context.database.write() as session:
            for job_id in recovered:
                session.execute(delete(JobRetry).filter_by(job_id=job_id))

    deadline = time.monotonic() + _ROUND_SECONDS
    for job in jobs:
        if states.get(job.id) in ("ended", "unknown") and not (moved and time.monotonic() > deadline):
            with logs.about(f"job:{job.id}"):
                try:
                    job_reports.end(context, job.id, states[job.id])
                    moved = True
                except Exception as error:
                    moved |= job_reports.note_setback(context, job.id, "collected", error)
    return moved


def submit(context: ServiceContext) -> bool:
    """Offer the ready jobs to the executor, within the platforms' limits, and say whether one moved."""
    now = context.now()
    with context.database.read() as session:
        ready = queued_jobs(session, context.ours, "ready") if any_ready(session) else []
        ready = [job for job in ready if job.stop_requested_at is None and is_due(job, now)]
        if not ready:
            return False
        held = jobs_held(session, context.ours)
        ready = in_turn(session, ready, held)
    room = dict(context.settings.platform_limits)
    for (_, platform), count in held.items():
        if platform in room:
            room[platform] -= count

    moved, failures, deadline = False, Counter[str](), time.monotonic() + _ROUND_SECONDS
    for job in ready:
        if moved and time.monotonic() > deadline:
            break
        if room.get(job.platform, 1) <= 0 or failures[job.platform] >= _OUTAGE:
            continue
        with logs.about(f"job:{job.id}"):
            try:
                taken = _offer(context, job)
            except Exception as error:
                moved |= job_reports.note_setback(context, job.id, "submitted", error)
                failures[job.platform] += 1
                continue
        if taken is False:
            # Letting a later job pass would starve one that needs several GPUs.
            room[job.platform] = 0
        elif taken:
            moved, failures[job.platform] = True, 0
            if job.platform in room:
                room[job.platform] -= 1
    return moved


def _offer(context: ServiceContext, job: QueuedJob) -> bool | None:
    """Say whether the executor took the job; None if it is no longer wanted."""
    with context.database.read() as session:
        spec = session.scalar(select(Job.spec).filter_by(id=job.id, state="ready", stop_requested_at=None))
        excluded = session.scalars(select(ExcludedNode.node).order_by(ExcludedNode.node)).all()
    if spec is None:
        return None
    spec = replace(spec, excluded_nodes=tuple(excluded), workspace_gb=context.settings.workspace_gb)
    if not context.executor.submit(spec):
        return False
    log.info("%s of pipeline %s submitted", job.shard, job.pipeline_id)
    with context.database.write() as session:
        connection = session.connection()
        still_ready = update(Job).filter_by(id=job.id, state="ready")
        connection.execute(still_ready.values(state="submitted", submitted_at=context.now()))
        connection.execute(update(Change).filter_by(id=job.change_id).values(dirty=True))
        if job.retry_at:
            connection.execute(delete(JobRetry).filter_by(job_id=job.id))
    return True


def _cancel(context: ServiceContext, jobs: Sequence[WatchedJob]) -> None:
    failures = 0
    asked = {job: job.stop_requested_at for job in jobs if job.stop_requested_at}
    # Those asked last go first, so that a few which cannot be stopped do not shield them.
    for job in sorted(asked, key=asked.__getitem__, reverse=True):
        try:
            context.executor.cancel(job.id)
            failures = 0
        except Exception as error:
            with logs.about(f"job:{job.id}"):
                log.warning(
                    "it could not be stopped: %s", error, exc_info=not isinstance(error, ExecutorError)
                )
            if (failures := failures + 1) >= _OUTAGE:
                return


def _poll(context: ServiceContext, jobs: Sequence[WatchedJob]) -> tuple[Mapping[str, PolledState], bool]:
    """Give the states that can be had, and say whether a job was given up.

    A group whose poll fails is halved until the job to blame is found, which from then on is asked alone.
    """
    set_back = {job.id: job.retry_at for job in jobs if job.retry_at}
    groups = [[job] for job in sorted(set_back, key=set_back.__getitem__)]
    groups = [*reversed(groups), [job.id for job in jobs if job.retry_at is None]]
    states: dict[str, PolledState] = {}
    moved, failures = False, 0
    while groups and failures < _OUTAGE + len(jobs).bit_length():
        if not (group := groups.pop()):
            continue
        try:
            states |= context.executor.poll(group)
            failures = 0
        except Exception as error:
            failures += 1
            if len(group) > 1:
                groups += [group[len(group) // 2 :], group[: len(group) // 2]]
            else:
                with logs.about(f"job:{group[0]}"):
                    moved |= job_reports.note_setback(context, group[0], "polled", error)
    return states, moved
