"""Stops a pipeline's jobs. The groups of a merge queue share theirs, so a job may outlive its own group."""

from collections import defaultdict
from collections.abc import Iterable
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
            entry.job = jobs.get(entry.fingerprint, entry.job)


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
            fingerprints = {entry.entry: entry.fingerprint for entry in entries}
            # An entry that has failed before must run after the same entries again.
            whole = job.spec.earlier_failures or any(e.why and e.why.kind == "failed" for e in entries)
            specs = tuple(spec for spec in job.spec.entries if whole or spec.text in fingerprints)
            unexcused = (*job.spec.unexcused, *pipeline.notes.tests_added, *pipeline.notes.tests_edited)
            spec = replace(
                job.spec, commit=pipeline.commit, stage=shard.name, entries=specs, unexcused=unexcused
            )
            own = add_job(session, pipeline, spec, fingerprints, position=job.position, now=context.now())
            for entry in entries:
                entry.job = own
