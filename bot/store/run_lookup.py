"""The queries of `stagebot logs` and `stagebot history`, and the search for unfinished runs."""

from collections.abc import Collection, Sequence
from datetime import datetime
from typing import NamedTuple

from sqlalchemy import func, select
from sqlalchemy.orm import Session

from bot.store.models import Change, Job, Pipeline, Result, Shard, ShardEntry, TestRun
from bot.store.models.changes import is_checkout
from bot.store.models.pipelines import LIVE_STATES
from pipelines.worker.protocol.spec_and_report import TestOutcome


class PastRun(NamedTuple):
    test: str
    time: datetime
    pipeline: int
    repository: str
    # A branch's name or a pull request's number.
    change: str
    commit: str
    platform: str
    outcome: TestOutcome
    seconds: float
    message: str


def repositories_to_show(session: Session, checkout: str | None) -> list[str]:
    """Return the checkout if it has had a run, or else the service's repositories."""
    has_run = select(Pipeline.id).where(Pipeline.change_id == Change.id).exists()
    names = session.scalars(select(Change.repository).where(has_run).distinct()).all()
    return [name for name in names if name == checkout] or [name for name in names if not is_checkout(name)]


def last_run(session: Session, repositories: Collection[str]) -> Pipeline | None:
    """Return the newest pipeline that has stages, which `kill` and the overrides have not."""
    query = select(Pipeline).join(Change).where(Change.repository.in_(repositories), Pipeline.shards.any())
    return session.scalar(query.order_by(Pipeline.id.desc()).limit(1))


def jobs_behind(session: Session, shard: Shard, *, only_failed: bool) -> Sequence[Job]:
    """Return the jobs that ran a shard's entries, also in earlier pipelines, oldest first."""
    entries = select(func.coalesce(Result.job_id, ShardEntry.job_id)).where(ShardEntry.shard_id == shard.id)
    entries = entries.select_from(ShardEntry).outerjoin(Result, ShardEntry.result_id == Result.id)
    if only_failed:
        entries = entries.where(Result.outcome.in_(("failed", "error")))
    query = select(Job).where(Job.id.in_(entries), Job.submitted_at.is_not(None))
    return session.scalars(query.order_by(Job.submitted_at)).all()


def past_runs(session: Session, repository: str, tests: Collection[str], *, limit: int) -> list[PastRun]:
    """Return the last runs of these tests, newest first."""
    query = (
        select(TestRun, Result, Change.name)
        .join(Result, TestRun.result_id == Result.id)
        .join(Change, Result.change_id == Change.id)
        .where(TestRun.repository == repository, TestRun.test.in_(tests), TestRun.outcome != "deselected")
    )
    return [
        PastRun(
            test=run.test,
            time=result.created_at,
            pipeline=result.pipeline_id,
            repository=repository,
            change=change,
            commit=result.commit,
            platform=result.platform,
            outcome=run.outcome,
            seconds=run.seconds,
            message="" if run.outcome == "passed" else _message(result, run.test),
        )
        for run, result, change in session.execute(query.order_by(TestRun.id.desc()).limit(limit))
    ]


def unfinished_changes(session: Session) -> set[int]:
    """Return the ids of the changes that have a running pipeline or a live job."""
    running = select(Pipeline.change_id).filter_by(state="running")
    return set(session.scalars(running.union(select(Job.change_id).where(Job.state.in_(LIVE_STATES)))))


def _message(result: Result, test: str) -> str:
    return next((report.message for report in result.tests if report.id == test), "")
