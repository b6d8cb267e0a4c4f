"""Running totals of GPU time and of waits, so that no page has to add up the history."""

from datetime import datetime
from typing import Literal

from sqlalchemy import ForeignKey, Index, UniqueConstraint
from sqlalchemy.orm import Mapped, mapped_column

from bot.store.models.base import Base, Id
from bot.store.types import IndexedText

# A `wait` account is named after a platform, and holds plain seconds. All others hold GPU-seconds. A `change`
# is named by its id, a `file` is a changed file that made entries run again, and a `retry` is a `RetryKind`.
AccountKind = Literal["stage", "platform", "test", "change", "file", "retry", "wait"]
RetryKind = Literal["failed_tests", "failed_entries", "lost_jobs", "base_trials"]


class Account(Base):
    """All the time that has ever gone into one stage, test or other subject."""

    __tablename__ = "accounts"
    __table_args__ = (UniqueConstraint("kind", "repository", "name"),)

    id: Mapped[int] = mapped_column(Id, primary_key=True)
    kind: Mapped[AccountKind]
    # Empty for platforms, waits and retries, which are counted over all repositories.
    repository: Mapped[str]
    name: Mapped[str] = mapped_column(IndexedText)
    seconds: Mapped[float]
    # The number of entries for a `file`, and of jobs otherwise.
    count: Mapped[int] = mapped_column(Id)


class Charge(Base):
    """What one job added to an account.

    It also has the account's totals before it. The sum of any period up to now is therefore the account's
    total less that of the period's first charge: one look-up, however many charges there are.
    """

    __tablename__ = "charges"
    __table_args__ = (Index(None, "job_id"), {"sqlite_with_rowid": False})

    account_id: Mapped[int] = mapped_column(Id, ForeignKey("accounts.id"), primary_key=True)
    at: Mapped[datetime] = mapped_column(primary_key=True)
    count_before: Mapped[int] = mapped_column(Id, primary_key=True)
    seconds_before: Mapped[float]
    job_id: Mapped[str] = mapped_column(ForeignKey("jobs.id", ondelete="CASCADE"))
    seconds: Mapped[float]
    count: Mapped[int]
