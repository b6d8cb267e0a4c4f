"""Comments and statuses are stored with the change that they report, and sent from here."""

import logging
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from datetime import datetime, timedelta

from sqlalchemy import delete, select
from sqlalchemy.orm import Session

from bot.forges.base import ForgeError, Status, Thread
from bot.forges.markers import new_marker
from bot.redaction import redacted
from bot.replies.markup import one_line
from bot.service import logs, metrics
from bot.service.context import ServiceContext, StoreContext
from bot.service.outbox import rate_limit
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
# The same for one that the forge refuses, which may be for its own text.
_REFUSALS_IN_ORDER = 3
# How long an unacknowledged comment is looked for before it is posted again: after a time-out, and otherwise.
_LANDING_TIME_AFTER_TIMEOUT, _LANDING_TIME = timedelta(seconds=60), timedelta(seconds=10)
_LOOK_PAUSE = timedelta(seconds=5)
# What lands later than that is undone by the poll, for this long.
_WATCH_TIME = timedelta(minutes=10)
# A locked thread or an archived repository refuses for good. The poll still repairs an open head's status.
_DROP_REFUSED_AFTER = timedelta(days=3)

# Called with a commit before its green is sent. It may queue another status in that one's place.
GreenCheck = Callable[[ServiceContext, Change, str], None]


def backoff(attempts: int, error: Exception) -> timedelta:
    """Say how long to wait after a number of failures in a row."""
    asked = error.retry_after if isinstance(error, ForgeError) else None
    return timedelta(seconds=asked or min(2 ** min(attempts - 1, 20), _LONGEST_PAUSE))


def say(
    desk: StoreContext,
    session: Session,
    change: Change,
    *,
    key: str,
    body: str,
    commit: str | None = None,
    issue: str | None = None,
    urgent: bool = False,
    answers: str | None = None,
) -> None:
    """Queue a comment, or an edit of the one with that key. On a branch, it goes to `commit`.

    An urgent comment may pass those that wait for the allowance. If its key is `X:end`, it drops `X:start`
    by doing so. `answers` is the id of the comment whose command this replies to.
    """
    body = redacted(body, desk.settings.secrets)
    message = _message(session, change, key, commit, answers=answers)
    message.issue, message.urgent = issue, urgent
    if message.body != body:
        message.body = body
        paused = message.sent_at + EDIT_PAUSE if message.sent_at else desk.now()
        _queue(message, max(paused, desk.now()))


def set_status(desk: StoreContext, session: Session, change: Change, commit: str, status: Status) -> None:
    """Queue a status. One row stands for it, so an older state can never overtake a newer one."""
    message = _message(session, change, status_key(change.repository, commit, status.context), commit)
    status = as_sent(desk, status)
    message.urgent = True
    if message.status != status:
        message.status = status
        _queue(message, desk.now())


def as_sent(desk: StoreContext, status: Status) -> Status:
    return replace(status, description=redacted(status.description, desk.settings.secrets))


def status_key(repository: str, commit: str, context: str) -> str:
    return f"status:{repository}:{commit}:{context}"


def send_again(desk: StoreContext, session: Session, key: str) -> bool:
    """Queue a message that the forge does not show, and say whether it had counted as sent."""
    message = session.scalars(select(Message).filter_by(key=key)).one()
    if message.due_at is None:
        _queue(message, desk.now())
        return True
    if message.failing_since is not None:
        message.due_at = desk.now()
    return False


def thread_of(change: Change, message: Message) -> Thread:
    if message.issue or change.kind == "pull_request":
        return Thread(repository=change.repository, number=message.issue or change.name)
    return Thread(repository=change.repository, commit=message.commit)


def full_body(message: Message) -> str:
    return f"{message.body}\n\n{message.marker}"


def describe(desk: StoreContext, error: Exception) -> str:
    """Give an error as it is stored for the pages and `doctor`."""
    text = str(error) if isinstance(error, ForgeError) else f"{type(error).__name__}: {error}"
    return one_line(redacted(text, desk.settings.secrets))


def hurry(desk: StoreContext, session: Session, key: str) -> None:
    """Send a comment's last edit without the usual pause."""
    message = session.scalar(select(Message).filter_by(key=key))
    if message is not None and message.due_at is not None and not message.attempts:
        message.due_at = desk.now()


