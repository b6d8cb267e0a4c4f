"""Queries about overrides, whose unproven entries are run on the base branch after the merge."""

from collections.abc import Sequence
from datetime import datetime

from sqlalchemy import select
from sqlalchemy.orm import Session

from bot.pipeline_notes import StageEntry
from bot.store.models import Change, Override, Pipeline
from bot.store.models.pipelines import OverrideKind


def add_override(
    session: Session,
    pipeline: Pipeline,
    kind: OverrideKind,
    who: str,
    reason: str,
    unproven: list[StageEntry],
    *,
    now: datetime,
) -> None:
    place = {"pipeline_id": pipeline.id, "commit": pipeline.commit, "created_at": now}
    session.add(Override(kind=kind, who=who, reason=reason, unproven=unproven, **place))


def override_of(session: Session, pipeline: Pipeline) -> Override:
    """Return the override of a `skip` or `reuse-pipeline`."""
    return session.scalars(select(Override).filter_by(pipeline_id=pipeline.id)).one()


def overrides_of(session: Session, pipeline: Pipeline) -> Sequence[Override]:
    return session.scalars(select(Override).filter_by(pipeline_id=pipeline.id).order_by(Override.id)).all()


def overrides_to_verify(session: Session, branch: Change) -> Sequence[Override]:
    """Return the overrides merged into a branch whose unproven entries no pipeline has taken on yet."""
    return session.scalars(select(Override).filter_by(owed_on_id=branch.id, paid_by_id=None)).all()


def overrides_verified_by(session: Session, pipeline: Pipeline) -> Sequence[Override]:
    """Return the overrides whose unproven entries this post-merge pipeline runs."""
    return session.scalars(select(Override).filter_by(paid_by_id=pipeline.id)).all()
