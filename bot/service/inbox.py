"""Events are stored before they are acknowledged, each once however often it arrives."""

import logging
from datetime import datetime, timedelta

from sqlalchemy import select
from sqlalchemy.orm import Session

from bot.forges.base import BranchPushed, Commented, Event, PullRequestChanged
from bot.service.context import Context
from bot.store.changes import ensure_change
from bot.store.models import Change, Cursor, InboxEvent, Sighting

log = logging.getLogger(__name__)

# Covers the skew between our clock and the forge's, and a comment that was still being written down there.
_POLL_OVERLAP = timedelta(minutes=5)


def accept(context: Context, event: Event, delivery: str) -> bool:
    """Store an event that concerns us, and say whether it was new."""
    if event.repository not in context.settings.repositories:
        return False
    key = f"delivery:{delivery}"
    if isinstance(event, Commented):
        if "/bot" not in event.body.lower():
            return False
        # One comment can arrive under several delivery ids, and from a poll.
        key = f"comment:{event.repository}:{event.comment_id}"
    if isinstance(event, BranchPushed) and not context.settings.tests_pushes_to(event.branch):
        return False
    with context.database.write() as session:
        if isinstance(event, BranchPushed):
            change = ensure_change(session, event.repository, "branch", event.branch)
        else:
            change = ensure_change(session, event.repository, "pull_request", event.number)
        return store(session, change, event, key=key, now=context.now()) is not None


def store(session: Session, change: Change, event: Event, *, key: str, now: datetime) -> InboxEvent | None:
    """Add an event to a change's queue, unless one with that key has been seen."""
    if session.scalar(select(InboxEvent.id).filter_by(key=key)) is not None:
        return None
    stored = InboxEvent(key=key, change_id=change.id, event=event, received_at=now, due_at=now)
    session.add(stored)
    session.flush()
    if isinstance(event, PullRequestChanged):
        session.add(
            Sighting(change_id=change.id, commit=event.head, at=event.updated_at, after_event=stored.id)
        )
    return stored


def catch_up(context: Context, repository: str) -> None:
    """Fetch the comments whose webhooks never came. None from before the first start, or too long ago."""
    now = context.now()
    with context.database.write() as session:
        cursor = session.get(Cursor, repository)
        if cursor is None:
            session.add(Cursor(repository=repository, first_start=now, polled_at=now))
            return
    oldest = now - timedelta(minutes=context.settings.catch_up_minutes)
    # The forge's clock has whole seconds.
    since = max(cursor.polled_at - _POLL_OVERLAP, cursor.first_start, oldest).replace(microsecond=0)
    for comment in context.forge.comments_since(repository, since):
        if comment.created_at >= since and accept(context, comment, ""):
            log.info("comment %s on %s#%s came by polling", comment.comment_id, repository, comment.number)
    with context.database.write() as session:
        session.get_one(Cursor, repository).polled_at = now
