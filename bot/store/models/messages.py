"""The inbox of events from a forge, the outbox of messages to it, and the state of polling."""

from dataclasses import dataclass
from datetime import datetime
from typing import Literal

from sqlalchemy import ForeignKey, Index, false
from sqlalchemy.orm import Mapped, mapped_column

from bot.forges.base import CheckRun, CommitStatus, Event
from bot.store.models.base import Base, Id
from bot.store.types import JsonDocument, SafeText


@dataclass(frozen=True, kw_only=True)
class AdminCommand:
    """An event from `stagebot admin kill` or `stagebot admin rerun`."""

    kind: Literal["admin_order"] = "admin_order"
    action: Literal["kill", "rerun"]
    pipeline: int
    who: str


class InboxEvent(Base):
    __tablename__ = "inbox"
    __table_args__ = (Index(None, "handled_at", "change_id"),)

    id: Mapped[int] = mapped_column(Id, primary_key=True)
    # The same for every copy of one event.
    key: Mapped[str] = mapped_column(unique=True)
    change_id: Mapped[int] = mapped_column(ForeignKey("changes.id"), index=True)
    event: Mapped[Event | AdminCommand] = mapped_column(JsonDocument(Event | AdminCommand))
    received_at: Mapped[datetime]
    attempts: Mapped[int] = mapped_column(default=0)
    due_at: Mapped[datetime]
    handled_at: Mapped[datetime | None]
    # Why the last try failed.
    error: Mapped[str | None] = mapped_column(SafeText)


class Message(Base):
    """The wanted state of a comment, a commit status or a check run. It is sent again whenever it changes."""

    __tablename__ = "outbox"

    id: Mapped[int] = mapped_column(Id, primary_key=True)
    key: Mapped[str] = mapped_column(unique=True)
    change_id: Mapped[int] = mapped_column(ForeignKey("changes.id"), index=True)
    # The commit of a status or a check run, or of a comment on a branch.
    commit: Mapped[str | None]
    body: Mapped[str | None] = mapped_column(SafeText)
    status: Mapped[CommitStatus | None] = mapped_column(JsonDocument(CommitStatus))
    check: Mapped[CheckRun | None] = mapped_column("check_run", JsonDocument(CheckRun))
    annotations_sent: Mapped[int] = mapped_column(default=0, server_default="0")
    # A verdict or a status, which goes first when the rate limit is nearly reached.
    urgent: Mapped[bool] = mapped_column(default=False)
    # The issue that the comment goes to, in place of the change's own thread.
    issue: Mapped[str | None]
    # A hidden line that ends the comment, by which it is found if the response to posting it was lost.
    marker: Mapped[str]
    remote_id: Mapped[str | None]
    version: Mapped[int] = mapped_column(default=1)
    attempts: Mapped[int] = mapped_column(default=0)
    # None once this version has been sent.
    due_at: Mapped[datetime | None] = mapped_column(index=True)
    sent_at: Mapped[datetime | None]
    # Why the last try failed, and when the consecutive failures began.
    error: Mapped[str | None] = mapped_column(SafeText)
    failing_since: Mapped[datetime | None]
    # The forge rejected the last try, so that write cannot still take effect.
    refused: Mapped[bool] = mapped_column(default=False, server_default=false())
    # A post that got no response may still take effect. Until this time, look for it instead of reposting.
    repost_at: Mapped[datetime | None]
    # A write got no response. Until this time, the poll checks that it has not overwritten a later one.
    watch_until: Mapped[datetime | None] = mapped_column(index=True)


class Cursor(Base):
    """How far a repository has been polled."""

    __tablename__ = "cursors"

    repository: Mapped[str] = mapped_column(primary_key=True)
    # When the service first polled the repository. The poll ignores older comments.
    first_start: Mapped[datetime]
    polled_at: Mapped[datetime]
    # The tips of the watched branches at `polled_at`, by branch pattern and branch.
    tips: Mapped[dict[str, dict[str, str]]] = mapped_column(
        JsonDocument(dict[str, dict[str, str]]), default=dict
    )
    # Why the last poll failed.
    error: Mapped[str | None] = mapped_column(SafeText)
    # The repository's new name after a rename or a transfer, which its webhooks use.
    renamed_to: Mapped[str | None]
    # By a recent pull request's number, its `updated_at` when its reviews were last read.
    reviews_read: Mapped[dict[str, datetime]] = mapped_column(
        JsonDocument(dict[str, datetime]), default=dict, server_default="{}"
    )
    # Each poll checks a few changes and messages against the forge. The next continues after these ids.
    last_change_checked: Mapped[int] = mapped_column(default=0, server_default="0")
    last_message_checked: Mapped[int] = mapped_column(Id, default=0, server_default="0")
