"""Sends queued messages to the forge: in order, once each, and again after a failure."""

import logging
from collections.abc import Callable
from contextlib import suppress
from datetime import datetime, timedelta

from bot.forges.base import BotComment, CommentTarget, CurrentCheckRun, ForgeError
from bot.forges.markers import read_marker
from bot.redaction import redacted
from bot.replies.markup import one_line
from bot.service import logs, metrics
from bot.service.context import ServiceContext, StoreContext
from bot.service.outbox import rate_limit
from bot.service.outbox.queueing import mark_due
from bot.store.database import Session
from bot.store.errors import StoreUnavailable
from bot.store.models import Change, ForgeWrite, Message
from bot.store.outbox import delete_write, find_message, stored_markers, unsent_messages

log = logging.getLogger(__name__)

# A sender owns a message for this long. It exceeds a request's time-out, so that whoever takes over from a
# sender that died can find the comment that it posted.
CLAIM_TIME = timedelta(seconds=30)
_LONGEST_PAUSE = 600
# After this many tries, about an hour, a comment stops blocking those behind it.
_TRIES_IN_ORDER = 15
# A comment that the forge refuses stops blocking sooner, since its own text may be the cause.
_REFUSALS_IN_ORDER = 3
# How long to look for a comment whose post got no response before posting it again.
_LANDING_TIME_AFTER_TIMEOUT, _LANDING_TIME = timedelta(seconds=60), timedelta(seconds=10)
_LOOK_PAUSE = timedelta(seconds=5)
# For this long, the poll undoes a write that took effect even later than that.
_WATCH_TIME = timedelta(minutes=10)
# A locked thread or an archived repository refuses for good. The poll still repairs an open head's status.
_DROP_REFUSED_AFTER = timedelta(days=3)

# Called before a green status is sent for a commit. It may queue another status instead.
GreenCheck = Callable[[ServiceContext, Change, str], None]


def retry_delay(attempts: int, error: Exception) -> timedelta:
    """Return how long to wait after this many consecutive failures."""
    asked = error.retry_after if isinstance(error, ForgeError) else None
    return timedelta(seconds=asked or min(2 ** min(attempts - 1, 20), _LONGEST_PAUSE))


def thread_of(change: Change, message: Message) -> CommentTarget:
    if message.issue or change.kind != "branch":
        return CommentTarget(repository=change.repository, number=message.issue or change.name)
    return CommentTarget(repository=change.repository, commit=message.commit)


def forgotten_replies(context: ServiceContext, change: Change, *, since: datetime) -> list[BotComment]:
    """Return the bot's comments on a pull request that the database does not know, as after a restore."""
    if context.settings.shadow:
        # A shadow has written none. They are those of the bot that it runs beside, on the same account.
        return []
    thread = CommentTarget(repository=change.repository, number=change.name)
    replies = context.host.replies(thread, since=since)
    with context.database.read() as session:
        stored = stored_markers(session, change)
    # A command with a stored answer is not forgotten, even if a bot that we shadowed answered it too.
    answered = {marker.answers for text in stored if (marker := read_marker(text))} - {None}
    return [
        reply for reply in replies if reply.marker.text not in stored and reply.marker.answers not in answered
    ]


def full_body(message: Message) -> str:
    return f"{message.body}\n\n{message.marker}"


def error_text(context: StoreContext, error: Exception) -> str:
    """Return an error as it is stored for the pages and `doctor`."""
    text = str(error) if isinstance(error, ForgeError) else f"{type(error).__name__}: {error}"
    return one_line(redacted(text, context.settings.secrets))


def send_due_messages(context: ServiceContext, change_id: int, *, check_green: GreenCheck) -> bool:
    """Send a change's due messages, statuses first. Return whether any was due."""
    with context.database.read() as session:
        messages = unsent_messages(session, change_id)
        if not any(message.due_at and message.due_at <= context.now() for message in messages):
            return False
        change = session.get_one(Change, change_id)
    if context.settings.shadow:
        _discard(context, change_id)
        return True
    # A new message makes the refused ones due early, so that it need not overtake or wait for them.
    has_new = any(not m.attempts and m.due_at and m.due_at <= context.now() for m in messages)
    # The new comments and check runs that could not be posted. Those of their kind behind them wait.
    ahead: list[Message] = []
    for message in messages:
        assert message.due_at is not None
        is_new = message.status is None and message.remote_id is None
        blocked_until = [m.due_at for m in ahead if m.due_at and is_new and not _may_pass(message, m)]
        due = message.due_at <= context.now() or (has_new and message.refused)
        with logs.about(message.key):
            if due and blocked_until:
                _postpone(context, message, max(blocked_until))
            elif due:
                _send(context, change, message, check_green)
        # Overtaking needs a fresh failure, so that comments are still in order when an outage ends.
        passable = (
            due
            and not blocked_until
            and message.attempts >= (_REFUSALS_IN_ORDER if message.refused else _TRIES_IN_ORDER)
        )
        if is_new and message.due_at is not None and not passable:
            ahead.append(message)
    return True


