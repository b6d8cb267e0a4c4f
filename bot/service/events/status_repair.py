"""Compares the forge's statuses and comments with the stored ones, and queues corrections."""

import logging
import uuid
from collections.abc import Callable
from datetime import timedelta
from functools import partial

from bot.forges.base import CurrentStatus, ForgeError
from bot.service import logs, metrics
from bot.service.context import ServiceContext
from bot.service.events.intake import store_events
from bot.service.handlers.pull_requests import differs
from bot.service.outbox.queueing import queue_again, redacted_status, status_key
from bot.service.outbox.sending import forgotten_replies, full_body, thread_of
from bot.service.progress.gates import gate_status, publish_gate
from bot.store.changes import next_pull_requests_to_check
from bot.store.inbox import next_event
from bot.store.models import Change, Cursor, Message, Pipeline
from bot.store.outbox import find_message, next_messages_to_check
from bot.store.pipelines import deciding_pipeline

log = logging.getLogger(__name__)

# Each check costs one or two requests. GitHub allows 900 a minute, including those that get a 304.
_PULL_REQUESTS_IN_A_POLL = 50
_WATCHED_IN_A_POLL = 20
# After this many failures in a row, assume that the forge is down and stop for this poll.
_MAX_FAILURES = 3
_LAST_CHECK_TRIED_FOR = timedelta(days=1)
_CLOCK_SKEW = timedelta(seconds=30)


def repair(context: ServiceContext, repository: str) -> None:
    """Check the gates of the next few pull requests, and the messages that a late write may have changed."""
    if context.settings.shadow:
        return
    with context.database.write() as session:
        cursor, watched_after = session.get_one(Cursor, repository), context.now() - _LAST_CHECK_TRIED_FOR
        changes = next_pull_requests_to_check(session, cursor, _PULL_REQUESTS_IN_A_POLL)
        messages = next_messages_to_check(session, cursor, _WATCHED_IN_A_POLL, watched_after=watched_after)
        watched = [(session.get_one(Change, message.change_id), message) for message in messages]
    _run_all([partial(_check_gate, context, change) for change in changes])
    _run_all([partial(_check_message, context, change, message) for change, message in watched])


def _run_all(checks: list[Callable[[], None]]) -> None:
    failures = 0
    for check in checks:
        try:
            check()
            failures = 0
        except ForgeError as error:
            log.warning("a comparison with the forge failed: %s", error)
            # A refusal may concern only one commit or thread, so it is no sign of an outage.
            failures += not error.refused
            if failures == _MAX_FAILURES or error.retry_after:
                return


def _check_gate(context: ServiceContext, change: Change) -> None:
    head = change.head
    assert head is not None
    with context.database.read() as session:
        wanted = gate_status(context, session, change, head)
        key = status_key(change.repository, head, wanted.context)
        message = find_message(session, key)
    if wanted.state == "success" and not _is_current(context, change):
        return
    shown = context.host.status(change.repository, head, wanted.context)
    # New wording alone, as after an upgrade, is not worth a write on every open pull request.
    sent = message.status if message else None
    expected = sent if sent and sent.state == wanted.state else redacted_status(context, wanted)
    if shown is not None and context.host.same_status(shown, expected):
        return
    outdated = (
        wanted.state == "success"
        and shown is not None
        and shown.state != "success"
        and _withdrawn_since_backup(context, change, message, shown)
    )
    with context.database.write() as session:
        change = session.get_one(Change, change.id)
        if not change.open or change.head != head or gate_status(context, session, change, head) != wanted:
            return
        if outdated and (pipeline := deciding_pipeline(session, change, head)):
            pipeline.hold = "voided"
        publish_gate(context, session, change, head)
        if queue_again(context, session, key):
            _log_repair(key, f"the forge showed {shown.state if shown else 'no status'}")


def _is_current(context: ServiceContext, change: Change) -> bool:
    """Return whether no pending event could withdraw a green status. Store the event if it was lost."""
    with context.database.read() as session:
        if next_event(session, change.id) is not None:
            return False
    if change.kind == "merge_group":
        # The poll has just compared the groups, and a destroyed group's commit cannot land anyway.
        return True
    pull_request = context.forge.pull_request(change.repository, change.name)
    if not differs(change, pull_request):
        return True
    store_events(context, [(f"poll:{uuid.uuid4()}", pull_request.as_event())])
    return False


def _withdrawn_since_backup(
    context: ServiceContext, change: Change, message: Message | None, shown: CurrentStatus
) -> bool:
    """Return whether the bot has written more than the database knows, as after a restore from a backup.

    A later command may then have withdrawn the stored green status, so it must not be sent again.
    """
    if message is None or message.sent_at is None or message.due_at is not None:
        return False
    newer = shown.created_at is not None and shown.created_at > message.sent_at + _CLOCK_SKEW
    if shown.set_by_bot and newer and message.watch_until is None:
        return True
    return bool(forgotten_replies(context, change, since=message.sent_at))


def void_outdated_green(context: ServiceContext, change: Change, commit: str) -> None:
    """Void a green status that is about to be sent, if the database has lost a later command.

    A restored backup can hold a running pipeline or an unsent status, which would replace a later verdict.
    """
    if change.kind != "pull_request":
        return
    with context.database.read() as session:
        pipeline = deciding_pipeline(session, change, commit)
    if pipeline is None:
        return
    forgotten = forgotten_replies(context, change, since=pipeline.created_at)
    if not any(reply.marker.answers for reply in forgotten):
        return
    shown = context.host.status(change.repository, commit, context.settings.status_context)
    if shown is None or shown.state != "success":
        with context.database.write() as session:
            session.get_one(Pipeline, pipeline.id).hold = "voided"
            publish_gate(context, session, session.get_one(Change, change.id), commit)


def _check_message(context: ServiceContext, change: Change, message: Message) -> None:
    """Undo a write that took effect late: it may have doubled a comment, or replaced a newer version."""
    forge, began = context.host, context.now()
    if message.status is not None:
        assert message.commit is not None
        shown = forge.status(change.repository, message.commit, message.status.context)
        matches = shown is not None and forge.same_status(shown, message.status)
    elif message.check is not None:
        assert message.commit is not None
        allowed = forge.may_write_checks(change.repository)
        run = forge.find_check_run(change.repository, message.commit, message.check) if allowed else None
        matches = run is None or (run.id, run.conclusion) == (message.remote_id, message.check.conclusion)
    else:
        thread, matches = thread_of(change, message), True
        for reply in (reply for reply in forge.replies(thread) if reply.marker.text == message.marker):
            if reply.comment_id == message.remote_id:
                matches = forge.same_body(reply, full_body(message))
            elif message.remote_id is not None:
                forge.delete_comment(thread, reply.comment_id)
                _log_repair(message.key, "a second copy was deleted")
                # The next check confirms that it is gone.
                return
    if matches and message.watch_until is not None and message.watch_until > began:
        return
    with context.database.write() as session:
        stored = session.get_one(Message, message.id)
        if (stored.version, stored.watch_until) != (message.version, message.watch_until):
            return
        if matches:
            stored.watch_until = None
        elif queue_again(context, session, message.key):
            _log_repair(message.key, "an earlier write landed after it")


def _log_repair(key: str, what: str) -> None:
    metrics.MESSAGES.labels("repaired").inc()
    with logs.about(key):
        log.warning("repaired: %s", what)
