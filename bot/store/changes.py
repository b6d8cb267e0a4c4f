"""Queries about changes: pull requests and branches."""

from collections.abc import Collection, Sequence

from sqlalchemy import ColumnElement, bindparam, select, true
from sqlalchemy.orm import Session

from bot.store.models import Change, ChangeKind, Cursor, KnownFailure

# A condition that selects the changes that a process works on.
ChangeFilter = ColumnElement[bool]
ALL_CHANGES: ChangeFilter = true()
# This runs for every webhook, and building a statement takes longer than running it.
_FIND = select(Change).filter_by(
    repository=bindparam("repository"), kind=bindparam("kind"), name=bindparam("name")
)


def in_repositories(repositories: Collection[str]) -> ChangeFilter:
    return Change.repository.in_(repositories)


def only_change(change_id: int) -> ChangeFilter:
    return Change.id == change_id


def find_change(session: Session, repository: str, kind: ChangeKind, name: str) -> Change | None:
    return session.scalar(_FIND, {"repository": repository, "kind": kind, "name": name})


def ensure_change(session: Session, repository: str, kind: ChangeKind, name: str) -> Change:
    change = find_change(session, repository, kind, name)
    if change is None:
        change = Change(repository=repository, kind=kind, name=name)
        session.add(change)
        session.flush()
    return change


def base_of(session: Session, change: Change) -> Change | None:
    """Return the branch whose results a pull request or a merge group may reuse."""
    if change.kind == "branch" or change.base_branch is None:
        return None
    return find_change(session, change.repository, "branch", change.base_branch)


def pull_requests_with_head(session: Session, repository: str, commit: str) -> Sequence[Change]:
    """Return the open pull requests whose head is this commit."""
    query = select(Change).filter_by(repository=repository, kind="pull_request", head=commit, open=True)
    return session.scalars(query.order_by(Change.id)).all()


def pull_requests_into(session: Session, branch: Change) -> Sequence[Change]:
    """Return the open pull requests whose base is this branch."""
    query = select(Change).filter_by(repository=branch.repository, kind="pull_request", open=True)
    return session.scalars(query.filter_by(base_branch=branch.name)).all()


def next_pull_requests_to_check(session: Session, cursor: Cursor, limit: int) -> Sequence[Change]:
    """Return the next open pull requests and merge groups, round-robin, and move the cursor past them."""
    query = select(Change).filter_by(repository=cursor.repository, open=True).where(Change.kind != "branch")
    query = query.where(Change.head.is_not(None)).order_by(Change.id <= cursor.last_change_checked, Change.id)
    changes = session.scalars(query.limit(limit)).all()
    cursor.last_change_checked = changes[-1].id if changes else 0
    return changes


def known_failures(session: Session, branch: Change) -> Sequence[KnownFailure]:
    return session.scalars(select(KnownFailure).filter_by(change_id=branch.id)).all()


def former_name(session: Session, new_name: str, repositories: Collection[str]) -> str | None:
    """Return which of `repositories` has been renamed to `new_name`, if any."""
    renamed = select(Cursor.repository).filter_by(renamed_to=new_name)
    return session.scalar(renamed.where(Cursor.repository.in_(repositories)))
