"""The state of the service and of its machines."""

from datetime import datetime

from sqlalchemy.orm import Mapped, mapped_column

from bot.store.models.base import Base
from bot.store.types import Prose


class Lease(Base):
    """Says which replica runs the loops."""

    __tablename__ = "leases"

    name: Mapped[str] = mapped_column(primary_key=True)
    holder: Mapped[str]
    expires_at: Mapped[datetime]


class Pause(Base):
    """Until it expires, a platform's test stages are left out, and a named person answers for that."""

    __tablename__ = "pauses"

    id: Mapped[int] = mapped_column(primary_key=True)
    platform: Mapped[str]
    who: Mapped[str]
    reason: Mapped[str] = mapped_column(Prose)
    created_at: Mapped[datetime]
    expires_at: Mapped[datetime] = mapped_column(index=True)
