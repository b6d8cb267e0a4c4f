"""The inbox: each change's queue of events, in order of arrival."""

from collections.abc import Collection, Iterator, Sequence
from datetime import datetime

from sqlalchemy import bindparam, func, insert, select, union, update
from sqlalchemy.orm import Session, defer

from bot.forges.base import CommentEvent, Event, PullRequestEvent, RerunRequest
from bot.store.changes import ChangeFilter
from bot.store.database import insert_into
from bot.store.models import AdminCommand, Change, InboxEvent, Message, Pipeline, SeenHead

_UNHANDLED = InboxEvent.handled_at.is_(None)
# These run for every webhook, and building a statement takes longer than running it.
_INSERT_EVENT = {
    dialect: insert_into(dialect, InboxEvent)
    .on_conflict_do_nothing(index_elements=["key"])
    .returning(InboxEvent.id)
    for dialect in ("sqlite", "postgresql")
}
_INSERT_HEAD = insert(SeenHead).values(after_event=select(func.max(InboxEvent.id)).scalar_subquery())
_NEXT_EVENTS = select(func.min(InboxEvent.id)).where(_UNHANDLED).group_by(InboxEvent.change_id)
_CHANGES_WITH_WORK = union(
    select(InboxEvent.change_id).where(
        InboxEvent.id.in_(_NEXT_EVENTS), InboxEvent.due_at <= bindparam("now")
    ),
    select(Change.id).where(Change.dirty),
    select(Message.change_id).where(Message.due_at <= bindparam("now")),
)


def comment_key(comment: CommentEvent) -> str:
    """Return the key of a comment as first written. An edit's key is this, a colon and a digest."""
    return f"comment:{comment.repository}:{comment.comment_id}"


def add_event(
    session: Session, change: Change, event: Event | AdminCommand, *, key: str, now: datetime
) -> int | None:
    """Append an event to a change's queue. Return its id, or None if its key is already stored."""
    connection = session.connection()
    row = {"key": key, "change_id": change.id, "event": event, "received_at": now, "due_at": now}
    event_id: int | None = connection.scalar(_INSERT_EVENT[connection.dialect.name], row)
    if event_id is not None and isinstance(event, PullRequestEvent):
        add_seen_head(session, change, event.head, at=event.updated_at)
    return event_id


def add_seen_head(session: Session, change: Change, commit: str, *, at: datetime) -> None:
    """Record that a commit was the pull request's head at this time, and after which event we learned it."""
    session.connection().execute(_INSERT_HEAD, {"change_id": change.id, "commit": commit, "at": at})


def seen_heads(session: Session, change: Change) -> Sequence[SeenHead]:
    """Return the heads that a pull request has had, oldest first."""
    query = select(SeenHead).filter_by(change_id=change.id)
    return session.scalars(query.order_by(SeenHead.at, SeenHead.id)).all()


def changes_with_work(session: Session, own: ChangeFilter, now: datetime) -> list[int]:
    """Return the ids of the changes whose next event or message is due, or whose jobs have changed state."""
    # In the WHERE clause, `own` could make the database scan every change that there has ever been.
    query = select(Change.id, own).where(Change.id.in_(_CHANGES_WITH_WORK)).order_by(Change.id)
    rows = session.connection().execute(query, {"now": now})
    return [change_id for change_id, is_own in rows if is_own]


def next_event(session: Session, change_id: int) -> InboxEvent | None:
    """Return the oldest unhandled event, without loading its `event` column, which may be unreadable."""
    query = select(InboxEvent).where(_UNHANDLED, InboxEvent.change_id == change_id).order_by(InboxEvent.id)
    return session.scalar(query.options(defer(InboxEvent.event)).limit(1))


def unhandled_events(
    session: Session, change: Change, *, skip: int = 0, limit: int | None = None
) -> Iterator[tuple[int, Event | AdminCommand]]:
    """Yield a change's unhandled events with their ids, oldest first."""
    query = select(InboxEvent.id, InboxEvent.event).where(_UNHANDLED, InboxEvent.change_id == change.id)
    rows = session.connection().execute(query.order_by(InboxEvent.id).offset(skip).limit(limit))
    return ((row.id, row.event) for row in rows)


def stored_merge_groups(session: Session, repository: str) -> Sequence[Change]:
    """Return the merge groups that are stored as existing, or that have an event waiting."""
    waiting = Change.id.in_(select(InboxEvent.change_id).where(_UNHANDLED))
    query = select(Change).filter_by(repository=repository, kind="merge_group")
    return session.scalars(query.where(Change.open | waiting)).all()


def targeted_branches(session: Session, repository: str) -> list[str]:
    """Return the base branches of the open pull requests."""
    query = select(Change.base_branch).filter_by(repository=repository, kind="pull_request", open=True)
    return [branch for branch in session.scalars(query.distinct()) if branch]


def mark_handled(session: Session, event_ids: Collection[int], now: datetime) -> None:
    session.execute(update(InboxEvent).where(InboxEvent.id.in_(event_ids)).values(handled_at=now))


def postpone_event(session: Session, event_id: int, *, until: datetime, attempts: int, error: str) -> None:
    event = update(InboxEvent).filter_by(id=event_id)
    session.execute(event.values(due_at=until, attempts=attempts, error=error))


def other_versions(
    session: Session, comment: CommentEvent, change: Change, event_id: int
) -> list[CommentEvent]:
    """Return a comment's original text, and the edits that were stored before the event `event_id`."""
    key = comment_key(comment)
    earlier_edit = InboxEvent.key.startswith(f"{key}:", autoescape=True) & (InboxEvent.id < event_id)
    query = select(InboxEvent.event).where(
        InboxEvent.change_id == change.id, InboxEvent.id != event_id, (InboxEvent.key == key) | earlier_edit
    )
    return [event for event in session.scalars(query) if isinstance(event, CommentEvent)]


def pipeline_to_rerun(session: Session, request: RerunRequest) -> Pipeline | None:
    """Return the pull request's pipeline whose check was clicked, or else the commit's newest full one."""
    query = select(Pipeline).filter_by(commit=request.commit).where(Pipeline.command != "kill")
    query = query.join(Change, Pipeline.change_id == Change.id).where(Change.repository == request.repository)
    clicked = session.scalar(query.where(Pipeline.id == request.pipeline))
    if clicked is not None:
        return clicked if clicked.change.kind == "pull_request" else None
    query = query.where(Change.kind == "pull_request")
    return session.scalar(
        query.order_by(Change.open.desc(), Pipeline.decides.desc(), Pipeline.id.desc()).limit(1)
    )


def command_of(session: Session, pipeline: Pipeline) -> CommentEvent | None:
    """Return the comment that started a pipeline, unless retention has deleted it."""
    event = session.scalar(select(InboxEvent.event).filter_by(id=pipeline.event_id))
    return event if isinstance(event, CommentEvent) and event.arguments is None else None
