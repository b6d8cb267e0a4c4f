"""Events are stored before they are acknowledged, each once however often it arrives."""

import hashlib
from collections.abc import Sequence
from dataclasses import replace
from datetime import datetime, timedelta

from sqlalchemy import select
from sqlalchemy.orm import Session

from bot.forges.base import BranchPushed, Commented, Event
from bot.service.context import StoreContext
from bot.store.changes import ensure_change, find_change
from bot.store.errors import WouldWait
from bot.store.inbox import append_events
from bot.store.models import AdminCommand, Change, ChangeKind, Cursor, InboxEvent

# How the keys of commands begin. They are stored, so they cannot change.
COMMENT_KEY, ADMIN_KEY = "comment:", "admin:"

_CHANGES_REMEMBERED = 10_000
_RENAMES_REMEMBERED_FOR = timedelta(seconds=10)


def comment_key(comment: Commented) -> str:
    """Give the key of a comment as it was first written. Those of its edits begin with this and a colon."""
    return f"{COMMENT_KEY}{comment.repository}:{comment.comment_id}"


class Intake:
    """Stores what comes from a forge. Any replica may, without waiting for the loops' transactions."""

    def __init__(self, desk: StoreContext) -> None:
        self._desk = desk
        # A change is never deleted or renumbered.
        self._change_ids: dict[tuple[str, ChangeKind, str], int] = {}
        self._old_names: dict[str | None, str] = {}
        self._old_names_read_at: datetime | None = None

    def under_served_name(self, event: Event) -> Event:
        """Give a renamed repository's event the name by which the settings and the database know it."""
        desk = self._desk
        if event.repository in desk.settings.repositories:
            return event
        if self._old_names_read_at is None or desk.now() > self._old_names_read_at + _RENAMES_REMEMBERED_FOR:
            self._old_names_read_at = desk.now()
            with desk.database.read() as session:
                names = session.execute(select(Cursor.renamed_to, Cursor.repository))
                self._old_names = {new: old for new, old in names if old in desk.settings.repositories}
        return replace(event, repository=self._old_names.get(event.repository, event.repository))

    def key(self, event: Event, delivery: str) -> str | None:
        """Give the id that all copies of an event share, and its log lines; None if it is not for us."""
        settings = self._desk.settings
        if event.repository not in settings.repositories:
            return None
        if isinstance(event, Commented):
            # Answering any App could start an endless exchange between two bots.
            unknown_app = event.from_app and event.author.lower() not in settings.allowed_users
            if unknown_app or "/bot" not in event.body.lower():
                return None
            if event.objection in ("edited", "maybe_edited"):
                # A key of its own, so that the original text is still obeyed if its webhook comes late.
                digest = hashlib.sha256(event.body.encode(errors="replace")).hexdigest()
                return f"{comment_key(event)}:{digest[:16]}"
            # One comment can arrive under several delivery ids, and from a poll.
            return comment_key(event)
        if isinstance(event, BranchPushed) and not settings.tests_pushes_to(event.branch):
            return None
        return f"delivery:{delivery}"

    def keep(self, events: Sequence[tuple[str, Event]], *, wait: bool = True) -> list[bool]:
        """Store events under their keys in one transaction, and say of each whether it was new.

        Without `wait`, raise `WouldWait` or `Unanswered` if that takes more than one prompt commit.
        """
        placed = [(key, self._change_of(event, wait=wait), event) for key, event in events]
        return append_events(self._desk.database, placed, now=self._desk.now(), wait=wait) if placed else []

    def _change_of(self, event: Event, *, wait: bool) -> int:
        name: tuple[str, ChangeKind, str] = (
            (event.repository, "branch", event.branch)
            if isinstance(event, BranchPushed)
            else (event.repository, "pull_request", event.number)
        )
        if (change := self._change_ids.get(name)) is None:
            if not wait:
                raise WouldWait
            if len(self._change_ids) >= _CHANGES_REMEMBERED:
                self._change_ids.clear()
            change = self._change_ids[name] = self._find_change_id(*name)
        return change

    def _find_change_id(self, repository: str, kind: ChangeKind, name: str) -> int:
        with self._desk.database.read() as session:
            if change := find_change(session, repository, kind, name):
                return change.id
        with self._desk.database.write() as session:
            return ensure_change(session, repository, kind, name).id


def store(
    session: Session,
    change: Change,
    event: Commented | BranchPushed | AdminCommand,
    *,
    key: str,
    now: datetime,
) -> InboxEvent | None:
    """Add an event of our own making to a change's queue, unless one with that key has been seen."""
    if session.scalar(select(InboxEvent.id).filter_by(key=key)) is not None:
        return None
    stored = InboxEvent(key=key, change_id=change.id, event=event, received_at=now, due_at=now)
    session.add(stored)
    session.flush()
    return stored