def _discard(context: ServiceContext, change_id: int) -> None:
    """Count a shadow's messages as sent, so that none is left to send when it starts to write."""
    with context.database.write() as session:
        for message in unsent_messages(session, change_id):
            message.due_at, message.sent_at = None, context.now()
            metrics.MESSAGES.labels("dropped").inc()
            if message.body is not None:
                # A refusal starts no pipeline, so the pages do not show it.
                with logs.about(message.key):
                    log.info("not posted, as a shadow: %s", one_line(message.body))


def _may_pass(message: Message, earlier: Message) -> bool:
    if (message.check is None) != (earlier.check is None):
        return True
    return message.urgent and not earlier.urgent and not earlier.attempts


def _stored_if_unchanged(session: Session, seen: Message) -> Message | None:
    """Return the stored message, or None if another sender has touched it since we read `seen`."""
    stored = session.get_one(Message, seen.id)
    marks = [(m.attempts, m.due_at, m.sent_at) for m in (stored, seen)]
    return stored if marks[0] == marks[1] else None


def _postpone(context: ServiceContext, message: Message, until: datetime) -> None:
    with context.database.write() as session:
        if stored := _stored_if_unchanged(session, message):
            stored.due_at = message.due_at = until


def _send(context: ServiceContext, change: Change, message: Message, check_green: GreenCheck) -> None:
    """Try to send one message. Its `due_at`, `attempts` and `refused` are kept equal to the stored ones."""
    tries, write = message.attempts + 1, None
    remote_id = message.remote_id
    try:
        # An earlier try may have succeeded. Search before claiming, so that a slow search cannot outlast the
        # claim.
        if message.check is not None:
            if not context.host.may_write_checks(change.repository):
                _mark_sent(context, message, remote_id, for_good=True)
                return
            if until := _check_run_waits_until(context, change, message):
                _postpone(context, message, until)
                return
            remote_id = _find_check_run(context, change, message)
        elif message.attempts and message.status is None and remote_id is None:
            remote_id = context.host.find_comment(thread_of(change, message), message.marker)
            if remote_id is None and message.repost_at and message.repost_at > context.now():
                _postpone(context, message, min(message.repost_at, context.now() + _LOOK_PAUSE))
                return
        if message.commit and message.status and message.status.state == "success":
            check_green(context, change, message.commit)
        write = _claim(context, change, message)
        if write is None:
            return
        remote_id = _call_forge(context, change, message, remote_id)
        metrics.MESSAGES.labels("sent").inc()
    except StoreUnavailable:
        raise
    except Exception as error:
        if not _can_never_succeed(context, change, message, error):
            _try_later(context, message, error, tries=tries, write=write)
            return
        log.error("it cannot be sent: %s", error)
        metrics.MESSAGES.labels("dropped").inc()
        _mark_sent(context, message, remote_id, for_good=True)
    else:
        _mark_sent(context, message, remote_id)


def _check_run_waits_until(context: ServiceContext, change: Change, message: Message) -> datetime | None:
    if message.repost_at and message.repost_at > context.now():
        # The last write may still land, and neither a second check run nor an annotation can be deleted.
        return message.repost_at
    # Ask before the search, or all that wait would search again whenever there is room for one.
    with context.database.read() as session:
        return rate_limit.no_room_until(context, session, change.repository, message)


def _find_check_run(context: ServiceContext, change: Change, message: Message) -> str | None:
    """Return the check run's id, if it exists, and bring `annotations_sent` up to date.

    Even a first try looks, since a restored database may not know what was sent.
    """
    assert message.check is not None and message.commit is not None
    current = context.host.find_check_run(change.repository, message.commit, message.check)
    if current is None:
        return message.remote_id
    # The forge's list may lag behind the last write.
    known = message.annotations_sent if current.id == message.remote_id else 0
    message.annotations_sent = max(known, current.annotations)
    return current.id


def _can_never_succeed(context: ServiceContext, change: Change, message: Message, error: Exception) -> bool:
    if not isinstance(error, ForgeError):
        return False
    if error.status == 404 and message.remote_id is not None and message.body is not None:
        # Someone may have deleted the comment that we edit.
        with suppress(ForgeError):
            return context.host.find_comment(thread_of(change, message), message.marker) is None
    failing_for = context.now() - (message.failing_since or context.now())
    return error.permanent or (error.refused and failing_for >= _DROP_REFUSED_AFTER)


