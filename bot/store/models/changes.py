"""Pull requests and branches."""

from datetime import datetime
from typing import Literal

from sqlalchemy import ForeignKey, Index, UniqueConstraint
from sqlalchemy.orm import Mapped, mapped_column

from bot.store.models.base import Base, Id
from bot.store.types import JsonDocument

ChangeKind = Literal["pull_request", "branch"]


def is_checkout(repository: str) -> bool:
    """Say whether a repository is a terminal's, whose name is its path."""
    return repository.startswith("/")


class Change(Base):
    """A pull request or a branch: the thing whose events are handled in order."""

    __tablename__ = "changes"
    __table_args__ = (UniqueConstraint("repository", "kind", "name"), Index(None, "repository", "head"))

    id: Mapped[int] = mapped_column(primary_key=True)
    repository: Mapped[str]
    kind: Mapped[ChangeKind]
    # A pull request's number, or a branch's name.
    name: Mapped[str]
    head: Mapped[str | None]
    base_branch: Mapped[str | None]
    open: Mapped[bool] = mapped_column(default=True)
    # One of its jobs has moved since the reconciler last looked.
    dirty: Mapped[bool] = mapped_column(default=False, index=True)
    # A branch was pushed to while its pipeline ran.
    pushed_meanwhile: Mapped[bool] = mapped_column(default=False)
    # How many whole post-merge pipelines a branch has had. Some stages take turns.
    turns: Mapped[int] = mapped_column(default=0)
    layout: Mapped[dict[str, dict[str, int]]] = mapped_column(
        JsonDocument(dict[str, dict[str, int]]), default=dict, deferred=True
    )


class SeenHead(Base):
    """Proof that a commit was a pull request's head by some time."""

    __tablename__ = "sightings"

    id: Mapped[int] = mapped_column(Id, primary_key=True)
    change_id: Mapped[int] = mapped_column(ForeignKey("changes.id"), index=True)
    commit: Mapped[str]
    # By the forge's clock.
    at: Mapped[datetime]
    # The newest event in the inbox when it was learned. The clock has only seconds; this breaks its ties.
    after_event: Mapped[int] = mapped_column(Id)
