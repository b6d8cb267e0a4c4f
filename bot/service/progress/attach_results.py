"""Attaches ended jobs' results to the needs that waited for them, and runs again what a machine lost."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace

from sqlalchemy import select
from sqlalchemy.orm import Session

from bot.service.context import ServiceContext
from bot.service.dispatch.jobs import add_job
from bot.store.models import Job, Pipeline, Result, ShardEntry
from pipelines.planning.verdict import UNFINISHED


def take_results(context: ServiceContext, session: Session, pipeline: Pipeline, *, may_retry: bool) -> None:
    waiting: dict[Job, list[ShardEntry]] = defaultdict(list)
    for shard in pipeline.shards:
        for need in shard.needs if shard.state in UNFINISHED else ():
            if need.result is None and need.job is not None and need.job.state == "ended":
                waiting[need.job].append(need)

    for job, needs in waiting.items():
        results = {r.fingerprint: r for r in session.scalars(select(Result).filter_by(job_id=job.id))}
        for need in needs:
            need.result = results.get(need.fingerprint)
        unanswered = [need for need in needs if need.result is None]
        retry = may_retry and job.infrastructure and job.stop_requested_at is None
        if unanswered and retry and job.attempt <= context.settings.infrastructure_retries:
            _run_again(context, session, pipeline, job, unanswered)


def _run_again(
    context: ServiceContext, session: Session, pipeline: Pipeline, job: Job, needs: Sequence[ShardEntry]
) -> None:
    wanted = {need.fingerprint for need in needs}
    fingerprints = {entry: value for entry, value in job.fingerprints.items() if value in wanted}
    # An entry that has failed before must not pass for lack of its predecessors.
    whole = job.spec.earlier_failures or any(need.why and need.why.kind == "failed" for need in needs)
    entries = tuple(entry for entry in job.spec.entries if whole or entry.text in fingerprints)
    avoid = (*job.spec.avoid_nodes, job.node) if job.node else job.spec.avoid_nodes
    spec = replace(job.spec, entries=entries, avoid_nodes=avoid)
    again = add_job(session, pipeline, spec, fingerprints, position=job.position, now=context.now())
    again.state, again.attempt = "ready", job.attempt + 1
    for need in needs:
        need.job = again
