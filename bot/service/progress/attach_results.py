"""Attaches the results of ended jobs to their shards' entries, and retries after infrastructure errors."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace

from bot.service.context import ServiceContext
from bot.service.progress.observed_inputs import ObservedInputs
from bot.service.progress.shard_states import failed
from bot.service.progress.shared_jobs import start_own_jobs
from bot.store.database import Session
from bot.store.jobs import add_job
from bot.store.models import Job, Pipeline, ShardEntry
from bot.store.result_history import results_of_job
from pipelines.planning.verdict import UNFINISHED


def attach_results(context: ServiceContext, session: Session, pipeline: Pipeline, *, may_retry: bool) -> None:
    waiting: dict[Job, list[ShardEntry]] = defaultdict(list)
    for shard in pipeline.shards:
        for entry in shard.entries if shard.state in UNFINISHED else ():
            if entry.result is None and entry.job is not None and entry.job.state == "ended":
                waiting[entry.job].append(entry)

    observed = ObservedInputs(session, pipeline)
    for job, entries in waiting.items():
        results = {result.fingerprint: result for result in results_of_job(session, job.id)}
        adopted = job.pipeline_id != pipeline.id or job.commit != pipeline.tested_commit
        for entry in entries:
            entry.result = results.get(entry.fingerprint)
        unanswered = [entry for entry in entries if entry.result is None]
        # The plan could only guess that an adopted job would read nothing that differs here.
        stale = [
            entry for entry in entries if adopted and entry.result and not observed.holds_here(entry.result)
        ]
        has_failed = any(map(failed, stale))
        for entry in stale:
            entry.result = None
        if stale and may_retry:
            start_own_jobs(context, session, pipeline, job, stale, has_failed=has_failed)
        retry = may_retry and job.infrastructure and job.stop_requested_at is None
        if unanswered and retry and job.attempt <= context.settings.infrastructure_retries:
            _run_again(context, session, pipeline, job, unanswered)


def _run_again(
    context: ServiceContext, session: Session, pipeline: Pipeline, job: Job, entries: Sequence[ShardEntry]
) -> None:
    wanted = {entry.fingerprint for entry in entries}
    fingerprints = {text: value for text, value in job.fingerprints.items() if value in wanted}
    # An entry that has failed before must run after the same entries again, or it could pass without them.
    whole = job.spec.earlier_failures or any(entry.why and entry.why.kind == "failed" for entry in entries)
    specs = tuple(entry for entry in job.spec.entries if whole or entry.text in fingerprints)
    avoid = (*job.spec.avoid_nodes, job.node) if job.node else job.spec.avoid_nodes
    spec = replace(job.spec, entries=specs, avoid_nodes=avoid)
    again = add_job(session, pipeline, spec, fingerprints, position=job.position, now=context.now())
    again.state, again.attempt = "ready", job.attempt + 1
    for entry in entries:
        entry.job = again
