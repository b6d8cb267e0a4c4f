"""Keeps writes under the forge's rate limits. Near the limit, the less important messages wait."""

from datetime import datetime, timedelta

from bot.service.context import StoreContext
from bot.store.database import Session
from bot.store.models import ForgeWrite, Message
from bot.store.outbox import delete_writes_until, nth_newest_write

_HOUR, _MINUTE = timedelta(hours=1), timedelta(minutes=1)
# GitHub allows 80 writes a minute and 500 an hour.
_PER_MINUTE, _PER_HOUR = 80, 500


def reserve_write(
    context: StoreContext, session: Session, repository: str, message: Message
) -> ForgeWrite | datetime:
    """Count one write against the rate limit. If there is no room, return the time when there will be."""
    delete_writes_until(session, context.now() - _HOUR)
    if until := no_room_until(context, session, repository, message):
        return until
    session.add(write := ForgeWrite(at=context.now(), installation=_installation(context, repository)))
    return write


def no_room_until(
    context: StoreContext, session: Session, repository: str, message: Message
) -> datetime | None:
    """Return the time when the rate limit will allow this message, or None if it does now."""
    per_hour, share = context.settings.writes_per_hour, _share(message)
    per_minute = max(_PER_MINUTE, per_hour * _PER_MINUTE // _PER_HOUR)
    for window, limit in ((_HOUR, per_hour), (_MINUTE, per_minute)):
        last_allowed = nth_newest_write(
            session, _installation(context, repository), max(1, int(limit * share))
        )
        if last_allowed is not None and last_allowed + window > context.now():
            return last_allowed + window
    return None


def _installation(context: StoreContext, repository: str) -> str:
    return repository.partition("/")[0] if context.settings.github_app_id else ""


def _share(message: Message) -> float:
    """Return the share of the rate limit beyond which this message waits."""
    if message.status is not None:
        # An update gets the whole limit, since it may withdraw a green status.
        return 1 if message.sent_at else 0.9
    if message.check is not None:
        # Check runs only repeat what the status and the comments say.
        return 0.5 if message.check.conclusion else 0.3
    # A comment that has already been tried blocks those behind it, including verdicts.
    if message.urgent or (message.attempts and message.remote_id is None):
        return 0.9
    return 0.7 if message.remote_id is None else 0.4
