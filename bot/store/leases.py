"""Leases: one lets a single replica run the loops, and others space out chores."""

from datetime import UTC, datetime, timedelta

from sqlalchemy import Connection, delete, func, or_, select
from sqlalchemy.orm import Session

from bot.store.database import Database, insert_into
from bot.store.errors import StoreUnavailable
from bot.store.models import Lease

LEASE_TIME = timedelta(seconds=6)
LOOPS = "loops"


class LeaseLost(StoreUnavailable):
    """Another replica has taken over, so this one may write no more."""


def hold_lease(
    database: Database,
    holder: str,
    *,
    name: str = LOOPS,
    time: timedelta = LEASE_TIME,
    now: datetime | None = None,
) -> bool:
    """Take or renew a lease, unless another holder's has not run out. The default clock is the database's."""
    with database.append() as connection:
        now = now or _database_time(connection)
        values = {"holder": holder, "expires_at": now + time}
        statement = (
            insert_into(connection.dialect.name, Lease)
            .values(name=name, **values)
            .on_conflict_do_update(
                index_elements=[Lease.name],
                set_=values,
                where=or_(Lease.holder == holder, Lease.expires_at <= now),
            )
        )
        return connection.scalar(statement.returning(Lease.holder)) is not None


def require_lease(session: Session, holder: str) -> None:
    """Raise `LeaseLost` once another has held the lease. One that has only run out still counts."""
    if session.connection().scalar(_HOLDER) != holder:
        raise LeaseLost("another replica holds the lease")


def release_lease(database: Database, holder: str) -> None:
    with database.append() as connection:
        connection.execute(delete(Lease).filter_by(name=LOOPS, holder=holder))


_HOLDER = select(Lease.holder).filter_by(name=LOOPS)


def _database_time(connection: Connection) -> datetime:
    # Replicas' clocks may differ by more than a lease lasts. Those that share an SQLite file share a clock.
    if connection.dialect.name == "sqlite":
        return datetime.now(UTC)
    now: datetime = connection.execute(select(func.clock_timestamp())).scalar_one()
    return now
