"""Finds tests by parts of their names."""

from collections.abc import Collection, Sequence
from typing import NamedTuple

from sqlalchemy import ColumnElement, literal, select, tuple_
from sqlalchemy.orm import Session

from bot.store.database import insert_into
from bot.store.models import TestName, TestRun


class FoundTest(NamedTuple):
    test: str
    repository: str


def remember_tests(session: Session, repository: str, tests: Collection[str]) -> None:
    rows = [{"repository": repository, "test": test, "folded": test.casefold()} for test in tests]
    if rows:
        connection = session.connection()
        connection.execute(insert_into(connection.dialect.name, TestName).on_conflict_do_nothing(), rows)


def has_runs() -> ColumnElement[bool]:
    """Return the condition that a name still has a run: old runs are deleted."""
    return select(TestRun.id).filter_by(repository=TestName.repository, test=TestName.test).exists()


def find_tests(
    session: Session,
    words: Sequence[str],
    *,
    repository: str | None = None,
    after: FoundTest | None = None,
    limit: int,
) -> list[FoundTest]:
    """Return the tests whose ids contain all the words, in any letter case, by repository and id."""
    order = (TestName.repository, TestName.test)
    matches = (TestName.folded.contains(word.casefold(), autoescape=True) for word in words)
    query = select(TestName.test, TestName.repository).where(*matches, has_runs())
    if repository is not None:
        query = query.where(TestName.repository == repository)
    if after is not None:
        query = query.where(tuple_(*order) > tuple_(literal(after.repository), literal(after.test)))
    return [FoundTest(*row) for row in session.execute(query.order_by(*order).limit(limit))]