def deliver(context: ServiceContext, change_id: int, *, check_green: GreenCheck) -> bool:
    """Send what is due: statuses first, then comments in their order. Say whether anything was due."""
    with context.database.read() as session:
        unsent = select(Message).where(Message.change_id == change_id, Message.due_at.is_not(None))
        messages = session.scalars(unsent.order_by(Message.status.is_(None), Message.id)).all()
        if not any(message.due_at and message.due_at <= context.now() for message in messages):
            return False
        change = session.get_one(Change, change_id)
    # A new message is a reason to try the refused ones again, so that it need not pass them or wait for them.
    has_new = any(not m.attempts and m.due_at and m.due_at <= context.now() for m in messages)
    # The new comments that could not be posted. Those behind them wait.
    ahead: list[Message] = []
    for message in messages:
        assert message.due_at is not None
        new_comment = message.status is None and message.remote_id is None
        holding = [m.due_at for m in ahead if m.due_at and new_comment and not _may_pass(message, m)]
        due = message.due_at <= context.now() or (has_new and message.refused)
        with logs.about(message.key):
            if due and holding:
                _postpone(context, message, max(holding))
            elif due:
                _send(context, change, message, check_green)
        # It is passed only right after it failed again, so that an outage's end finds the comments in order.
        passable = (
            due
            and not holding
            and message.attempts >= (_REFUSALS_IN_ORDER if message.refused else _TRIES_IN_ORDER)
        )
        if new_comment and message.due_at is not None and not passable:
            ahead.append(message)
    return True


def _may_pass(message: Message, earlier: Message) -> bool:
    return message.urgent and not earlier.urgent and not earlier.attempts


def _message(
    session: Session, change: Change, key: str, commit: str | None, *, answers: str | None = None
) -> Message:
    message = session.scalar(select(Message).filter_by(key=key))
    if message is None:
        marker = new_marker(answers=answers)
        message = Message(key=key, change_id=change.id, commit=commit, marker=marker, version=0, attempts=0)
        session.add(message)
    return message


def _queue(message: Message, due: datetime) -> None:
    message.version += 1
    # A new status may withdraw a green, so it does not wait out the pause after a refusal.
    if message.due_at is None or (message.refused and message.status is not None):
        message.due_at = due


def _untouched(session: Session, seen: Message) -> Message | None:
    """Give the stored message, unless another sender has been at it since we saw it."""
    stored = session.get_one(Message, seen.id)
    marks = [(m.attempts, m.due_at, m.sent_at) for m in (stored, seen)]
    return stored if marks[0] == marks[1] else None


def _postpone(context: ServiceContext, message: Message, until: datetime) -> None:
    with context.database.write() as session:
        if stored := _untouched(session, message):
            stored.due_at = message.due_at = until


def _send(context: ServiceContext, change: Change, message: Message, check_green: GreenCheck) -> None:
    """Try one message, and leave its `due_at`, `attempts` and `refused` as they are stored afterwards."""
    tries, claimed, write = message.attempts + 1, False, None
    remote_id = message.remote_id
    try:
        # An earlier try may have gone through. The claim comes after this look, so no slow look outlasts it.
        if message.attempts and message.status is None and remote_id is None:
            remote_id = context.forge.find_comment(thread_of(change, message), message.marker)
            if remote_id is None and message.repost_at and message.repost_at > context.now():
                _postpone(context, message, min(message.repost_at, context.now() + _LOOK_PAUSE))
                return
        if message.commit and message.status and message.status.state == "success":
            check_green(context, change, message.commit)
        claimed, write = _claim(context, change, message)
        if not claimed:
            return
        remote_id = _call_forge(context, change, message, remote_id)
        metrics.MESSAGES.labels("sent").inc()
    except StoreUnavailable:
        raise
    except Exception as error:
        if not _is_hopeless(context, change, message, error):
            _try_later(context, message, error, tries=tries, claimed=claimed, write=write)
            return
        log.error("it cannot be sent: %s", error)
        metrics.MESSAGES.labels("dropped").inc()
    _note_sent(context, message, remote_id)


