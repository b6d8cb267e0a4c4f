"""Lists the events, comments, statuses and polls that keep failing."""

from collections.abc import Collection
from dataclasses import dataclass
from datetime import datetime
from typing import Literal

from sqlalchemy import select
from sqlalchemy.orm import Session

from bot.store.change_name import ChangeName, change_name
from bot.store.models import Change, Cursor, InboxEvent, Message

StuckKind = Literal["event", "comment", "status", "check", "poll"]


@dataclass(frozen=True)
class Stuck:
    """Something whose last try failed, and which will be tried again. A poll has no `change`."""

    kind: StuckKind
    repository: str
    change: ChangeName | None
    since: datetime
    error: str


def list_stuck(session: Session, repositories: Collection[str]) -> list[Stuck]:
    """Return what is stuck in these repositories, oldest first."""
    events = select(Change, InboxEvent.received_at, InboxEvent.error).join(InboxEvent)
    messages = select(Change, Message.failing_since, Message.error, Message.status, Message.check).join(
        Message
    )
    stuck = [
        Stuck("event", change.repository, change_name(change), since, error)
        for change, since, error in session.execute(events.where(InboxEvent.handled_at.is_(None)))
        if error
    ]
    stuck += [
        Stuck(
            "status" if status else "check" if check else "comment",
            change.repository,
            change_name(change),
            since,
            error,
        )
        for change, since, error, status, check in session.execute(
            messages.where(Message.due_at.is_not(None))
        )
        if since and error
    ]
    stuck += [
        Stuck("poll", cursor.repository, None, cursor.polled_at, cursor.error)
        for cursor in session.scalars(select(Cursor))
        if cursor.error
    ]
    return sorted((item for item in stuck if item.repository in repositories), key=lambda item: item.since)
