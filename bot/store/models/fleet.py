"""Operational state: leases, pauses, excluded nodes, job retries, job outputs and the forge's rate limit."""

from datetime import datetime

from sqlalchemy import ForeignKey, Index
from sqlalchemy.orm import Mapped, mapped_column

from bot.store.models.base import Base, Id
from bot.store.types import IndexedText, SafeText


class Lease(Base):
    """Which replica runs the loops, or who last did a piece of periodic work."""

    __tablename__ = "leases"

    name: Mapped[str] = mapped_column(primary_key=True)
    holder: Mapped[str]
    expires_at: Mapped[datetime]


class Pause(Base):
    """A platform whose test stages are left out until `expires_at`, as an override in the name of `who`."""

    __tablename__ = "pauses"

    id: Mapped[int] = mapped_column(primary_key=True)
    platform: Mapped[str]
    who: Mapped[str]
    reason: Mapped[str] = mapped_column(SafeText)
    created_at: Mapped[datetime]
    expires_at: Mapped[datetime] = mapped_column(index=True)


class ExcludedNode(Base):
    """A machine that new jobs stay off."""

    __tablename__ = "excluded_nodes"

    node: Mapped[str] = mapped_column(primary_key=True)
    who: Mapped[str]
    reason: Mapped[str] = mapped_column(SafeText)
    created_at: Mapped[datetime]


class JobRetry(Base):
    """A job that the dispatcher has failed to submit, poll or collect at every try since `first_at`."""

    __tablename__ = "setbacks"

    job_id: Mapped[str] = mapped_column(ForeignKey("jobs.id"), primary_key=True)
    count: Mapped[int]
    first_at: Mapped[datetime]
    retry_at: Mapped[datetime]
    error: Mapped[str] = mapped_column(SafeText)


class Output(Base):
    """An ended job's folder of logs and artifacts, for as long as it is kept."""

    __tablename__ = "outputs"

    job_id: Mapped[str] = mapped_column(ForeignKey("jobs.id"), primary_key=True)
    # In bytes.
    size: Mapped[int] = mapped_column(Id)
    created_at: Mapped[datetime] = mapped_column(index=True)


class ReportedSoftware(Base):
    """The driver, or the package set, that a Jenkins or Slurm job found on its machine."""

    __tablename__ = "reported_software"
    __table_args__ = (Index(None, "scope", "node", "started_at"), Index(None, "scope", "version"))

    job_id: Mapped[str] = mapped_column(ForeignKey("jobs.id", ondelete="CASCADE"), primary_key=True)
    # A digest of what is described, such as one platform's driver. Only rows of one scope are compared.
    scope: Mapped[str] = mapped_column(primary_key=True)
    node: Mapped[str] = mapped_column(IndexedText)
    version: Mapped[str] = mapped_column(IndexedText)
    started_at: Mapped[datetime]
    # The software has changed since, so the job's results are not reused.
    outdated: Mapped[bool] = mapped_column(default=False)


class ForgeWrite(Base):
    """A comment, edit or status sent in the last hour, which counts against the rate limit."""

    __tablename__ = "forge_writes"

    id: Mapped[int] = mapped_column(Id, primary_key=True)
    at: Mapped[datetime] = mapped_column(index=True)
    # The account on which the App is installed; each has its own rate limit. Empty with a token.
    installation: Mapped[str] = mapped_column(default="", server_default="")
