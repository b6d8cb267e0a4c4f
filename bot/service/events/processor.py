"""A change's lane: its events in order, then its pipeline, then its messages."""

import logging
from collections.abc import Collection
from contextlib import suppress
from dataclasses import replace
from datetime import timedelta
from itertools import takewhile

from sqlalchemy import bindparam, func, select, union, update

from bot.forges.base import BranchPushed, Commented, Event, ForgeError, HostedForge, PullRequestChanged
from bot.replies import refusals
from bot.service import logs, metrics
from bot.service.context import NotYet, ServiceContext
from bot.service.events.inbox import ADMIN_KEY, COMMENT_KEY
from bot.service.events.repair import void_outdated_green
from bot.service.handlers import permissions
from bot.service.handlers.admin import handle_admin_order
from bot.service.handlers.branches import handle_push
from bot.service.handlers.comments import handle_comment
from bot.service.handlers.event_context import AlreadyHandled, CommandResult, EventContext
from bot.service.handlers.pull_requests import refresh
from bot.service.outbox import messages
from bot.service.progress.reconciler import reconcile
from bot.store.errors import StoreUnavailable
from bot.store.models import AdminCommand, Change, InboxEvent, Message, Pipeline
from bot.store.types import UtcDateTime
from pipelines.executors.base import ExecutorError
from pipelines.git import GitError

log = logging.getLogger(__name__)

# With the outbox's pauses, an outage of about an hour.
_TRIES_THROUGH_AN_OUTAGE = 15
_TRIES_OTHERWISE = 3
# Then the lane sends its replies and makes way, so that a flood on one pull request holds no thread for long.
_EVENTS_IN_A_STEP = 10
# In a rush, hints gather for this long, since one look at the forge serves them all.
_HINTS_GATHER = timedelta(seconds=2)
_HINT_LANES = 4

# These run for every event, and building a statement costs more than running it.
_NOW = bindparam("now", type_=UtcDateTime)
_UNHANDLED = InboxEvent.handled_at.is_(None)
_FIRSTS = select(func.min(InboxEvent.id)).where(_UNHANDLED).group_by(InboxEvent.change_id)
_OTHER_WORK = select(Change.id).where(Change.dirty), select(Message.change_id).where(Message.due_at <= _NOW)
_DUE = union(
    select(InboxEvent.change_id).where(InboxEvent.id.in_(_FIRSTS), InboxEvent.due_at <= _NOW), *_OTHER_WORK
)
# Any other event is a hint: it only says that a pull request or a branch may have changed.
_COMMAND = InboxEvent.key.startswith(COMMENT_KEY) | InboxEvent.key.startswith(ADMIN_KEY)
_ONLY_HINTS = (
    select(InboxEvent.change_id, func.min(InboxEvent.received_at))
    .where(_UNHANDLED, InboxEvent.change_id.not_in(union(*_OTHER_WORK)))
    .group_by(InboxEvent.change_id)
    .having(func.count().filter(_COMMAND) == 0)
    .order_by(func.min(InboxEvent.id))
)
_BUSY = select(Change.id).where(Change.id.in_(_DUE)).order_by(Change.id)
_OLDEST = (
    select(InboxEvent.id, InboxEvent.key, InboxEvent.attempts, InboxEvent.received_at, InboxEvent.due_at)
    .where(_UNHANDLED, InboxEvent.change_id == bindparam("change"))
    .order_by(InboxEvent.id)
    .limit(1)
)
_WAITING = _OLDEST.with_only_columns(InboxEvent.id, InboxEvent.event).limit(100)
_MARK_HANDLED = (
    update(InboxEvent).where(InboxEvent.id.in_(bindparam("ids", expanding=True))).values(handled_at=_NOW)
)
_EVENT = select(InboxEvent.event).where(InboxEvent.id == bindparam("id"))


def busy_lanes(context: ServiceContext) -> list[int]:
    """List the changes that have something due."""
    with context.database.read() as session:
        # As a condition, `ours` could make the database walk through all the changes that there have been.
        rows = session.connection().execute(_BUSY.add_columns(context.ours), {"now": context.now()})
        return [change for change, ours in rows if ours]


def choose_in_a_rush(
    context: ServiceContext, due: Collection[int], *, under_way: Collection[int]
) -> tuple[list[int], list[int]]:
    """Give the due lanes that cannot wait, and the few that have waited longest of those with only hints."""
    now = context.now()
    with context.database.read() as session:
        since = {row[0]: row[1] for row in session.connection().execute(_ONLY_HINTS, {"now": now})}
    room = max(0, _HINT_LANES - len(since.keys() & under_way))
    idle = since.keys() & due
    ripe = [change for change, oldest in since.items() if change in idle and oldest <= now - _HINTS_GATHER]
    return [change for change in due if change not in since], ripe[:room]


