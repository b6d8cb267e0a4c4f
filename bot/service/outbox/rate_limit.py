"""Keeps writes under the forge's limits. As the allowance runs low, the less important ones wait."""

from datetime import datetime, timedelta

from sqlalchemy import delete, select
from sqlalchemy.orm import Session

from bot.service.context import StoreContext
from bot.store.models import ForgeWrite, Message

_HOUR, _MINUTE = timedelta(hours=1), timedelta(minutes=1)
# GitHub allows 80 in a minute beside its 500 in an hour.
_PER_MINUTE, _PER_HOUR = 80, 500


def spend(desk: StoreContext, session: Session, repository: str, message: Message) -> ForgeWrite | datetime:
    """Count a write of this message, or give the time at which there will be room for it."""
    now, per_hour, share = desk.now(), desk.settings.writes_per_hour, _share(message)
    per_minute = max(_PER_MINUTE, per_hour * _PER_MINUTE // _PER_HOUR)
    session.execute(delete(ForgeWrite).where(ForgeWrite.at <= now - _HOUR))
    installation = repository.partition("/")[0] if desk.settings.github_app_id else ""
    newest_first = (
        select(ForgeWrite.at).filter_by(installation=installation).order_by(ForgeWrite.at.desc()).limit(1)
    )
    for window, limit in ((_HOUR, per_hour), (_MINUTE, per_minute)):
        last_allowed = session.scalar(newest_first.offset(max(1, int(limit * share)) - 1))
        if last_allowed is not None and last_allowed + window > now:
            return last_allowed + window
    session.add(write := ForgeWrite(at=now, installation=installation))
    return write


def _share(message: Message) -> float:
    """Give the part of the allowance beyond which this message waits."""
    if message.status is not None:
        # One that replaces another may be what withdraws a green.
        return 1 if message.sent_at else 0.9
    # A comment that has been tried holds back those behind it, verdicts too.
    if message.urgent or (message.attempts and message.remote_id is None):
        return 0.9
    return 0.7 if message.remote_id is None else 0.4
