"""Queues comments, statuses and check runs, in the same transaction as whatever they report."""

from dataclasses import replace
from datetime import datetime, timedelta

from bot.forges.base import CheckRun, CommitStatus
from bot.forges.markers import new_marker
from bot.redaction import redacted, redactor_for
from bot.service.context import StoreContext
from bot.store.database import Session
from bot.store.models import Change, Message
from bot.store.models.changes import is_checkout
from bot.store.outbox import find_message

# GitHub counts edits against its rate limit, so a comment is edited at most this often.
EDIT_PAUSE = timedelta(seconds=20)


def queue_comment(
    context: StoreContext,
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
    """Queue a comment, or an edit of the one with this key. For a branch, it is posted on `commit`.

    An urgent comment may overtake those that wait for the rate limit. One with the key `X:end` replaces an
    unsent `X:start`. `answers` is the id of the comment whose command this replies to.
    """
    body = redacted(body, context.settings.secrets)
    message = _find_or_add(session, change, key, commit, answers=answers)
    message.issue, message.urgent = issue, urgent
    if message.body != body:
        message.body = body
        _schedule(context, change, message, pause=EDIT_PAUSE)


def send_edit_now(context: StoreContext, session: Session, key: str) -> None:
    """Send a comment's pending edit without waiting for `EDIT_PAUSE`."""
    message = find_message(session, key)
    if message is not None and message.due_at is not None and not message.attempts:
        message.due_at = context.now()


def queue_status(
    context: StoreContext, session: Session, change: Change, commit: str, status: CommitStatus
) -> None:
    """Queue a status. All its versions share one row, so an older state cannot overtake a newer one."""
    message = _find_or_add(session, change, status_key(change.repository, commit, status.context), commit)
    status = redacted_status(context, status)
    message.urgent = True
    if message.status != status:
        message.status = status
        _schedule(context, change, message, pause=None)


def queue_check(
    context: StoreContext, session: Session, change: Change, *, key: str, commit: str, check: CheckRun
) -> None:
    """Queue a check run, or an update of the one with this key."""
    mask = redactor_for(context.settings.secrets).text
    annotations = tuple(
        replace(one, title=mask(one.title), message=mask(one.message)) for one in check.annotations
    )
    check = replace(check, title=mask(check.title), summary=mask(check.summary), annotations=annotations)
    message = _find_or_add(session, change, key, commit)
    if message.check != check:
        message.check = check
        _schedule(context, change, message, pause=None)


def redacted_status(context: StoreContext, status: CommitStatus) -> CommitStatus:
    return replace(status, description=redacted(status.description, context.settings.secrets))


def status_key(repository: str, commit: str, context: str) -> str:
    return f"status:{repository}:{commit}:{context}"


def queue_again(context: StoreContext, session: Session, key: str) -> bool:
    """Queue a message that the forge does not show. Return whether it had been marked as sent."""
    message = find_message(session, key)
    assert message is not None
    if message.due_at is None:
        mark_due(message, context.now())
        return True
    if message.failing_since is not None:
        message.due_at = context.now()
    return False


def mark_due(message: Message, due: datetime) -> None:
    message.version += 1
    # A new status may withdraw a green one, so it does not wait for the delay after a refusal.
    if message.due_at is None or (message.refused and message.status is not None):
        message.due_at = due


def _schedule(context: StoreContext, change: Change, message: Message, pause: timedelta | None) -> None:
    """Make a changed message due, no sooner than `pause` after it was last sent."""
    now = context.now()
    if is_checkout(change.repository):
        # There is nowhere to send it: the terminal prints the stored text.
        message.due_at, message.sent_at = None, now
    else:
        mark_due(message, max(now, message.sent_at + pause) if message.sent_at and pause else now)


def _find_or_add(
    session: Session, change: Change, key: str, commit: str | None, *, answers: str | None = None
) -> Message:
    message = find_message(session, key)
    if message is None:
        marker = new_marker(answers=answers)
        message = Message(key=key, change_id=change.id, commit=commit, marker=marker, version=0, attempts=0)
        session.add(message)
    return message
