"""Queries about the outbox, and about the recent writes that count against the forge's rate limit."""

from collections.abc import Sequence
from datetime import datetime

from sqlalchemy import delete, select
from sqlalchemy.orm import Session

from bot.store.models import Change, Cursor, ForgeWrite, Message


def find_message(session: Session, key: str) -> Message | None:
    return session.scalar(select(Message).filter_by(key=key))


def unsent_messages(session: Session, change_id: int) -> Sequence[Message]:
    """Return a change's unsent messages: statuses, then comments, then check runs, each as queued."""
    query = select(Message).where(Message.change_id == change_id, Message.due_at.is_not(None))
    return session.scalars(
        query.order_by(Message.status.is_(None), Message.check.is_not(None), Message.id)
    ).all()


def next_messages_to_check(
    session: Session, cursor: Cursor, limit: int, *, watched_after: datetime
) -> Sequence[Message]:
    """Return the next sent messages with a `watch_until`, in round-robin order, and move the cursor."""
    messages = session.scalars(
        select(Message)
        .join(Change)
        .where(Change.repository == cursor.repository, Message.due_at.is_(None))
        .where(Message.watch_until > watched_after)
        .order_by(Message.id <= cursor.last_message_checked, Message.id)
        .limit(limit)
    ).all()
    cursor.last_message_checked = messages[-1].id if messages else 0
    return messages


def stored_markers(session: Session, change: Change) -> set[str]:
    """Return the markers of the stored comments on a pull request, including those about its merge group."""
    query = select(Message.marker).join(Change).filter_by(repository=change.repository, name=change.name)
    query = query.where(Change.kind.in_(("pull_request", "merge_group")))
    return set(session.scalars(query))


def nth_newest_write(session: Session, installation: str, n: int) -> datetime | None:
    """Return the time of the nth newest write, counting from 1, or None if there are fewer."""
    query = select(ForgeWrite.at).filter_by(installation=installation).order_by(ForgeWrite.at.desc())
    return session.scalar(query.offset(n - 1).limit(1))


def delete_writes_until(session: Session, cutoff: datetime) -> None:
    session.execute(delete(ForgeWrite).where(ForgeWrite.at <= cutoff))


def delete_write(session: Session, write: ForgeWrite) -> None:
    session.execute(delete(ForgeWrite).filter_by(id=write.id))
