"""Leases: one picks the replica that runs the loops, and others limit how often periodic work runs."""

from datetime import UTC, datetime, timedelta

from sqlalchemy import delete, func, select
from sqlalchemy.orm import Session

from bot.store.database import Database
from bot.store.errors import StoreUnavailable
from bot.store.models import Lease

LEASE_TIME = timedelta(seconds=6)
LOOPS = "loops"


class LeaseLost(StoreUnavailable):
    """Another replica has taken over, so this one must stop writing."""


def hold_lease(
    database: Database,
    holder: str,
    *,
    name: str = LOOPS,
    time: timedelta = LEASE_TIME,
    now: datetime | None = None,
) -> bool:
    """Take or renew a lease. Return False if another holder has it. `now` defaults to the database's time."""
    with database.write() as session:
        now = now or _database_time(session)
        lease = session.get(Lease, name)
        if lease is not None and lease.holder != holder and lease.expires_at > now:
            return False
        session.merge(Lease(name=name, holder=holder, expires_at=now + time))
        return True


def require_lease(session: Session, holder: str) -> None:
    """Raise `LeaseLost` if another replica has taken the lease. An expired one that nobody took is valid."""
    if session.scalar(select(Lease.holder).filter_by(name=LOOPS)) != holder:
        raise LeaseLost("another replica holds the lease")


def release_lease(database: Database, holder: str) -> None:
    with database.write() as session:
        session.execute(delete(Lease).filter_by(name=LOOPS, holder=holder))


def _database_time(session: Session) -> datetime:
    # Replicas' clocks may differ by more than a lease lasts. Those that share an SQLite file share a clock.
    if session.get_bind().dialect.name == "sqlite":
        return datetime.now(UTC)
    now: datetime = session.execute(select(func.clock_timestamp())).scalar_one()
    return now
