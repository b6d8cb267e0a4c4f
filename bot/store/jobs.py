"""Adds, stops and looks up jobs. Only the rows change here; the dispatcher calls the executor."""

import uuid
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from datetime import datetime

from sqlalchemy import select
from sqlalchemy.orm import Session

from bot.store.models import Change, Job, Pipeline, Shard, ShardEntry
from bot.store.models.pipelines import LIVE_STATES, Purpose
from pipelines.worker.protocol.spec_and_report import JobSpec


def add_job(
    session: Session,
    pipeline: Pipeline,
    spec: JobSpec,
    fingerprints: Mapping[str, str],
    *,
    position: int,
    now: datetime,
    purpose: Purpose = "verdict",
) -> Job:
    """Add a job in state `blocked`, with a new id."""
    spec = replace(spec, id=uuid.uuid4().hex[:20])
    job = Job(
        id=spec.id,
        change_id=pipeline.change_id,
        pipeline_id=pipeline.id,
        purpose=purpose,
        shard=spec.stage,
        platform=spec.platform,
        gpus=spec.gpus,
        commit=spec.commit,
        position=position,
        high_priority=pipeline.high_priority,
        spec=spec,
        fingerprints=dict(fingerprints),
        state="blocked",
        created_at=now,
    )
    session.add(job)
    return job


def stop_jobs(jobs: Iterable[Job], *, now: datetime) -> None:
    for job in jobs:
        job.stop_requested_at = job.stop_requested_at or now
        # The dispatcher may be submitting a `ready` job right now, so only it can end one.
        if job.state == "blocked":
            job.state, job.ended_at = "ended", now


def live_jobs(session: Session, change: Change) -> Sequence[Job]:
    return session.scalars(select(Job).where(Job.change_id == change.id, Job.state.in_(LIVE_STATES))).all()


def jobs_started_by(session: Session, pipeline: Pipeline) -> Sequence[Job]:
    return session.scalars(select(Job).filter_by(pipeline_id=pipeline.id)).all()


def interpreters_used(session: Session, change: Change) -> set[str | None]:
    return {spec.python for spec in session.scalars(select(Job.spec).filter_by(change_id=change.id))}


def release_job(session: Session, job: Job, builds: Iterable[Shard]) -> None:
    """Make a job ready, with the artifacts of builds that have passed."""
    results = (entry.result for entry in entries_with_artifacts(session, builds))
    job.spec = replace(job.spec, needs=tuple(result.job_id for result in results if result))
    job.state = "ready"


def entries_with_artifacts(session: Session, builds: Iterable[Shard]) -> list[ShardEntry]:
    """Return the builds' entries, without those that passed and had nothing to save."""
    return [
        entry
        for build in builds
        for entry in build.entries
        if entry.result is None or session.get_one(Job, entry.result.job_id).artifacts
    ]
