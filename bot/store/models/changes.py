"""Pull requests, branches and merge groups."""

from dataclasses import dataclass
from datetime import datetime
from typing import Literal

from sqlalchemy import ForeignKey, Index, UniqueConstraint
from sqlalchemy.orm import Mapped, mapped_column

from bot.store.models.base import Base, Id
from bot.store.types import JsonDocument

ChangeKind = Literal["pull_request", "branch", "merge_group"]


def is_checkout(repository: str) -> bool:
    """Return whether a repository is a local checkout, whose name is its path."""
    return repository.startswith("/")


@dataclass(frozen=True, kw_only=True)
class GroupSources:
    """Whose results and jobs a merge group may use, besides the base's."""

    # The ids of the changes: its pull requests, and their places in the queue.
    pull_requests: tuple[int, ...]
    groups: tuple[int, ...]
    # The pipelines of those `groups` that hold no other pull request.
    pipelines: tuple[int, ...]


class Change(Base):
    """A pull request, a branch, or a pull request's place in a merge queue, whose head is its group's commit.

    Each has its own queue of events, which are handled in order.
    """

    __tablename__ = "changes"
    __table_args__ = (UniqueConstraint("repository", "kind", "name"), Index(None, "repository", "head"))

    id: Mapped[int] = mapped_column(primary_key=True)
    repository: Mapped[str]
    kind: Mapped[ChangeKind]
    # A branch's name, or else the pull request's number.
    name: Mapped[str]
    head: Mapped[str | None]
    base_branch: Mapped[str | None]
    open: Mapped[bool] = mapped_column(default=True)
    # The head that was merged, once the bot has seen that.
    merged_head: Mapped[str | None]
    # Set for a merge group.
    sources: Mapped[GroupSources | None] = mapped_column(JsonDocument(GroupSources))
    # One of its jobs has changed state since the reconciler last ran.
    dirty: Mapped[bool] = mapped_column(default=False, index=True)
    # The branch was pushed to while its pipeline ran, so another pipeline must follow.
    pushed_meanwhile: Mapped[bool] = mapped_column(default=False)
    # The number of full post-merge pipelines so far. Some stages run only in every nth.
    post_merge_runs: Mapped[int] = mapped_column("turns", default=0)
    # By stage and entry, the shard that the last plan put it in.
    layout: Mapped[dict[str, dict[str, int]]] = mapped_column(
        JsonDocument(dict[str, dict[str, int]]), default=dict, deferred=True
    )


class SeenHead(Base):
    """A commit that was a pull request's head at the time `at`."""

    __tablename__ = "sightings"

    id: Mapped[int] = mapped_column(Id, primary_key=True)
    change_id: Mapped[int] = mapped_column(ForeignKey("changes.id"), index=True)
    commit: Mapped[str]
    # By the forge's clock.
    at: Mapped[datetime]
    # The newest event in the inbox when we learned of it. This breaks ties, since `at` has only seconds.
    after_event: Mapped[int] = mapped_column(Id)
