"""Compares what the forge shows with what is stored, and queues whatever puts it right."""

import logging
import uuid
from collections.abc import Callable
from datetime import timedelta
from functools import partial

from sqlalchemy import exists, select

from bot.forges.base import ForgeError, HostedForge, PullRequestChanged, ShownStatus, Thread
from bot.service import logs, metrics
from bot.service.context import ServiceContext
from bot.service.events.inbox import Intake
from bot.service.handlers.pull_requests import differs
from bot.service.outbox import messages
from bot.service.progress.gates import gate_status, publish_gate
from bot.store.changes import deciding_pipeline, forgotten_replies
from bot.store.models import Change, Cursor, InboxEvent, Message, Pipeline

log = logging.getLogger(__name__)

# Each costs a request or two. GitHub allows 900 a minute, and counts those that get a 304 too.
_PULL_REQUESTS_IN_A_POLL = 50
_WATCHED_IN_A_POLL = 20
# After this many failures in a row, assume that the forge is down and stop for this poll.
_MAX_FAILURES = 3
_LAST_CHECK_TRIED_FOR = timedelta(days=1)
_CLOCK_SKEW = timedelta(seconds=30)


def repair(context: ServiceContext, forge: HostedForge, repository: str) -> None:
    """Check the next few open pull requests, and the next few messages that a late write may have spoiled."""
    with context.database.write() as session:
        cursor = session.get_one(Cursor, repository)
        changes = session.scalars(
            select(Change)
            .filter_by(repository=repository, kind="pull_request", open=True)
            .where(Change.head.is_not(None))
            .order_by(Change.id <= cursor.last_change_checked, Change.id)
            .limit(_PULL_REQUESTS_IN_A_POLL)
        ).all()
        watched = session.execute(
            select(Change, Message)
            .join(Message)
            .where(Change.repository == repository, Message.due_at.is_(None))
            .where(Message.watch_until > context.now() - _LAST_CHECK_TRIED_FOR)
            .order_by(Message.id <= cursor.last_message_checked, Message.id)
            .limit(_WATCHED_IN_A_POLL)
        ).all()
        cursor.last_change_checked = changes[-1].id if changes else 0
        cursor.last_message_checked = watched[-1][1].id if watched else 0
    _run_all([partial(_check_gate, context, forge, change) for change in changes])
    _run_all([partial(_check_message, context, forge, change, message) for change, message in watched])


def _run_all(checks: list[Callable[[], None]]) -> None:
    failures = 0
    for check in checks:
        try:
            check()
            failures = 0
        except ForgeError as error:
            log.warning("a comparison with the forge failed: %s", error)
            # A refusal may concern one commit or thread alone.
            failures += not error.refused
            if failures == _MAX_FAILURES or error.retry_after:
                return


def _check_gate(context: ServiceContext, forge: HostedForge, change: Change) -> None:
    head = change.head
    assert head is not None
    with context.database.read() as session:
        wanted = gate_status(context, session, change, head)
        key = messages.status_key(change.repository, head, wanted.context)
        message = session.scalar(select(Message).filter_by(key=key))
    if wanted.state == "success" and not _is_current(context, change):
        return
    shown = forge.status(change.repository, head, wanted.context)
    # New wording alone, as after an upgrade, is not worth a write on every open pull request.
    sent = message.status if message else None
    right = sent if sent and sent.state == wanted.state else messages.as_sent(context, wanted)
    if shown is not None and forge.same_status(shown, right):
        return
    outdated = (
        wanted.state == "success"
        and shown is not None
        and shown.state != "success"
        and _withdrawn_since_backup(context, forge, change, message, shown)
    )
    with context.database.write() as session:
        change = session.get_one(Change, change.id)
        if not change.open or change.head != head or gate_status(context, session, change, head) != wanted:
            return
        if outdated and (pipeline := deciding_pipeline(session, change, head)):
            pipeline.hold = "voided"
        publish_gate(context, session, change, head)
        if messages.send_again(context, session, key):
            _note_repair(key, f"the forge showed {shown.state if shown else 'no status'}")


