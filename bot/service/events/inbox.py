from datetime import datetime

from bot.forges.base import Commented
from bot.store.database import Session
from bot.store.inbox import add_event
from bot.store.models import Change, InboxEvent


def store(session: Session, change: Change, event: Commented, *, key: str, now: datetime) -> InboxEvent:
    return session.get_one(InboxEvent, add_event(session, change, event, key=key, now=now))
