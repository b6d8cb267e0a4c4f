"""Keeps the set of results that planning looks at small, so that it never searches the history."""

from collections.abc import Collection

from sqlalchemy import ColumnElement, func, select, update
from sqlalchemy.orm import Session

from bot.store.database import batches
from bot.store.models import Result

# An entry's older results rarely hold again. They stay as history.
_KEPT_RESULTS = 8


def retire_old_results(session: Session, source: ColumnElement[bool], keys: Collection[str]) -> None:
    """Leave each of these reuse keys on only the newest results of a change or a branch."""
    age = func.row_number().over(partition_by=Result.reuse_key, order_by=Result.id.desc()).label("age")
    for batch in batches(keys):
        ranked = select(Result.id, age).where(source, Result.reuse_key.in_(batch)).subquery()
        retire_results(session, Result.id.in_(select(ranked.c.id).where(ranked.c.age > _KEPT_RESULTS)))


def retire_results(session: Session, *conditions: ColumnElement[bool]) -> None:
    """End the reuse of results. Unlike voiding, this leaves the gates that rely on them."""
    session.execute(
        update(Result).where(*conditions).values(reuse_key=None),
        execution_options={"synchronize_session": False},
    )
