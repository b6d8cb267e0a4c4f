"""A pipeline's entries in groups that are alike, and a view made from them. There may be 10,000 entries."""

from collections.abc import Sequence
from typing import NamedTuple

from sqlalchemy import Select, func, select
from sqlalchemy.orm import Session, aliased

from bot.store.models import Job, Pipeline, Result, Shard, ShardEntry
from bot.store.pipeline_view import pipeline_view
from bot.views import EntryView, PipelineView
from pipelines.planning.model import Action
from pipelines.worker.protocol.spec_and_report import EntryOutcome


def _late_result() -> Select[int]:
    result, job = aliased(Result), aliased(Job)
    query = select(result.id).join(job, (job.id == result.job_id) & (job.change_id == result.change_id))
    query = query.where(job.id == ShardEntry.job_id, result.fingerprint == ShardEntry.fingerprint)
    return query.limit(1).correlate(ShardEntry)


# Joins an entry to its result. A job that is stopped reports after its shard has ended, so its entries never
# point at their results. Those results are kept and reused all the same, and must be shown.
ITS_RESULT = Result.id == func.coalesce(ShardEntry.result_id, _late_result().scalar_subquery())


class EntryGroup(NamedTuple):
    shard: str
    action: Action
    job: str | None
    outcome: EntryOutcome | None
    # Where the results come from, and why they were voided.
    result_job: str | None
    result_pipeline: int | None
    commit: str | None
    void_reason: str | None
    entries: int
    seconds: float | None
    example: str


def entry_groups(session: Session, pipeline: int) -> list[EntryGroup]:
    alike = (Shard.name, ShardEntry.action, ShardEntry.job_id, Result.outcome)
    origin = (Result.job_id, Result.pipeline_id, Result.commit, Result.void_reason)
    query = select(*alike, *origin, func.count(), func.sum(Result.seconds), func.min(ShardEntry.entry))
    query = query.join_from(Shard, ShardEntry).outerjoin(Result, ITS_RESULT)
    rows = session.execute(query.where(Shard.pipeline_id == pipeline).group_by(*alike, *origin))
    return [EntryGroup(*row) for row in rows]


def sampled_view(
    session: Session, pipeline: Pipeline, groups: Sequence[EntryGroup], loaded: Sequence[EntryView]
) -> PipelineView:
    """Return a view with the `loaded` entries, and an example of each group that did not fail.

    That is enough for the wording of replies, which only asks whether any other entry passed or was reused.
    """
    examples = [
        EntryView(shard=group.shard, entry=group.example, action=group.action, outcome=group.outcome)
        for group in groups
        if group.outcome not in ("failed", "error")
    ]
    return pipeline_view(session, pipeline, loaded=[*loaded, *examples])
