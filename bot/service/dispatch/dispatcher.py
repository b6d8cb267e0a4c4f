"""Submits, polls and cancels jobs. Nothing else does, so these calls cannot race each other."""

import logging
import time
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import replace
from datetime import datetime

from bot.service import logs
from bot.service.context import ServiceContext
from bot.service.dispatch.executor_retries import retry_or_give_up
from bot.service.dispatch.job_order import in_submission_order
from bot.service.dispatch.job_reports import collect_report
from bot.service.dispatch.job_sources import has_sources
from bot.store import job_queue, merge_groups
from bot.store.job_queue import QueuedJob
from bot.store.models import Job
from bot.store.nodes import excluded_nodes
from pipelines.executors.base import ExecutorError, PolledState

log = logging.getLogger(__name__)

# After 3 failures in a row, assume that the executor is down and stop for this round.
_MAX_FAILURES = 3
# A round that has made progress ends after this long, so that a backlog cannot delay a kill or an urgent job.
_ROUND_SECONDS = 0.5


def collect(context: ServiceContext) -> bool:
    """Cancel the jobs that are to stop, and store the results of ended ones. Return whether any ended."""
    now = context.now()
    _stop_unadopted_jobs(context, now)
    with context.database.read() as session:
        jobs = [job for job in job_queue.jobs_to_poll(session, context.own_changes) if _is_due(job, now)]
    _cancel(context, jobs)
    states, moved = _poll(context, jobs)
    if recovered := [job.id for job in jobs if job.retry_at and states.get(job.id) in ("queued", "running")]:
        with context.database.write() as session:
            for job_id in recovered:
                job_queue.clear_retry(session, job_id)

    deadline = time.monotonic() + _ROUND_SECONDS
    for job in jobs:
        if states.get(job.id) in ("ended", "unknown") and not (moved and time.monotonic() > deadline):
            with logs.about(f"job:{job.id}"):
                try:
                    collect_report(context, job.id, states[job.id])
                    moved = True
                except Exception as error:
                    moved |= retry_or_give_up(context, job.id, "collected", error)
    return moved


def submit(context: ServiceContext) -> bool:
    """Submit ready jobs, within the platforms' limits. Return whether any job changed state."""
    now = context.now()
    with context.database.read() as session:
        ready = job_queue.queued_jobs(session, context.own_changes, "ready")
        ready = [job for job in ready if job.stop_requested_at is None and _is_due(job, now)]
        if not ready:
            return False
        submitted = job_queue.count_submitted(session, context.own_changes)
        ready = in_submission_order(session, ready, submitted)
    room = dict(context.settings.platform_limits)
    for (_, platform), count in submitted.items():
        if platform in room:
            room[platform] -= count

    moved, failures, deadline = False, Counter[str](), time.monotonic() + _ROUND_SECONDS
    for job in ready:
        if moved and time.monotonic() > deadline:
            break
        if room.get(job.platform, 1) <= 0 or failures[job.platform] >= _MAX_FAILURES:
            continue
        with logs.about(f"job:{job.id}"):
            try:
                taken = _submit_one(context, job)
            except Exception as error:
                moved |= retry_or_give_up(context, job.id, "submitted", error)
                failures[job.platform] += 1
                continue
        if taken is False:
            # The platform is full. Letting a later job go first would starve one that needs several GPUs.
            room[job.platform] = 0
        elif taken:
            moved, failures[job.platform] = True, 0
            if job.platform in room:
                room[job.platform] -= 1
    return moved


def _stop_unadopted_jobs(context: ServiceContext, now: datetime) -> None:
    with context.database.read() as session:
        if not merge_groups.has_unadopted_jobs(session, now):
            return
    with context.database.write() as session:
        merge_groups.stop_unadopted_jobs(session, now)


def _is_due(job: QueuedJob, now: datetime) -> bool:
    return job.retry_at is None or job.retry_at <= now


def _submit_one(context: ServiceContext, job: QueuedJob) -> bool | None:
    """Return whether the executor took the job, or None if the job has been stopped or cannot start yet."""
    with context.database.read() as session:
        stored = session.get_one(Job, job.id)
        if stored.state != "ready" or stored.stop_requested_at:
            return None
        excluded = tuple(excluded_nodes(session))
        spec = replace(stored.spec, excluded_nodes=excluded, workspace_gb=context.settings.workspace_gb)
    if not has_sources(context, spec):
        return None
    if not context.executor.submit(spec):
        return False
    log.info("%s of pipeline %s submitted", job.shard, job.pipeline_id)
    with context.database.write() as session:
        job_queue.mark_submitted(session, job, context.now())
    return True


def _cancel(context: ServiceContext, jobs: Sequence[QueuedJob]) -> None:
    failures = 0
    asked = {job: job.stop_requested_at for job in jobs if job.stop_requested_at}
    # Newest first, so that a few jobs that cannot be stopped do not block the later ones.
    for job in sorted(asked, key=asked.__getitem__, reverse=True):
        try:
            context.executor.cancel(job.id)
            failures = 0
        except Exception as error:
            with logs.about(f"job:{job.id}"):
                log.warning(
                    "it could not be stopped: %s", error, exc_info=not isinstance(error, ExecutorError)
                )
            if (failures := failures + 1) >= _MAX_FAILURES:
                return


def _poll(context: ServiceContext, jobs: Sequence[QueuedJob]) -> tuple[Mapping[str, PolledState], bool]:
    """Return the job states that could be read, and whether a job was given up.

    A group whose poll fails is halved until the faulty job is found. From then on, that job is polled alone.
    """
    retried = {job.id: job.retry_at for job in jobs if job.retry_at}
    groups = [[job] for job in sorted(retried, key=retried.__getitem__)]
    groups = [*reversed(groups), [job.id for job in jobs if job.retry_at is None]]
    states: dict[str, PolledState] = {}
    moved, failures = False, 0
    while groups and failures < _MAX_FAILURES + len(jobs).bit_length():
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
                    moved |= retry_or_give_up(context, group[0], "polled", error)
    return states, moved