def step_lane(context: ServiceContext, change_id: int) -> bool:
    """Do what is due for one change, and say whether anything was. One caller at a time for each change."""
    moved = False
    try:
        # Results first: a pipeline that has ended must not be reported as aborted by the next command.
        moved = reconcile(context, change_id)
    finally:
        # A pipeline that cannot be moved on must not keep `kill` or the replies from getting through.
        for _ in range(_EVENTS_IN_A_STEP):
            if handle_next(context, change_id) is None:
                break
            moved = True
        moved |= messages.deliver(context, change_id, check_green=void_outdated_green)
    return moved


def handle_next(context: ServiceContext, change_id: int) -> CommandResult | None:
    """Handle the change's oldest event. None means that there is none, or that it has to wait."""
    with context.database.read() as session:
        stored = session.connection().execute(_OLDEST, {"change": change_id}).first()
        if stored is None or stored.due_at > context.now():
            return None
        turn = EventContext(context=context, change=session.get_one(Change, change_id), event_id=stored.id)
    event = None
    with logs.about(stored.key):
        try:
            with context.database.read() as session:
                event = session.connection().scalars(_EVENT, {"id": stored.id}).one()
            if isinstance(event, Commented) and not context.terminal:
                turn = replace(turn, answers=event.comment_id)
            answer = _handle(turn, event)
        except NotYet:
            return None
        except AlreadyHandled:
            return CommandResult()
        except StoreUnavailable:
            raise
        except Exception as error:
            if context.terminal:
                # Its user sees the error now; a later command must not find this one still waiting.
                turn.ignore()
                raise
            return _after_failure(turn, event, error, attempts=stored.attempts + 1)
        log.info("handled" if answer.pipeline is None else f"handled: pipeline {answer.pipeline}")
    metrics.EVENTS.labels("handled").inc()
    metrics.EVENT_SECONDS.observe((context.now() - stored.received_at).total_seconds())
    return answer


def _handle(turn: EventContext, event: Event | AdminCommand) -> CommandResult:
    if isinstance(event, Commented):
        return handle_comment(turn, event)
    if isinstance(event, AdminCommand):
        handle_admin_order(turn, event)
    elif isinstance(event, BranchPushed):
        handle_push(turn)
    else:
        _look_at_pull_request(turn)
    return CommandResult()


def _look_at_pull_request(turn: EventContext) -> None:
    """Ask the forge once, for this event and for all of its kind that are waiting right behind it."""
    context = turn.context
    with context.database.read() as session:
        waiting = session.connection().execute(_WAITING, {"change": turn.change.id})
        served = [row.id for row in takewhile(lambda row: isinstance(row.event, PullRequestChanged), waiting)]
    refresh(turn)
    with context.database.write() as session:
        session.connection().execute(_MARK_HANDLED, {"ids": served, "now": context.now()})


def _after_failure(
    turn: EventContext, event: Event | AdminCommand | None, error: Exception, *, attempts: int
) -> CommandResult | None:
    """Try again later, or give up in the open so that one bad event does not block those behind it."""
    context = turn.context
    outage = isinstance(error, ExecutorError) or (isinstance(error, ForgeError) and not error.permanent)
    expected = isinstance(error, ForgeError | ExecutorError | GitError)
    log.warning("try %s failed: %s", attempts, error, exc_info=not expected)
    if isinstance(error, GitError) and isinstance(context.forge, HostedForge):
        context.forge.distrust_mirror(turn.change.repository)
    limited = isinstance(error, ForgeError) and error.retry_after is not None
    if limited or attempts < (_TRIES_THROUGH_AN_OUTAGE if outage else _TRIES_OTHERWISE):
        metrics.EVENTS.labels("postponed").inc()
        with context.database.write() as session:
            session.query(InboxEvent).filter_by(id=turn.event_id).update(
                {
                    # Being told to wait is not a try.
                    InboxEvent.attempts: attempts - limited,
                    InboxEvent.due_at: context.now() + messages.backoff(attempts, error),
                    InboxEvent.error: messages.describe(context, error),
                }
            )
        return None
    metrics.EVENTS.labels("given_up").inc()
    log.error("given up")
    body = refusals.gave_up(str(error) if expected else type(error).__name__)
    if isinstance(event, Commented) and not _known_to_have_rights(turn, event):
        # Always the same key and text, so that nobody can make the bot flood.
        with suppress(AlreadyHandled):
            key = f"gave-up:{turn.change.id}:{event.author}"
            turn.reply(refusals.gave_up("its author's rights could not be checked"), key=key)
    elif isinstance(event, Commented | AdminCommand) and turn.change.kind == "pull_request":
        with suppress(AlreadyHandled):
            turn.reply(body)
    else:
        # Without loading the event, which may be what cannot be read.
        with context.database.write() as session:
            session.connection().execute(_MARK_HANDLED, {"ids": [turn.event_id], "now": context.now()})
    return CommandResult(refused=True)


def _known_to_have_rights(turn: EventContext, comment: Commented) -> bool:
    try:
        return permissions.may_command(turn.context, comment)
    except ForgeError:
        obeyed = select(Pipeline.id).join(Change).filter(Change.repository == comment.repository)
        with turn.context.database.read() as session:
            return session.scalar(obeyed.where(Pipeline.requested_by == comment.author).limit(1)) is not None