def _is_current(context: ServiceContext, change: Change) -> bool:
    """Say whether nothing that could withdraw a green is waiting. If its event was lost, store one."""
    with context.database.read() as session:
        if session.scalar(
            select(exists().where(InboxEvent.change_id == change.id, InboxEvent.handled_at.is_(None)))
        ):
            return False
    now = context.forge.pull_request(change.repository, change.name)
    if not differs(change, now):
        return True
    event = PullRequestChanged(
        repository=change.repository, number=change.name, head=now.head, updated_at=now.updated_at
    )
    Intake(context).keep([(f"poll:{uuid.uuid4()}", event)])
    return False


def _withdrawn_since_backup(
    context: ServiceContext, forge: HostedForge, change: Change, message: Message | None, shown: ShownStatus
) -> bool:
    """Say whether the bot has written more than the database knows, as after a restore from a backup.

    The stored green may then have been overturned, so it must not be shown again.
    """
    if message is None or message.sent_at is None or message.due_at is not None:
        return False
    newer = shown.created_at is not None and shown.created_at > message.sent_at + _CLOCK_SKEW
    if shown.ours and newer and message.watch_until is None:
        return True
    replies = forge.replies(Thread(repository=change.repository, number=change.name), since=message.sent_at)
    with context.database.read() as session:
        return bool(forgotten_replies(session, change, replies))


def void_outdated_green(context: ServiceContext, change: Change, commit: str) -> None:
    """Void a green that is about to be sent, if a command that the database has forgotten came after it.

    A backup can hold a running pipeline or an unsent status, whose green would replace a later verdict.
    """
    forge = context.forge
    if not isinstance(forge, HostedForge) or change.kind != "pull_request":
        return
    with context.database.read() as session:
        pipeline = deciding_pipeline(session, change, commit)
    if pipeline is None:
        return
    thread = Thread(repository=change.repository, number=change.name)
    replies = forge.replies(thread, since=pipeline.created_at)
    with context.database.read() as session:
        if not any(reply.marker.answers for reply in forgotten_replies(session, change, replies)):
            return
    shown = forge.status(change.repository, commit, context.settings.status_context)
    if shown is None or shown.state != "success":
        with context.database.write() as session:
            session.get_one(Pipeline, pipeline.id).hold = "voided"
            publish_gate(context, session, session.get_one(Change, change.id), commit)


def _check_message(context: ServiceContext, forge: HostedForge, change: Change, message: Message) -> None:
    """Undo what a late write did: it may have doubled a comment, or replaced a newer text or status."""
    began = context.now()
    if message.status is not None:
        assert message.commit is not None
        shown = forge.status(change.repository, message.commit, message.status.context)
        right = shown is not None and forge.same_status(shown, message.status)
    else:
        thread, right = messages.thread_of(change, message), True
        for reply in (reply for reply in forge.replies(thread) if reply.marker.text == message.marker):
            if reply.comment_id == message.remote_id:
                right = forge.same_body(reply, messages.full_body(message))
            elif message.remote_id is not None:
                forge.delete_comment(thread, reply.comment_id)
                _note_repair(message.key, "a second copy was deleted")
                # The next check confirms that it is gone.
                return
    if right and message.watch_until is not None and message.watch_until > began:
        return
    with context.database.write() as session:
        stored = session.get_one(Message, message.id)
        if (stored.version, stored.watch_until) != (message.version, message.watch_until):
            return
        if right:
            stored.watch_until = None
        elif messages.send_again(context, session, message.key):
            _note_repair(message.key, "an earlier write landed after it")


def _note_repair(key: str, what: str) -> None:
    metrics.MESSAGES.labels("repaired").inc()
    with logs.about(key):
        log.warning("repaired: %s", what)
