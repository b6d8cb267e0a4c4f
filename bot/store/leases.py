"""The lease that lets one replica at a time run the loops."""

from datetime import datetime, timedelta

from sqlalchemy import delete
from sqlalchemy.orm import Session

from bot.store.models import Lease

LEASE_TIME = timedelta(seconds=6)
_NAME = "loops"


def hold_lease(session: Session, holder: str, *, now: datetime) -> bool:
    """Take or renew the lease, unless another holder's has not run out."""
    lease = session.get(Lease, _NAME)
    if lease is not None and lease.holder != holder and lease.expires_at > now:
        return False
    session.merge(Lease(name=_NAME, holder=holder, expires_at=now + LEASE_TIME))
    return True


def release_lease(session: Session, holder: str) -> None:
    session.execute(delete(Lease).filter_by(name=_NAME, holder=holder))