def _claim(context: ServiceContext, change: Change, message: Message) -> ForgeWrite | None:
    """Take the message for `CLAIM_TIME`, unless another sender has it or the rate limit is reached.

    Return the write that was counted against the limit, or None if the message was not taken.
    """
    with context.database.write() as session:
        stored = _stored_if_unchanged(session, message)
        if stored is None:
            return None
        write = rate_limit.reserve_write(context, session, change.repository, stored)
        if isinstance(write, datetime):
            stored.due_at = message.due_at = write
            return None
        if stored.attempts and not stored.refused:
            stored.watch_until = context.now() + _WATCH_TIME
        if message.key.endswith(":end"):
            _drop_unsent_start_comment(context, session, stored)
        # Count the try first: if we die during the call, the next sender knows that it may have succeeded.
        stored.attempts = message.attempts = message.attempts + 1
        stored.due_at = message.due_at = context.now() + CLAIM_TIME
        stored.refused = message.refused = False
        message.version, message.body, message.status = stored.version, stored.body, stored.status
        message.marker, message.check = stored.marker, stored.check
        return write


def _drop_unsent_start_comment(context: ServiceContext, session: Session, verdict: Message) -> None:
    """If a run ends before its "started" comment was sent, post only the verdict."""
    start = find_message(session, verdict.key.removesuffix("end") + "start")
    if start and start.due_at and start.remote_id is None and not start.attempts:
        start.due_at, start.sent_at = None, context.now()
        # The start's marker names the command, to which the verdict is then the only reply.
        verdict.marker, start.marker = start.marker, verdict.marker


def _try_later(
    context: ServiceContext, message: Message, error: Exception, *, tries: int, write: ForgeWrite | None
) -> None:
    log.warning("it will be sent again: %s", error, exc_info=not isinstance(error, ForgeError))
    metrics.MESSAGES.labels("failed").inc()
    forge_error = error if isinstance(error, ForgeError) else ForgeError("")
    had_no_effect = forge_error.refused or (
        forge_error.retry_after is not None and (forge_error.status or 0) < 500
    )
    if forge_error.retry_after:
        # Hitting the rate limit does not count as a try.
        tries = max(1, tries - 1)
    now = context.now()
    with context.database.write() as session:
        if write is not None and had_no_effect:
            delete_write(session, write)
        if stored := _stored_if_unchanged(session, message):
            stored.due_at = message.due_at = now + retry_delay(tries, error)
            stored.attempts = message.attempts = tries
            stored.error, stored.failing_since = error_text(context, error), stored.failing_since or now
            # Without a write, only the search failed, which says nothing about the earlier write.
            if write is not None:
                stored.refused = message.refused = forge_error.refused
            if write is not None and not had_no_effect:
                stored.repost_at = now + (
                    _LANDING_TIME_AFTER_TIMEOUT if forge_error.timed_out else _LANDING_TIME
                )


def _mark_sent(
    context: ServiceContext, message: Message, remote_id: str | None, *, for_good: bool = False
) -> None:
    """Store that a write is done. With `for_good`, a check run's remaining annotations are given up."""
    more = (
        message.check is not None
        and message.annotations_sent < len(message.check.annotations)
        and not for_good
    )
    with context.database.write() as session:
        ours = _stored_if_unchanged(session, message) is not None
        stored = session.get_one(Message, message.id)
        stored.remote_id = stored.remote_id or remote_id
        if ours and message.check is not None:
            stored.remote_id, stored.annotations_sent = remote_id, message.annotations_sent
        if ours:
            stored.sent_at, stored.attempts, stored.refused = context.now(), 0, False
            stored.error = stored.failing_since = stored.repost_at = None
            stored.due_at = None if stored.version == message.version and not more else context.now()
        else:
            # Our claim had expired, so we may have overwritten a newer version or posted a second copy.
            mark_due(stored, context.now())
            stored.watch_until = context.now() + _WATCH_TIME
    message.due_at = None


def _call_forge(
    context: ServiceContext, change: Change, message: Message, remote_id: str | None
) -> str | None:
    if message.status is not None:
        assert message.commit is not None
        context.host.set_status(change.repository, message.commit, message.status)
        return None
    if message.check is not None:
        assert message.commit is not None
        current = None
        if remote_id is not None:
            current = CurrentCheckRun(id=remote_id, conclusion=None, annotations=message.annotations_sent)
        written = context.host.write_check_run(change.repository, message.commit, message.check, current)
        message.annotations_sent = written.annotations
        return written.id
    if remote_id is None:
        return context.host.post_comment(thread_of(change, message), full_body(message))
    context.host.edit_comment(thread_of(change, message), remote_id, full_body(message))
    return remote_id
