"""Attaches ended jobs' results to the needs that waited for them, and tries again where that may help."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace

from sqlalchemy import select
from sqlalchemy.orm import Session

from bot.service.context import Context
from bot.service.jobs import add_job
from bot.store.models import Job, Need, Pipeline, Result
from pipelines.planning.gate import UNFINISHED


def take_results(context: Context, session: Session, pipeline: Pipeline, *, may_retry: bool) -> None:
    waiting: dict[Job, list[Need]] = defaultdict(list)
    for shard in pipeline.shards:
        for need in shard.needs if shard.state in UNFINISHED else ():
            if need.result is None and need.job is not None and need.job.state == "ended":
                waiting[need.job].append(need)

    for job, needs in waiting.items():
        results = {r.fingerprint: r for r in session.scalars(select(Result).filter_by(job_id=job.id))}
        unanswered, doubted = [], []
        for need in needs:
            result = results.get(need.fingerprint)
            if result is None:
                unanswered.append(need)
            elif may_retry and need.audited_id and result.outcome == "failed" and not need.rechecked:
                # One failure may be a flake, and a miss accuses the input rules.
                need.rechecked = True
                doubted.append(need)
            else:
                need.result = result
        retry = may_retry and job.infrastructure and job.stop_requested_at is None
        if unanswered and retry and job.attempt <= context.settings.infrastructure_retries:
            _run_again(context, session, pipeline, job, [*unanswered, *doubted], attempt=job.attempt + 1)
        elif doubted:
            _run_again(context, session, pipeline, job, doubted, attempt=job.attempt)


def _run_again(
    context: Context, session: Session, pipeline: Pipeline, job: Job, needs: Sequence[Need], *, attempt: int
) -> None:
    wanted = {need.fingerprint for need in needs}
    fingerprints = {entry: value for entry, value in job.fingerprints.items() if value in wanted}
    entries = tuple(entry for entry in job.spec.entries if entry.text in fingerprints)
    avoid = (*job.spec.avoid_nodes, job.node) if job.infrastructure and job.node else job.spec.avoid_nodes
    spec = replace(job.spec, entries=entries, avoid_nodes=avoid)
    again = add_job(session, pipeline, spec, fingerprints, position=job.position, now=context.now())
    again.state, again.attempt = "ready", attempt
    for need in needs:
        need.job = again
