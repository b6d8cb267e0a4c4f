"""Starts jobs on the merge base, with the merge base's own builds. Their results are never evidence."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Literal

from bot.service.context import ServiceContext
from bot.service.plan.make_plan import artifacts_exist
from bot.service.progress.observed_inputs import ObservedInputs
from bot.store.database import Session
from bot.store.jobs import add_job, entries_with_artifacts
from bot.store.models import Job, Pipeline, Shard, ShardEntry
from bot.store.models.pipelines import Purpose
from bot.store.result_history import results_on_base
from pipelines.planning.reuse import oldest_reusable
from pipelines.worker.protocol.spec_and_report import JobSpec

# Why there are no builds: they are running, the merge base does not build, or their machine failed.
NoBuilds = Literal["waiting", "broken", "unavailable"]


def base_builds(
    context: ServiceContext, session: Session, pipeline: Pipeline, shard: Shard, purpose: Purpose
) -> tuple[str, ...] | NoBuilds:
    """Return the jobs that hold the merge base's artifacts for a shard, or start the missing builds."""
    entries = entries_with_artifacts(session, (one for one in pipeline.shards if one.stage in shard.builds))
    built = [_build(context, session, pipeline, entry, purpose) for entry in entries]
    missing = [entry.base_job for entry, job in zip(entries, built, strict=True) if job is None]
    if not missing:
        return tuple(filter(None, built))
    ended = [job for job in missing if job is None or job.state == "ended"]
    if not ended:
        return "waiting"
    return "unavailable" if any(job and gave_no_answer(job) for job in ended) else "broken"


def gave_no_answer(job: Job) -> bool:
    """Return whether an ended job was stopped or lost, so that it says nothing about its commit."""
    return job.infrastructure or job.stop_requested_at is not None


def spec_on_base(pipeline: Pipeline, model: Job, builds: tuple[str, ...]) -> JobSpec:
    """Return the spec of `model` for the merge base, without what only concerns the change."""
    assert pipeline.merge_base is not None
    spec = model.spec
    if unedited := pipeline.notes.settings_on_base.get(spec.stage):
        from_change = spec.python_from_change and spec.python == unedited.python
        spec = replace(spec, **vars(unedited), python_from_change=from_change)
    return replace(
        spec,
        commit=pipeline.merge_base,
        merge_parents=(),
        needs=builds,
        retry_seconds=0,
        debug_seconds=0,
        unexcused=(),
        earlier_failures=(),
        known_flakes=(),
    )


def start(
    context: ServiceContext,
    session: Session,
    pipeline: Pipeline,
    spec: JobSpec,
    fingerprints: Mapping[str, str],
    purpose: Purpose,
) -> Job:
    job = add_job(session, pipeline, spec, fingerprints, position=0, now=context.now(), purpose=purpose)
    job.state = "ready"
    return job


def _build(
    context: ServiceContext, session: Session, pipeline: Pipeline, entry: ShardEntry, purpose: Purpose
) -> str | None:
    if entry.base_fingerprint is None or entry.result is None:
        return None
    made_here = session.get_one(Job, entry.result.job_id)
    is_same = entry.result.outcome == "passed" and not ObservedInputs(session, pipeline).is_altered(
        entry, entry.base_fingerprint
    )
    if is_same and artifacts_exist(context, made_here.id, made_here.artifacts):
        return made_here.id
    since = oldest_reusable(context.now(), context.settings.reuse_days)
    found = results_on_base(session, pipeline.change, entry.base_fingerprint, since=since)
    for result in reversed(found):
        job = session.get_one(Job, result.job_id)
        if result.outcome == "passed" and artifacts_exist(context, job.id, job.artifacts):
            return job.id
    last = entry.base_job
    retry = last and last.state == "ended" and last.infrastructure and last.stop_requested_at is None
    if last is None or (retry and last.attempt <= context.settings.infrastructure_retries):
        spec = spec_on_base(pipeline, made_here, ())
        entry.base_job = start(
            context, session, pipeline, spec, {entry.entry: entry.base_fingerprint}, purpose
        )
        entry.base_job.attempt = last.attempt + 1 if last else 1
    return None
