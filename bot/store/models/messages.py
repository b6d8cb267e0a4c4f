"""What comes in from a forge, and what goes out to it."""

from dataclasses import dataclass
from datetime import datetime
from typing import Literal

from sqlalchemy import ForeignKey, Index, false
from sqlalchemy.orm import Mapped, mapped_column

from bot.forges.base import Event, Status
from bot.store.models.base import Base, Id
from bot.store.types import JsonDocument, SafeText


@dataclass(frozen=True, kw_only=True)
class AdminCommand:
    """What whoever is on CI duty wants done with a pipeline."""

    kind: Literal["admin_order"] = "admin_order"
    action: Literal["kill", "rerun"]
    pipeline: int
    who: str


STORED_EVENT = JsonDocument(Event | AdminCommand)


class InboxEvent(Base):
    __tablename__ = "inbox"
    __table_args__ = (Index(None, "handled_at", "change_id"),)

    id: Mapped[int] = mapped_column(Id, primary_key=True)
    # The same for every copy of one event.
    key: Mapped[str] = mapped_column(unique=True)
    change_id: Mapped[int] = mapped_column(ForeignKey("changes.id"), index=True)
    event: Mapped[Event | AdminCommand] = mapped_column(STORED_EVENT)
    received_at: Mapped[datetime]
    attempts: Mapped[int] = mapped_column(default=0)
    due_at: Mapped[datetime]
    handled_at: Mapped[datetime | None]
    # Why the last try failed.
    error: Mapped[str | None] = mapped_column(SafeText)


class Message(Base):
    """A comment or a commit status as it should stand. It is sent again whenever it changes."""

    __tablename__ = "outbox"

    id: Mapped[int] = mapped_column(Id, primary_key=True)
    key: Mapped[str] = mapped_column(unique=True)
    change_id: Mapped[int] = mapped_column(ForeignKey("changes.id"), index=True)
    # The commit of a status, or of a comment on a branch.
    commit: Mapped[str | None]
    body: Mapped[str | None] = mapped_column(SafeText)
    status: Mapped[Status | None] = mapped_column(JsonDocument(Status))
    # A verdict or a status, which goes first when the forge's allowance runs low.
    urgent: Mapped[bool] = mapped_column(default=False)
    # The issue that the comment goes to, in place of the change's own thread.
    issue: Mapped[str | None]
    # Ends the comment, so that it can be found when the answer to its posting was lost.
    marker: Mapped[str]
    remote_id: Mapped[str | None]
    version: Mapped[int] = mapped_column(default=1)
    attempts: Mapped[int] = mapped_column(default=0)
    # None once this version has been sent.
    due_at: Mapped[datetime | None] = mapped_column(index=True)
    sent_at: Mapped[datetime | None]
    # Why the last try failed, and when the first of the failures in a row was.
    error: Mapped[str | None] = mapped_column(SafeText)
    failing_since: Mapped[datetime | None]
    # The forge rejected the last try, so no request is on its way.
    refused: Mapped[bool] = mapped_column(default=False, server_default=false())
    # An unacknowledged posting may still land. Until this time the comment is looked for, not posted again.
    repost_at: Mapped[datetime | None]
    # A write was not acknowledged. Until this time the poll checks that it has not landed after a later one.
    watch_until: Mapped[datetime | None] = mapped_column(index=True)


class Cursor(Base):
    """How far a repository has been polled."""

    __tablename__ = "cursors"

    repository: Mapped[str] = mapped_column(primary_key=True)
    # Nothing from before the first start is ever obeyed.
    first_start: Mapped[datetime]
    polled_at: Mapped[datetime]
    # The branches' tips at that time, by the pattern that chose them.
    tips: Mapped[dict[str, dict[str, str]]] = mapped_column(
        JsonDocument(dict[str, dict[str, str]]), default=dict
    )
    # Why the last poll failed.
    error: Mapped[str | None] = mapped_column(SafeText)
    # The name in its webhooks, after a rename or a transfer.
    renamed_to: Mapped[str | None]
    # By a recent pull request's number, its `updated_at` when its reviews were last read.
    reviews_read: Mapped[dict[str, datetime]] = mapped_column(
        JsonDocument(dict[str, datetime]), default=dict, server_default="{}"
    )
    # Each poll compares some changes and messages with the forge. The next one goes on after these ids.
    last_change_checked: Mapped[int] = mapped_column(default=0, server_default="0")
    last_message_checked: Mapped[int] = mapped_column(Id, default=0, server_default="0")
