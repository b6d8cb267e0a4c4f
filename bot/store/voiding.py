"""Voids results, so that they are never reused, and finds the pipelines that relied on them."""

from collections.abc import Mapping, Sequence
from datetime import datetime

from sqlalchemy import ColumnElement, and_, func, or_, select, update
from sqlalchemy.orm import Session

from bot.store.models import Change, Job, Pipeline, Result, Shard, ShardEntry
from pipelines.planning.fingerprints import reuse_key
from pipelines.planning.verdict import REUSABLE

ResultFilter = ColumnElement[bool]

_ORIGINS = {"platform": Job.platform, "node": Job.node, "repository": Change.repository}


def stored_origins(session: Session, kind: str) -> list[str]:
    """Return every stored "platform", "node" or "repository"."""
    return [name for name in session.scalars(select(_ORIGINS[kind]).distinct()) if name]


def results_from(
    origins: Mapping[str, str], *, since: datetime | None, until: datetime | None
) -> ResultFilter:
    """Select results by time, and by any of the "platform", "node" and "repository" of their job."""
    jobs = select(Job.id).join(Change).where(*(_ORIGINS[kind] == name for kind, name in origins.items()))
    if until:
        # A job that ran before `until` is affected, even if its results were stored later.
        jobs = jobs.where(func.coalesce(Job.submitted_at, Job.created_at) < until)
    return and_(Result.job_id.in_(jobs), *([Result.created_at >= since] if since else []))


def passes_like(result: Result) -> ResultFilter:
    """Select the reusable results that have this one's change and reuse key."""
    same = (
        Result.change_id == result.change_id,
        (Result.reuse_key == reuse_key(result.fingerprint)) | (Result.id == result.id),
    )
    return and_(*same, Result.outcome.in_(REUSABLE))


def commits_relying_on(session: Session, results: ResultFilter) -> list[tuple[int, str]]:
    """Return the change id and commit of each passed full run or override that used one of the results."""
    unvoided = select(Result.id).where(results, Result.voided_at.is_(None))
    users = select(Shard.pipeline_id).join(ShardEntry).where(ShardEntry.result_id.in_(unvoided))
    query = select(Pipeline.change_id, Pipeline.commit).filter_by(decides=True, state="success")
    rows = session.execute(query.where(or_(Pipeline.id.in_(users), Pipeline.source_id.in_(users))).distinct())
    return [(change_id, commit) for change_id, commit in rows]


def mark_voided(session: Session, results: ResultFilter, *, reason: str, now: datetime) -> int:
    """Void the results, and return how many of them were not from runs on a merge base."""
    unvoided = update(Result).where(
        Result.id.in_(select(Result.id).where(results, Result.voided_at.is_(None)))
    )
    return sum(session.scalars(unvoided.values(voided_at=now, void_reason=reason).returning(Result.vouches)))


def rests_on_voided_result(session: Session, pipeline: Pipeline) -> bool:
    return bool(resting_on_voided_results(session, [pipeline]))


def resting_on_voided_results(session: Session, pipelines: Sequence[Pipeline]) -> set[int]:
    """Return the numbers of those that used a voided result, or that reuse a pipeline which did."""
    sources = {pipeline.id: {pipeline.id, pipeline.source_id or pipeline.id} for pipeline in pipelines}
    voided = (
        select(ShardEntry.id)
        .join(Shard)
        .join(Result, ShardEntry.result_id == Result.id)
        .where(Shard.pipeline_id == Pipeline.id, Result.voided_at.is_not(None))
    )
    asked = Pipeline.id.in_(set().union(*sources.values()))
    found = set(session.scalars(select(Pipeline.id).where(asked, voided.exists())))
    return {number for number, own in sources.items() if own & found}
