"""Queries about merge groups: their order, and the results and jobs that they share."""

from collections.abc import Collection, Iterable, Iterator, Sequence
from datetime import datetime

from sqlalchemy import ColumnElement, Select, select, update
from sqlalchemy.orm import Session

from bot.pipeline_notes import QueuedPullRequest
from bot.store.changes import find_change
from bot.store.models import Change, InboxEvent, Job, Pipeline, Shard, ShardEntry
from bot.store.models.changes import GroupSources
from pipelines.planning.verdict import UNFINISHED


def group_pipelines(repository: str, base_branch: str, *conditions: ColumnElement[bool]) -> Select[Pipeline]:
    """Select the pipelines of a branch's merge queue, oldest first."""
    query = select(Pipeline).join(Change).where(Change.repository == repository, Change.kind == "merge_group")
    return query.where(Pipeline.base_branch == base_branch, *conditions).order_by(Pipeline.id)


def running_groups(session: Session, change: Change) -> Sequence[Pipeline]:
    """Return the running pipelines in a group's or branch's queue. Each comes after those that it holds."""
    query = group_pipelines(change.repository, change.base_branch or "", Pipeline.state == "running")
    return session.scalars(query).all()


def pipelines_of_groups(
    session: Session, repository: str, base_branch: str, commits: Collection[str]
) -> dict[str, Pipeline]:
    """Return the newest pipeline of each of these commits that is, or was, a merge group."""
    found = session.scalars(group_pipelines(repository, base_branch, Pipeline.commit.in_(commits)))
    return {pipeline.commit: pipeline for pipeline in found}


def groups_ahead(session: Session, pipeline: Pipeline) -> Iterator[Pipeline]:
    """Yield the pipelines of the groups ahead of this one that have not landed, nearest first."""
    repository, branch = pipeline.change.repository, pipeline.base_branch
    while pipeline.notes.group and (parent := pipeline.notes.group.parent):
        pipeline = pipelines_of_groups(session, repository, branch, [parent])[parent]
        if pipeline.landed:
            return
        yield pipeline


def has_earlier_group_event(session: Session, change: Change, event_id: int) -> bool:
    """Return whether another of the repository's merge groups has an older event that is still waiting."""
    query = select(InboxEvent.id).join(Change).filter_by(repository=change.repository, kind="merge_group")
    return session.scalar(query.where(InboxEvent.handled_at.is_(None), InboxEvent.id < event_id)) is not None


def has_landed(session: Session, repository: str, queued: QueuedPullRequest) -> bool:
    change = find_change(session, repository, "pull_request", queued.number)
    return change is not None and change.merged_head == queued.head


def group_sources(
    session: Session, repository: str, base_branch: str, held: Collection[QueuedPullRequest]
) -> GroupSources:
    """Return the sources of a group that holds these pull requests.

    A job's results are only as trustworthy as the code that ran in it. So another group counts only if each
    of its pull requests is in this one, with the same head, or has landed.
    """
    numbers = Change.name.in_([queued.number for queued in held])
    changes = session.scalars(select(Change).where(Change.repository == repository, numbers)).all()
    pipelines = [
        pipeline.id
        for pipeline in session.scalars(group_pipelines(repository, base_branch, numbers))
        if (group := pipeline.notes.group)
        and all(one in held or has_landed(session, repository, one) for one in group.pull_requests)
    ]
    return GroupSources(
        pull_requests=tuple(change.id for change in changes if change.kind == "pull_request"),
        groups=tuple(change.id for change in changes if change.kind == "merge_group"),
        pipelines=tuple(pipelines),
    )


def awaited_jobs(session: Session, jobs: Iterable[Job], *, besides: Pipeline | None) -> set[str | None]:
    """Return the ids of those jobs that a running pipeline other than `besides` is waiting for."""
    query = select(ShardEntry.job_id).join(Shard).join(Pipeline, Shard.pipeline_id == Pipeline.id)
    query = query.where(ShardEntry.job_id.in_([job.id for job in jobs]), Shard.state.in_(UNFINISHED))
    others = (Pipeline.state == "running", Pipeline.id != (besides.id if besides else 0))
    return set(session.scalars(query.where(*others)))


def _expired(now: datetime) -> tuple[ColumnElement[bool], ...]:
    return Job.state == "submitted", Job.kept_until <= now, Job.stop_requested_at.is_(None)


def has_unadopted_jobs(session: Session, now: datetime) -> bool:
    """Return whether a destroyed group's job has outlived the time in which it could be adopted."""
    return session.scalar(select(Job.id).where(*_expired(now)).limit(1)) is not None


def stop_unadopted_jobs(session: Session, now: datetime) -> None:
    session.execute(update(Job).where(*_expired(now)).values(stop_requested_at=now))
