"""Queries about changes and their pipelines."""

from collections.abc import Collection, Sequence

from sqlalchemy import ColumnElement, Select, func, select
from sqlalchemy.orm import Session

from bot.forges.base import Commented, Reply
from bot.store.models import Change, ChangeKind, InboxEvent, Job, Message, Pipeline, Result, Shard, ShardEntry
from bot.store.models.pipelines import LIVE_STATES

_RECENT_PIPELINES = 30


def find_change(session: Session, repository: str, kind: ChangeKind, name: str) -> Change | None:
    return session.scalar(select(Change).filter_by(repository=repository, kind=kind, name=name))


def ensure_change(session: Session, repository: str, kind: ChangeKind, name: str) -> Change:
    change = find_change(session, repository, kind, name)
    if change is None:
        change = Change(repository=repository, kind=kind, name=name)
        session.add(change)
        session.flush()
    return change


def base_of(session: Session, change: Change) -> Change | None:
    """Give the branch whose results a pull request may reuse."""
    if change.kind == "branch" or change.base_branch is None:
        return None
    return find_change(session, change.repository, "branch", change.base_branch)


def pipelines_of(change: Change, *conditions: ColumnElement[bool]) -> Select[Pipeline]:
    """Select a change's pipelines, newest first."""
    return select(Pipeline).where(Pipeline.change_id == change.id, *conditions).order_by(Pipeline.id.desc())


def latest_pipeline(session: Session, change: Change, *conditions: ColumnElement[bool]) -> Pipeline | None:
    return session.scalar(pipelines_of(change, *conditions).limit(1))


def running_pipeline(session: Session, change: Change) -> Pipeline | None:
    """Give the one pipeline that runs: starting another ends it."""
    return latest_pipeline(session, change, Pipeline.state == "running")


def deciding_pipeline(session: Session, change: Change, commit: str) -> Pipeline | None:
    return latest_pipeline(session, change, Pipeline.commit == commit, Pipeline.decides.is_(True))


def required_stages(session: Session, change: Change, commit: str) -> list[str]:
    """Name the stages that earlier full runs chose for this commit, which therefore stay required."""
    earlier = select(Pipeline.chosen).filter_by(
        change_id=change.id, commit=commit, decides=True, base_branch=change.base_branch
    )
    return sorted({name for chosen in session.scalars(earlier) for name in chosen})


def last_commit_tested(session: Session, change: Change, stages: Collection[str]) -> str | None:
    """Give the commit of the latest pipeline since which none of these stages can have broken unseen.

    A stage may have sat recent pipelines out, or lost its job in them.
    """
    recent = (
        pipelines_of(change, Pipeline.decides.is_(True))
        .with_only_columns(Pipeline.id)
        .limit(_RECENT_PIPELINES)
    )
    judged = (
        select(Shard.stage, Shard.pipeline_id)
        .where(Shard.pipeline_id.in_(recent), Shard.stage.in_(stages))
        .group_by(Shard.stage, Shard.pipeline_id)
        .having(func.count() == func.count().filter(Shard.state.in_(("passed", "failed"))))
        .order_by(Shard.pipeline_id)
    )
    latest = {row.stage: row.pipeline_id for row in session.execute(judged)}
    return session.get_one(Pipeline, min(latest.values())).commit if latest else None


def live_jobs(session: Session, change: Change) -> Sequence[Job]:
    return session.scalars(select(Job).where(Job.change_id == change.id, Job.state.in_(LIVE_STATES))).all()


def rests_on_voided_result(session: Session, pipeline: Pipeline) -> bool:
    pipelines = [pipeline.id, pipeline.source_id or pipeline.id]
    voided = (
        select(ShardEntry.id)
        .join(Shard)
        .join(Result, ShardEntry.result_id == Result.id)
        .where(Shard.pipeline_id.in_(pipelines), Result.voided_at.is_not(None))
    )
    return session.scalar(voided.limit(1)) is not None


def last_obeyed_comment(session: Session, change: Change) -> Commented | None:
    """Give the comment behind the newest pipeline that a comment made."""
    events = select(InboxEvent.event).join(Pipeline, Pipeline.event_id == InboxEvent.id)
    newest_first = events.where(Pipeline.change_id == change.id).order_by(Pipeline.id.desc())
    found = session.scalars(newest_first.limit(_RECENT_PIPELINES)).all()
    return next((event for event in found if isinstance(event, Commented)), None)


def forgotten_replies(session: Session, change: Change, replies: Sequence[Reply]) -> list[Reply]:
    """Give those of the bot's comments that this database did not send, such as the ones since its backup."""
    markers = {reply.marker.text for reply in replies}
    known = set(
        session.scalars(
            select(Message.marker).where(Message.change_id == change.id, Message.marker.in_(markers))
        )
    )
    return [reply for reply in replies if reply.marker.text not in known]
