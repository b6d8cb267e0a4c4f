"""Comments and statuses are stored with the change that they report, and sent from here."""

import logging
import secrets
from dataclasses import replace
from datetime import datetime, timedelta

from sqlalchemy import select
from sqlalchemy.orm import Session

from bot.forges.base import ForgeError, Status, Thread
from bot.service.context import Context, Desk
from bot.store.models import Change, Message

log = logging.getLogger(__name__)

# GitHub counts edits towards its limits, so progress is gathered up.
EDIT_PAUSE = timedelta(seconds=20)
_LONGEST_PAUSE = 600
_SHORTEST_SECRET = 8


def backoff(attempts: int, error: Exception) -> timedelta:
    """Say how long to wait after a number of failures in a row."""
    asked = error.retry_after if isinstance(error, ForgeError) else None
    return timedelta(seconds=asked or min(2 ** min(attempts - 1, 20), _LONGEST_PAUSE))


def say(
    desk: Desk,
    session: Session,
    change: Change,
    *,
    key: str,
    body: str,
    commit: str | None = None,
    issue: str | None = None,
    urgent: bool = False,
) -> None:
    """Queue a comment, or an edit of the one with that key. On a branch, it goes to `commit`."""
    body = _redacted(desk, body)
    message = _message(session, change, key, commit)
    message.issue, message.urgent = issue, urgent
    if message.body != body:
        message.body = body
        paused = message.sent_at + EDIT_PAUSE if message.sent_at else desk.now()
        _queue(message, max(paused, desk.now()))


def set_status(desk: Desk, session: Session, change: Change, commit: str, status: Status) -> None:
    """Queue a status. One row stands for it, so an older state can never overtake a newer one."""
    message = _message(session, change, f"status:{change.repository}:{commit}:{status.context}", commit)
    status = replace(status, description=_redacted(desk, status.description))
    message.urgent = True
    if message.status != status:
        message.status = status
        _queue(message, desk.now())


def hurry(desk: Desk, session: Session, key: str) -> None:
    """Send a comment's last edit without the usual pause."""
    message = session.scalar(select(Message).filter_by(key=key))
    if message is not None and message.due_at is not None and not message.attempts:
        message.due_at = desk.now()


def deliver(context: Context, change_id: int) -> bool:
    """Send what is due: statuses first, then comments in their order. Say whether anything was tried."""
    with context.database.read() as session:
        change = session.get_one(Change, change_id)
        unsent = select(Message).where(Message.change_id == change_id, Message.due_at.is_not(None))
        messages = session.scalars(unsent.order_by(Message.status.is_(None), Message.id)).all()
    tried = False
    held_until = None
    for message in messages:
        assert message.due_at is not None
        new_comment = message.status is None and message.remote_id is None
        due: datetime | None = message.due_at
        if new_comment and held_until is not None:
            _postpone(context, message, held_until)
        elif message.due_at <= context.now():
            tried = True
            due = _send(context, change, message)
        if new_comment and held_until is None:
            # The comments behind one that could not be posted wait for it.
            held_until = due
    return tried


def _message(session: Session, change: Change, key: str, commit: str | None) -> Message:
    message = session.scalar(select(Message).filter_by(key=key))
    if message is None:
        marker = f"<!-- stagebot:{secrets.token_hex(8)} -->"
        message = Message(key=key, change_id=change.id, commit=commit, marker=marker, version=0, attempts=0)
        session.add(message)
    return message


def _queue(message: Message, due: datetime) -> None:
    message.version += 1
    if message.due_at is None:
        message.due_at = due


def _redacted(desk: Desk, text: str) -> str:
    for secret in desk.settings.secrets:
        for line in secret.splitlines():
            if len(line) >= _SHORTEST_SECRET:
                text = text.replace(line, "***")
    return text


def _postpone(context: Context, message: Message, until: datetime) -> None:
    if message.due_at != until:
        with context.database.write() as session:
            session.get_one(Message, message.id).due_at = until


def _send(context: Context, change: Change, message: Message) -> datetime | None:
    """Try one message, and give the time to try again if that failed."""
    # Counted first: if we die in the call, the next try knows that it may have gone through.
    with context.database.write() as session:
        session.get_one(Message, message.id).attempts += 1
    remote_id = message.remote_id
    try:
        remote_id = _call_forge(context, change, message)
    except ForgeError as error:
        if not error.permanent:
            log.warning("message %s will be sent again: %s", message.key, error)
            retry_at = context.now() + backoff(message.attempts + 1, error)
            _postpone(context, message, retry_at)
            return retry_at
        log.error("message %s cannot be sent: %s", message.key, error)
    with context.database.write() as session:
        stored = session.get_one(Message, message.id)
        stored.remote_id, stored.sent_at, stored.attempts = remote_id, context.now(), 0
        if stored.version == message.version:
            stored.due_at = None
    return None


def _call_forge(context: Context, change: Change, message: Message) -> str | None:
    forge = context.forge
    if message.status is not None:
        assert message.commit is not None
        forge.set_status(change.repository, message.commit, message.status)
        return None
    if message.issue or change.kind == "pull_request":
        thread = Thread(repository=change.repository, number=message.issue or change.name)
    else:
        thread = Thread(repository=change.repository, commit=message.commit)
    body = f"{message.body}\n\n{message.marker}"
    remote_id = message.remote_id or (
        forge.find_comment(thread, message.marker) if message.attempts else None
    )
    if remote_id is None:
        return forge.post_comment(thread, body)
    forge.edit_comment(thread, remote_id, body)
    return remote_id
