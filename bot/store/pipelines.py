"""Queries about a change's pipelines."""

from collections.abc import Collection, Sequence

from sqlalchemy import ColumnElement, Select, func, select
from sqlalchemy.orm import Session

from bot.forges.base import CommentEvent
from bot.store.models import Change, InboxEvent, Pipeline, Shard

_RECENT_PIPELINES = 30


def _newest_first(change: Change, *conditions: ColumnElement[bool]) -> Select[Pipeline]:
    return select(Pipeline).where(Pipeline.change_id == change.id, *conditions).order_by(Pipeline.id.desc())


def _newest(session: Session, change: Change, *conditions: ColumnElement[bool]) -> Pipeline | None:
    return session.scalar(_newest_first(change, *conditions).limit(1))


def latest_pipeline(session: Session, change: Change) -> Pipeline | None:
    """Return the newest pipeline, other than that of a `kill`."""
    return _newest(session, change, Pipeline.command != "kill")


def running_pipeline(session: Session, change: Change) -> Pipeline | None:
    """Return the running pipeline. There is at most one, since starting another ends it."""
    return _newest(session, change, Pipeline.state == "running")


def deciding_pipeline(session: Session, change: Change, commit: str) -> Pipeline | None:
    """Return the newest full run or override of a commit, which decides its gate."""
    return _newest(session, change, Pipeline.commit == commit, Pipeline.decides.is_(True))


def passed_full_runs(session: Session, change: Change) -> Sequence[Pipeline]:
    """Return the full runs that passed, newest first."""
    query = _newest_first(change).filter_by(command="run", decides=True, state="success")
    return session.scalars(query).all()


def passed_on_same_commit(session: Session, pipeline: Pipeline) -> Sequence[Pipeline]:
    """Return the change's passed pipelines with this one's commit and base branch, newest first."""
    query = _newest_first(pipeline.change).filter_by(commit=pipeline.commit, base_branch=pipeline.base_branch)
    return session.scalars(query.filter_by(state="success")).all()


def runs_of_commit(session: Session, change: Change, commit: str) -> Sequence[Pipeline]:
    """Return a commit's recent runs against the change's base branch, newest first."""
    query = _newest_first(change).filter_by(command="run", commit=commit, base_branch=change.base_branch)
    return session.scalars(query.limit(_RECENT_PIPELINES)).all()


def required_stages(session: Session, change: Change, commit: str) -> list[str]:
    """Return the stages that earlier full runs chose for this commit, which therefore stay required."""
    earlier = select(Pipeline.chosen).filter_by(
        change_id=change.id, commit=commit, decides=True, base_branch=change.base_branch
    )
    return sorted({name for chosen in session.scalars(earlier) for name in chosen})


def last_commit_tested(session: Session, change: Change, stages: Collection[str]) -> str | None:
    """Return the newest commit at or after which each of these stages has finished a run.

    That may be older than the last pipeline's commit, which can have left a stage out or lost its job.
    """
    recent = (
        _newest_first(change, Pipeline.decides.is_(True))
        .with_only_columns(Pipeline.id)
        .limit(_RECENT_PIPELINES)
    )
    finished = (
        select(Shard.stage, Shard.pipeline_id)
        .where(Shard.pipeline_id.in_(recent), Shard.stage.in_(stages))
        .group_by(Shard.stage, Shard.pipeline_id)
        .having(func.count() == func.count().filter(Shard.state.in_(("passed", "failed"))))
        .order_by(Shard.pipeline_id)
    )
    latest = {row.stage: row.pipeline_id for row in session.execute(finished)}
    return session.get_one(Pipeline, min(latest.values())).commit if latest else None


def last_obeyed_comment(session: Session, change: Change) -> CommentEvent | None:
    """Return the newest comment that started a pipeline."""
    events = select(InboxEvent.event).join(Pipeline, Pipeline.event_id == InboxEvent.id)
    newest_first = events.where(Pipeline.change_id == change.id).order_by(Pipeline.id.desc())
    found = session.scalars(newest_first.limit(_RECENT_PIPELINES)).all()
    return next((event for event in found if isinstance(event, CommentEvent)), None)


def has_requested_a_pipeline(session: Session, repository: str, user: str) -> bool:
    query = select(Pipeline.id).filter_by(requested_by=user).join(Change).filter_by(repository=repository)
    return session.scalar(query.limit(1)) is not None