def _is_hopeless(context: ServiceContext, change: Change, message: Message, error: Exception) -> bool:
    if not isinstance(error, ForgeError):
        return False
    if error.status == 404 and message.remote_id is not None:
        # Someone may have deleted the comment that we edit.
        with suppress(ForgeError):
            return context.forge.find_comment(thread_of(change, message), message.marker) is None
    failing_for = context.now() - (message.failing_since or context.now())
    return error.permanent or (error.refused and failing_for >= _DROP_REFUSED_AFTER)


def _claim(context: ServiceContext, change: Change, message: Message) -> tuple[bool, ForgeWrite | None]:
    """Make the message ours for a while, unless another sender has it or the allowance is used up."""
    with context.database.write() as session:
        stored = _untouched(session, message)
        if stored is None:
            return False, None
        write = None if context.terminal else rate_limit.spend(context, session, change.repository, stored)
        if isinstance(write, datetime):
            stored.due_at = message.due_at = write
            return False, None
        if stored.attempts and not stored.refused:
            stored.watch_until = context.now() + _WATCH_TIME
        if message.key.endswith(":end"):
            start = select(Message).filter_by(key=f"{message.key[:-3]}start", remote_id=None, attempts=0)
            if (overtaken := session.scalar(start)) and overtaken.due_at:
                overtaken.due_at, overtaken.sent_at = None, context.now()
                # The verdict is now the only answer to the command, which the start's marker names.
                stored.marker, overtaken.marker = overtaken.marker, stored.marker
        # Counted first: if we die in the call, the next try knows that it may have gone through.
        stored.attempts = message.attempts = message.attempts + 1
        stored.due_at = message.due_at = context.now() + CLAIM_TIME
        stored.refused = message.refused = False
        message.version, message.body, message.status = stored.version, stored.body, stored.status
        message.marker = stored.marker
        return True, write


def _try_later(
    context: ServiceContext,
    message: Message,
    error: Exception,
    *,
    tries: int,
    claimed: bool,
    write: ForgeWrite | None,
) -> None:
    log.warning("it will be sent again: %s", error, exc_info=not isinstance(error, ForgeError))
    metrics.MESSAGES.labels("failed").inc()
    known = error if isinstance(error, ForgeError) else ForgeError("")
    had_no_effect = known.refused or (known.retry_after is not None and (known.status or 0) < 500)
    if known.retry_after:
        # Being told to wait is not a try.
        tries = max(1, tries - 1)
    now = context.now()
    with context.database.write() as session:
        if write is not None and had_no_effect:
            session.execute(delete(ForgeWrite).filter_by(id=write.id))
        if stored := _untouched(session, message):
            stored.due_at = message.due_at = now + backoff(tries, error)
            stored.attempts = message.attempts = tries
            stored.error, stored.failing_since = describe(context, error), stored.failing_since or now
            # A failed look says nothing about the write before it.
            if claimed:
                stored.refused = message.refused = known.refused
            if claimed and not had_no_effect:
                stored.repost_at = now + (_LANDING_TIME_AFTER_TIMEOUT if known.timed_out else _LANDING_TIME)


def _note_sent(context: ServiceContext, message: Message, remote_id: str | None) -> None:
    with context.database.write() as session:
        ours = _untouched(session, message) is not None
        stored = session.get_one(Message, message.id)
        stored.remote_id = stored.remote_id or remote_id
        if ours:
            stored.sent_at, stored.attempts, stored.refused = context.now(), 0, False
            stored.error = stored.failing_since = stored.repost_at = None
            stored.due_at = None if stored.version == message.version else context.now()
        else:
            # We outlasted our claim, and may have overwritten something newer or posted a second copy.
            _queue(stored, context.now())
            stored.watch_until = context.now() + _WATCH_TIME
    message.due_at = None


def _call_forge(
    context: ServiceContext, change: Change, message: Message, remote_id: str | None
) -> str | None:
    if message.status is not None:
        assert message.commit is not None
        context.forge.set_status(change.repository, message.commit, message.status)
        return None
    if remote_id is None:
        return context.forge.post_comment(thread_of(change, message), full_body(message))
    context.forge.edit_comment(thread_of(change, message), remote_id, full_body(message))
    return remote_id
