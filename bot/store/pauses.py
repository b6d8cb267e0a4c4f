"""The platforms that whoever is on CI duty has paused."""

from datetime import datetime

from sqlalchemy import select
from sqlalchemy.orm import Session

from bot.store.models import Pause


def active_pauses(session: Session, now: datetime) -> dict[str, Pause]:
    """Give the pause in force on each platform that has one."""
    active = session.scalars(select(Pause).where(Pause.expires_at > now).order_by(Pause.id))
    return {pause.platform: pause for pause in active}
