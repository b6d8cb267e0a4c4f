"""Platforms that `stagebot admin pause` has taken out of the gate for a time."""

from collections.abc import Sequence
from datetime import datetime

from sqlalchemy import select, update
from sqlalchemy.orm import Session

from bot.store.models import Change, Pause, Pipeline, Shard


def active_pauses(session: Session, now: datetime) -> dict[str, Pause]:
    """Return the pauses in force, by platform."""
    active = session.scalars(select(Pause).where(Pause.expires_at > now).order_by(Pause.id))
    return {pause.platform: pause for pause in active}


def start_pause(session: Session, pause: Pause) -> None:
    """Store a pause in place of any earlier one, which may be longer, and apply it to running pipelines."""
    end_pause(session, pause.platform, pause.created_at)
    session.add(pause)
    running = select(Pipeline.change_id).filter_by(state="running")
    session.execute(update(Change).where(Change.id.in_(running)).values(dirty=True))


def end_pause(session: Session, platform: str, now: datetime) -> None:
    active = update(Pause).where(Pause.platform == platform, Pause.expires_at > now)
    session.execute(active.values(expires_at=now))


def stored_platforms(session: Session) -> Sequence[str]:
    return session.scalars(select(Shard.platform).distinct()).all()
