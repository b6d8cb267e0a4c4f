"""Processes one change: advances its pipeline, handles its events in order, and sends its messages."""

import logging
from contextlib import suppress
from dataclasses import replace
from itertools import takewhile

from bot.forges.base import CommentEvent, Event, ForgeError, MergeGroupEvent, PullRequestEvent, PushEvent
from bot.replies import refusals
from bot.service import logs, metrics
from bot.service.context import NotYet, ServiceContext
from bot.service.events.status_repair import void_outdated_green
from bot.service.handlers import permissions
from bot.service.handlers.admin import handle_admin_command
from bot.service.handlers.branch_pushes import handle_push
from bot.service.handlers.comments import handle_comment
from bot.service.handlers.event_context import AlreadyHandled, CommandResult, EventContext
from bot.service.handlers.merge_groups import handle_merge_group
from bot.service.handlers.pull_requests import refresh
from bot.service.outbox.sending import error_text, retry_delay, send_due_messages
from bot.service.progress.reconciler import reconcile
from bot.store.errors import StoreUnavailable
from bot.store.inbox import changes_with_work, mark_handled, next_event, postpone_event, unhandled_events
from bot.store.models import AdminCommand, Change, InboxEvent
from bot.store.pipelines import has_requested_a_pipeline
from pipelines.executors.base import ExecutorError
from pipelines.git import GitError

log = logging.getLogger(__name__)

# With `retry_delay`, this lasts through an outage of about an hour.
_TRIES_THROUGH_AN_OUTAGE = 15
_TRIES_OTHERWISE = 3
# After this many events the change gives up its thread, so that one pull request cannot hold it for long.
_EVENTS_IN_A_STEP = 10
_EVENTS_IN_A_REFRESH = 100


def due_changes(context: ServiceContext) -> list[int]:
    with context.database.read() as session:
        return changes_with_work(session, context.own_changes, context.now())


def process_change(context: ServiceContext, change_id: int) -> bool:
    """Do what is due for a change, and return whether anything was. Never call it twice at once for one."""
    moved = False
    try:
        # Reconcile first, or the next command would abort a pipeline whose jobs have all ended.
        moved = reconcile(context, change_id)
    finally:
        # Even if the pipeline cannot advance, `kill` and the replies must get through.
        for _ in range(_EVENTS_IN_A_STEP):
            if handle_next(context, change_id) is None:
                break
            moved = True
        if not context.terminal:
            moved |= send_due_messages(context, change_id, check_green=void_outdated_green)
    return moved


def handle_next(context: ServiceContext, change_id: int) -> CommandResult | None:
    """Handle the change's oldest event. Return None if there is none, or if it has to wait."""
    with context.database.read() as session:
        stored = next_event(session, change_id)
        if stored is None or stored.due_at > context.now():
            return None
        ctx = EventContext(service=context, change=session.get_one(Change, change_id), event_id=stored.id)
    event = None
    with logs.about(stored.key):
        try:
            with context.database.read() as session:
                event = session.get_one(InboxEvent, stored.id).event
            if isinstance(event, CommentEvent) and not context.terminal:
                ctx = replace(ctx, answers=event.comment_id)
            result = _handle(ctx, event)
        except NotYet:
            return None
        except AlreadyHandled:
            return CommandResult()
        except StoreUnavailable:
            raise
        except Exception as error:
            if context.terminal:
                # The user sees the error now. A later command must not find this event still waiting.
                ctx.ignore()
                raise
            return _after_failure(ctx, event, error, attempts=stored.attempts + 1)
        log.info("handled" if result.pipeline is None else f"handled: pipeline {result.pipeline}")
    metrics.EVENTS.labels("handled").inc()
    metrics.EVENT_SECONDS.observe((context.now() - stored.received_at).total_seconds())
    return result


def _handle(ctx: EventContext, event: Event | AdminCommand) -> CommandResult:
    if isinstance(event, CommentEvent):
        return handle_comment(ctx, event)
    if isinstance(event, AdminCommand):
        handle_admin_command(ctx, event)
    elif isinstance(event, PushEvent):
        handle_push(ctx)
    elif isinstance(event, MergeGroupEvent):
        handle_merge_group(ctx, event)
    else:
        _handle_pull_request_event(ctx)
    return CommandResult()


def _handle_pull_request_event(ctx: EventContext) -> None:
    """Read the pull request once, for this event and for the ones of its kind directly behind it."""
    context = ctx.service
    with context.database.read() as session:
        waiting = unhandled_events(session, ctx.change, limit=_EVENTS_IN_A_REFRESH)
        ids = [id for id, _ in takewhile(lambda row: isinstance(row[1], PullRequestEvent), waiting)]
    refresh(ctx)
    with context.database.write() as session:
        mark_handled(session, ids, context.now())


def _after_failure(
    ctx: EventContext, event: Event | AdminCommand | None, error: Exception, *, attempts: int
) -> CommandResult | None:
    """Postpone the event, or give up with a reply, so that it does not block those behind it forever."""
    context = ctx.service
    outage = isinstance(error, ExecutorError) or (isinstance(error, ForgeError) and not error.permanent)
    expected = isinstance(error, ForgeError | ExecutorError | GitError)
    log.warning("try %s failed: %s", attempts, error, exc_info=not expected)
    if isinstance(error, GitError):
        context.host.verify_mirror_on_next_fetch(ctx.change.repository)
    rate_limited = isinstance(error, ForgeError) and error.retry_after is not None
    if rate_limited or attempts < (_TRIES_THROUGH_AN_OUTAGE if outage else _TRIES_OTHERWISE):
        metrics.EVENTS.labels("postponed").inc()
        until, text = context.now() + retry_delay(attempts, error), error_text(context, error)
        with context.database.write() as session:
            # Hitting the rate limit does not count as a try.
            postpone_event(session, ctx.event_id, until=until, attempts=attempts - rate_limited, error=text)
        return None
    metrics.EVENTS.labels("given_up").inc()
    log.error("given up")
    body = refusals.gave_up(str(error) if expected else type(error).__name__)
    if isinstance(event, CommentEvent) and not _known_to_have_rights(ctx, event):
        # The key and the text are always the same, so that a stranger cannot make the bot flood the thread.
        with suppress(AlreadyHandled):
            key = f"gave-up:{ctx.change.id}:{event.author}"
            ctx.reply(refusals.gave_up("its author's rights could not be checked"), key=key)
    elif isinstance(event, CommentEvent | AdminCommand) and ctx.change.kind == "pull_request":
        with suppress(AlreadyHandled):
            ctx.reply(body)
    else:
        # Not `ctx.ignore()`: that loads the event, which may be unreadable.
        with context.database.write() as session:
            mark_handled(session, [ctx.event_id], context.now())
    return CommandResult(refused=True)


def _known_to_have_rights(ctx: EventContext, comment: CommentEvent) -> bool:
    try:
        return permissions.may_command(ctx.service, comment)
    except ForgeError:
        with ctx.service.database.read() as session:
            return has_requested_a_pipeline(session, comment.repository, comment.author)
