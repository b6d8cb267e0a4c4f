"""A change's lane: its events in order, then its pipeline, then its messages."""

import logging
from contextlib import suppress

from sqlalchemy import func, select, union

from bot.forges.base import BranchPushed, Commented, ForgeError
from bot.replies import refusals
from bot.service import outbox
from bot.service.context import Context, NotYet
from bot.service.handlers.branches import handle_push
from bot.service.handlers.comments import handle_comment
from bot.service.handlers.pull_requests import handle_pull_request
from bot.service.handlers.turn import AlreadyHandled, Answer, Turn
from bot.service.reconciler import reconcile
from bot.store.models import Change, InboxEvent, Message
from pipelines.executors.base import ExecutorError
from pipelines.git import GitError

log = logging.getLogger(__name__)

# With the outbox's pauses, an outage of about an hour.
_TRIES_THROUGH_AN_OUTAGE = 15
_TRIES_OTHERWISE = 3


def busy_lanes(context: Context) -> list[int]:
    """List the changes that have something due."""
    now = context.now()
    firsts = (
        select(func.min(InboxEvent.id)).where(InboxEvent.handled_at.is_(None)).group_by(InboxEvent.change_id)
    )
    due = union(
        select(InboxEvent.change_id).where(InboxEvent.id.in_(firsts), InboxEvent.due_at <= now),
        select(Change.id).where(Change.dirty),
        select(Message.change_id).where(Message.due_at <= now),
    )
    with context.database.read() as session:
        return list(
            session.scalars(select(Change.id).where(Change.id.in_(due), context.ours).order_by(Change.id))
        )


def step_lane(context: Context, change_id: int) -> bool:
    """Do what is due for one change, and say whether anything was. One caller at a time for each change."""
    # Results first: a pipeline that has already ended must not be reported as aborted by the next command.
    moved = reconcile(context, change_id)
    while handle_next(context, change_id) is not None:
        moved = True
    return outbox.deliver(context, change_id) or moved


def handle_next(context: Context, change_id: int) -> Answer | None:
    """Handle the change's oldest event. None means that there is none, or that it has to wait."""
    with context.database.read() as session:
        waiting = select(InboxEvent).filter_by(change_id=change_id, handled_at=None)
        stored = session.scalar(waiting.order_by(InboxEvent.id).limit(1))
        if stored is None or stored.due_at > context.now():
            return None
        turn = Turn(context=context, change=session.get_one(Change, change_id), event_id=stored.id)
    event = stored.event
    try:
        if isinstance(event, Commented):
            return handle_comment(turn, event)
        if isinstance(event, BranchPushed):
            handle_push(turn)
        else:
            handle_pull_request(turn)
    except NotYet:
        return None
    except AlreadyHandled:
        pass
    except Exception as error:
        if context.terminal:
            # Its user sees the error now; a later command must not find this one still waiting.
            turn.ignore()
            raise
        return _after_failure(turn, stored, error)
    return Answer()


def _after_failure(turn: Turn, stored: InboxEvent, error: Exception) -> Answer | None:
    """Try again later, or give up in the open so that one bad event does not block those behind it."""
    context, attempts = turn.context, stored.attempts + 1
    outage = isinstance(error, ExecutorError) or (isinstance(error, ForgeError) and not error.permanent)
    expected = isinstance(error, ForgeError | ExecutorError | GitError)
    log.warning("event %s failed on try %s: %s", stored.id, attempts, error, exc_info=not expected)
    if attempts < (_TRIES_THROUGH_AN_OUTAGE if outage else _TRIES_OTHERWISE):
        with context.database.write() as session:
            again = session.get_one(InboxEvent, stored.id)
            again.attempts, again.due_at = attempts, context.now() + outbox.backoff(attempts, error)
        return None
    with suppress(AlreadyHandled):
        if isinstance(stored.event, Commented):
            turn.reply(refusals.gave_up(str(error) if expected else type(error).__name__))
        else:
            turn.ignore()
    return Answer(refused=True)
