"""The jobs of a pipeline."""

from collections.abc import Collection
from dataclasses import dataclass
from datetime import datetime
from typing import Literal

from sqlalchemy import func, or_, select
from sqlalchemy.orm import Session

from bot.store.models import Job, Result, Shard, ShardEntry
from bot.store.models.pipelines import JobState, Purpose
from bot.web.api.entries import EntryTest, entry_test
from bot.web.common.context import NotFound
from pipelines.worker.protocol.spec_and_report import EntryOutcome, TestReport

JobOutcome = Literal["passed", "failed", "error", "stopped"]

_MAX_FAILURES = 10


@dataclass(frozen=True, kw_only=True)
class JobSummary:
    """A job. It is `blocked` by earlier stages, `ready` for the executor, `submitted` to it, or `ended`."""

    id: str
    # The pipeline that started it; a later one may have adopted it.
    pipeline: int
    stage: str
    purpose: Purpose
    platform: str
    gpus: int
    commit: str
    state: JobState
    attempt: int
    high_priority: bool
    node: str | None
    error: str | None
    created_at: datetime
    submitted_at: datetime | None
    stop_requested_at: datetime | None
    ended_at: datetime | None


@dataclass(frozen=True, kw_only=True)
class JobDetail:
    """A job, its machine, its results by outcome, its first 10 failures and the names of its artifacts.

    `outcome` is null until it has ended, and for a waiver probe. `reused` is true if the pipeline in the
    address did not run the job, and only reuses its results.
    """

    job: JobSummary
    reused: bool
    outcome: JobOutcome | None
    entry_outcomes: dict[EntryOutcome, int]
    failures: list[EntryTest]
    gpu: str | None
    driver: str | None
    python: str | None
    artifacts: list[str]


def job_summary(job: Job) -> JobSummary:
    return JobSummary(
        id=job.id,
        pipeline=job.pipeline_id,
        stage=job.shard,
        purpose=job.purpose,
        platform=job.platform,
        gpus=job.gpus,
        commit=job.commit,
        state=job.state,
        attempt=job.attempt,
        high_priority=job.high_priority,
        node=job.node,
        error=job.error,
        created_at=job.created_at,
        submitted_at=job.submitted_at,
        stop_requested_at=job.stop_requested_at,
        ended_at=job.ended_at,
    )


def job_state(session: Session, pipeline: int, job: str) -> JobState:
    return _find_job(session, pipeline, job)[0].state


def job_detail(session: Session, pipeline: int, job: str) -> JobDetail:
    row, reused = _find_job(session, pipeline, job)
    # A result that has landed may be stored under two fingerprints.
    counts = select(Result.outcome, func.count(Result.entry.distinct())).filter_by(job_id=job)
    outcomes = dict(session.execute(counts.group_by(Result.outcome)).all())
    return JobDetail(
        job=job_summary(row),
        reused=reused,
        outcome=_outcome(row, outcomes),
        entry_outcomes=outcomes,
        failures=[entry_test(test) for test in _failures(session, job)],
        gpu=row.machine.gpu if row.machine else None,
        driver=row.machine.driver if row.machine else None,
        python=row.machine.python if row.machine else None,
        artifacts=list(row.artifacts),
    )


def _find_job(session: Session, pipeline: int, job: str) -> tuple[Job, bool]:
    """Return a job that the pipeline started, adopted or reuses a result of, and whether it only reuses one.

    Any other job is not found, because a pipeline's signed link must not open it.
    """
    row = session.get(Job, job)
    if row is None:
        raise NotFound
    entries = select(ShardEntry.id).join(Shard).where(Shard.pipeline_id == pipeline).limit(1)
    adopting = entries.where(or_(ShardEntry.job_id == job, ShardEntry.base_job_id == job))
    if row.pipeline_id == pipeline or session.scalar(adopting) is not None:
        return row, False
    if session.scalar(entries.join(ShardEntry.result).where(Result.job_id == job)) is None:
        raise NotFound
    return row, True


def _outcome(job: Job, entries: Collection[EntryOutcome]) -> JobOutcome | None:
    if job.state != "ended":
        return None
    if "failed" in entries:
        return "failed"
    if job.stop_requested_at and (job.error or not job.submitted_at):
        return "stopped"
    if job.error or "error" in entries:
        return "error"
    return "passed" if entries else None


def _failures(session: Session, job: str) -> list[TestReport]:
    query = select(Result.entry, Result.message, Result.tests).filter_by(job_id=job)
    query = query.where(Result.outcome.in_(("failed", "error"))).order_by(Result.id).limit(_MAX_FAILURES)
    failures = []
    for entry, message, tests in session.execute(query):
        failed = [test for test in tests if test.outcome == "failed"]
        failures += failed or [TestReport(id=entry, outcome="failed", message=message)]
    return failures[:_MAX_FAILURES]
