"""Stops a pipeline's jobs. The groups of a merge queue share theirs, so a job may outlive its own group."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import replace
from datetime import timedelta

from bot.service.context import ServiceContext
from bot.service.plan.make_plan import eligibility
from bot.service.progress.base_jobs import gave_no_answer
from bot.store.database import Session
from bot.store.jobs import add_job, stop_jobs
from bot.store.merge_groups import awaited_jobs
from bot.store.models import Job, Pipeline, ShardEntry
from bot.store.result_history import adoptable_jobs
from pipelines.planning.fingerprints import Fingerprint, reuse_key
from pipelines.planning.verdict import UNFINISHED

# GitHub destroys a group some seconds before it builds the next one, which may want the running jobs.
_ADOPTION_TIME = timedelta(seconds=15)


def release_jobs(
    context: ServiceContext,
    session: Session,
    pipeline: Pipeline | None,
    jobs: Iterable[Job],
    *,
    adoptable: bool = False,
) -> None:
    """Stop the jobs that no other pipeline waits for. If they are `adoptable`, running ones get a moment."""
    live, now = [job for job in jobs if job.state != "ended"], context.now()
    awaited = awaited_jobs(session, live, besides=pipeline) if live else set()
    for job in live:
        # Only its own pipeline has the builds that a blocked job waits for.
        stranded = job.state == "blocked" and pipeline is not None and job.pipeline_id == pipeline.id
        if job.id in awaited and not stranded:
            continue
        if adoptable and job.state == "submitted" and job.purpose == "verdict":
            job.kept_until = job.kept_until or now + _ADOPTION_TIME
        else:
            stop_jobs([job], now=now)


def follow_replaced_jobs(context: ServiceContext, session: Session, pipeline: Pipeline) -> None:
    """If a group ahead has replaced a shared job that was lost or stopped, wait for the new one too."""
    entries = [
        entry
        for shard in pipeline.shards
        for entry in (shard.entries if shard.state in UNFINISHED else ())
        if entry.result is None and entry.job and entry.job.state == "ended" and gave_no_answer(entry.job)
    ]
    if entries:
        rules = eligibility(context, pipeline.base_branch, pipeline.commit)
        jobs = adoptable_jobs(session, pipeline.change, rules)
        for entry in entries:
            for job in jobs.get(reuse_key(entry.fingerprint), ()):
                if job.fingerprint == entry.fingerprint or job.commit == pipeline.merge_base:
                    entry.job, entry.fingerprint = session.get_one(Job, job.id), job.fingerprint


def replace_stopped_jobs(context: ServiceContext, session: Session, pipeline: Pipeline) -> None:
    """Give a merge group its own jobs for the entries that another group's stopped jobs left unanswered."""
    for shard in (shard for shard in pipeline.shards if shard.state in UNFINISHED):
        unanswered: dict[Job, list[ShardEntry]] = defaultdict(list)
        for entry in shard.entries:
            job = entry.job
            stopped = job and job.state == "ended" and job.stop_requested_at
            if job and stopped and job.pipeline_id != pipeline.id and entry.result is None:
                unanswered[job].append(entry)
        for job, entries in unanswered.items():
            start_own_jobs(context, session, pipeline, job, entries)


def start_own_jobs(
    context: ServiceContext,
    session: Session,
    pipeline: Pipeline,
    adopted: Job,
    entries: Sequence[ShardEntry],
    *,
    has_failed: bool = False,
) -> None:
    """Run entries on the pipeline's own commit, since the job that it adopted has not answered them."""
    shards = {shard.id: shard for shard in pipeline.shards}
    merge_parents = (pipeline.merge_base or "", pipeline.commit) if pipeline.merge_commit else ()
    unexcused = (*adopted.spec.unexcused, *pipeline.notes.tests_added, *pipeline.notes.tests_edited)
    for shard_id in dict.fromkeys(entry.shard_id for entry in entries):
        own = [entry for entry in entries if entry.shard_id == shard_id]
        for entry in own:
            if pipeline.comparisons:
                entry.fingerprint = str(
                    Fingerprint.parse(entry.fingerprint).with_files(pipeline.comparisons.files)
                )
        fingerprints = {entry.entry: entry.fingerprint for entry in own}
        # An entry that has failed before must run after the same entries again.
        whole = (
            has_failed or adopted.spec.earlier_failures or any(e.why and e.why.kind == "failed" for e in own)
        )
        spec = replace(
            adopted.spec,
            commit=pipeline.tested_commit,
            merge_parents=merge_parents,
            stage=shards[shard_id].name,
            entries=tuple(spec for spec in adopted.spec.entries if whole or spec.text in fingerprints),
            unexcused=unexcused,
        )
        job = add_job(session, pipeline, spec, fingerprints, position=adopted.position, now=context.now())
        for entry in own:
            entry.job = job
