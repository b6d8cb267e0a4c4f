"""Makes and stops the rows of jobs. The dispatcher does the rest."""

import uuid
from collections.abc import Iterable, Mapping
from dataclasses import replace
from datetime import datetime

from sqlalchemy.orm import Session

from bot.store.models import Job, Pipeline
from bot.store.models.pipelines import Purpose
from pipelines.worker.protocol.model import JobSpec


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
    """Add a blocked job for a spec, under a new id."""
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
        # A job that is ready may be on its way to the executor, so only the dispatcher can end it.
        if job.state == "blocked":
            job.state, job.ended_at = "ended", now
