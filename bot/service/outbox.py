"""Comments and statuses are stored with the change that they report, and sent from here."""

import logging
import secrets
from dataclasses import replace
from datetime import datetime, timedelta

from sqlalchemy import delete, select
from sqlalchemy.orm import Session

from bot.forges.base import ForgeError, Status, Thread
from bot.service import allowance, logs, metrics
from bot.service.context import Context, Desk
from bot.service.secrecy import redacted
from bot.store.errors import StoreUnavailable
from bot.store.models import Change, ForgeWrite, Message

log = logging.getLogger(__name__)

# GitHub counts edits towards its limits, so progress is gathered up.
EDIT_PAUSE = timedelta(seconds=20)
# Longer than a request can be on its way, so whoever takes over from a sender that died finds its comment.
CLAIM_TIME = timedelta(seconds=30)
_LONGEST_PAUSE = 600
# After this many tries, about an hour, a comment no longer holds back those behind it.
_TRIES_IN_ORDER = 15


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
    """Queue a comment, or an edit of the one with that key. On a branch, it goes to `commit`.

    An urgent comment may pass those that wait for the allowance. If its key is `X:end`, it drops `X:start`
    by doing so.
    """
    body = redacted(body, desk.settings.secrets)
    message = _message(session, change, key, commit)
    message.issue, message.urgent = issue, urgent
    if message.body != body:
        message.body = body
        paused = message.sent_at + EDIT_PAUSE if message.sent_at else desk.now()
        _queue(message, max(paused, desk.now()))


def set_status(desk: Desk, session: Session, change: Change, commit: str, status: Status) -> None:
    """Queue a status. One row stands for it, so an older state can never overtake a newer one."""
    message = _message(session, change, f"status:{change.repository}:{commit}:{status.context}", commit)
    status = replace(status, description=redacted(status.description, desk.settings.secrets))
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
    """Send what is due: statuses first, then comments in their order. Say whether anything was due."""
    with context.database.read() as session:
        unsent = select(Message).where(Message.change_id == change_id, Message.due_at.is_not(None))
        messages = session.scalars(unsent.order_by(Message.status.is_(None), Message.id)).all()
        if not any(message.due_at and message.due_at <= context.now() for message in messages):
            return False
        change = session.get_one(Change, change_id)
    # The new comments that could not be posted. Those behind them wait.
    ahead: list[Message] = []
    for message in messages:
        assert message.due_at is not None
        new_comment = message.status is None and message.remote_id is None
        holding = [m.due_at for m in ahead if m.due_at and new_comment and not _may_pass(message, m)]
        with logs.about(message.key):
            if message.due_at <= context.now():
                if holding:
                    _postpone(context, message, max(holding))
                else:
                    _send(context, change, message)
        if new_comment and message.due_at is not None and message.attempts < _TRIES_IN_ORDER:
            ahead.append(message)
    return True


def _may_pass(message: Message, earlier: Message) -> bool:
    return message.urgent and not earlier.urgent and not earlier.attempts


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


def _untouched(session: Session, seen: Message) -> Message | None:
    """Give the stored message, unless another sender has been at it since we saw it."""
    stored = session.get_one(Message, seen.id)
    marks = [(m.attempts, m.due_at, m.sent_at) for m in (stored, seen)]
    return stored if marks[0] == marks[1] else None


def _postpone(context: Context, message: Message, until: datetime, *, attempts: int | None = None) -> None:
    with context.database.write() as session:
        if stored := _untouched(session, message):
            stored.due_at = message.due_at = until
            stored.attempts = message.attempts = message.attempts if attempts is None else attempts


def _send(context: Context, change: Change, message: Message) -> None:
    """Try one message, and leave its `due_at` and `attempts` as they are stored afterwards."""
    tries, write = message.attempts + 1, None
    remote_id = message.remote_id
    try:
        # An earlier try may have gone through. The claim comes after this look, so no slow look outlasts it.
        if message.attempts and message.status is None and remote_id is None:
            remote_id = context.forge.find_comment(_thread(change, message), message.marker)
        claimed, write = _claim(context, message)
        if not claimed:
            return
        remote_id = _call_forge(context, change, message, remote_id)
        metrics.MESSAGES.labels("sent").inc()
    except StoreUnavailable:
        raise
    except Exception as error:
        if not (isinstance(error, ForgeError) and error.permanent):
            _try_later(context, message, error, tries=tries, write=write)
            return
        log.error("it cannot be sent: %s", error)
        metrics.MESSAGES.labels("dropped").inc()
    _note_sent(context, message, remote_id)


def _claim(context: Context, message: Message) -> tuple[bool, ForgeWrite | None]:
    """Make the message ours for a while, unless another sender has it or the allowance is used up."""
    with context.database.write() as session:
        stored = _untouched(session, message)
        if stored is None:
            return False, None
        write = None if context.terminal else allowance.spend(context, session, stored)
        if isinstance(write, datetime):
            stored.due_at = message.due_at = write
            return False, None
        # Counted first: if we die in the call, the next try knows that it may have gone through.
        stored.attempts = message.attempts = message.attempts + 1
        stored.due_at = message.due_at = context.now() + CLAIM_TIME
        message.version, message.body, message.status = stored.version, stored.body, stored.status
        if message.key.endswith(":end"):
            start = select(Message).filter_by(key=f"{message.key[:-3]}start", remote_id=None, attempts=0)
            if overtaken := session.scalar(start):
                overtaken.due_at, overtaken.sent_at = None, context.now()
        return True, write


def _try_later(
    context: Context, message: Message, error: Exception, *, tries: int, write: ForgeWrite | None
) -> None:
    log.warning("it will be sent again: %s", error, exc_info=not isinstance(error, ForgeError))
    metrics.MESSAGES.labels("failed").inc()
    if isinstance(error, ForgeError) and error.retry_after:
        # Being told to wait uses up neither a try nor the allowance.
        tries = max(1, tries - 1)
        if write is not None:
            with context.database.write() as session:
                session.execute(delete(ForgeWrite).filter_by(id=write.id))
    _postpone(context, message, context.now() + backoff(tries, error), attempts=tries)


def _note_sent(context: Context, message: Message, remote_id: str | None) -> None:
    with context.database.write() as session:
        ours = _untouched(session, message) is not None
        stored = session.get_one(Message, message.id)
        stored.remote_id = stored.remote_id or remote_id
        if ours:
            stored.sent_at, stored.attempts = context.now(), 0
            stored.due_at = None if stored.version == message.version else context.now()
        else:
            # We outlasted our claim, and may have overwritten something newer.
            _queue(stored, context.now())
    message.due_at = None


def _thread(change: Change, message: Message) -> Thread:
    if message.issue or change.kind == "pull_request":
        return Thread(repository=change.repository, number=message.issue or change.name)
    return Thread(repository=change.repository, commit=message.commit)


def _call_forge(context: Context, change: Change, message: Message, remote_id: str | None) -> str | None:
    if message.status is not None:
        assert message.commit is not None
        context.forge.set_status(change.repository, message.commit, message.status)
        return None
    thread, body = _thread(change, message), f"{message.body}\n\n{message.marker}"
    if remote_id is None:
        return context.forge.post_comment(thread, body)
    context.forge.edit_comment(thread, remote_id, body)
    return remote_id
