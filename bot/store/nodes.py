"""Machines that `stagebot admin exclude` keeps new jobs off."""

from sqlalchemy import select
from sqlalchemy.orm import Session

from bot.store.models import ExcludedNode, Job


def excluded_nodes(session: Session) -> dict[str, ExcludedNode]:
    """Return the exclusions by node, in alphabetical order."""
    return {row.node: row for row in session.scalars(select(ExcludedNode).order_by(ExcludedNode.node))}


def has_run_a_job(session: Session, node: str) -> bool:
    return session.scalar(select(Job.id).filter_by(node=node).limit(1)) is not None
