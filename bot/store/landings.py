"""Lets the results of a merged head or a landed merge group vouch for the base branch."""

from collections.abc import Sequence
from datetime import datetime

from sqlalchemy import ColumnElement, select, update
from sqlalchemy.orm import Session

from bot.store.changes import ensure_change
from bot.store.database import upsert
from bot.store.merge_groups import group_pipelines
from bot.store.models import Change, LatestResult, Pipeline, Result
from bot.store.reusable_results import retire_old_results


def land_pull_request(session: Session, change: Change, *, head: str, base_branch: str) -> None:
    """Record a merge. Results of earlier commits stay behind: their code may never have been reviewed."""
    if change.merged_head == head:
        return
    change.merged_head = head
    runs = select(Pipeline).filter_by(change_id=change.id, commit=head, base_branch=base_branch)
    for pipeline in session.scalars(runs.order_by(Pipeline.id)).all():
        _land_results(session, pipeline)


def land_group(session: Session, pipeline: Pipeline) -> None:
    """Record that a merge group, and so each of its pull requests, is part of the base branch."""
    assert pipeline.notes.group is not None
    for number, head in pipeline.notes.group.pull_requests:
        change = ensure_change(session, pipeline.change.repository, "pull_request", number)
        land_pull_request(session, change, head=head, base_branch=pipeline.base_branch)
    pipeline.landed = True
    _land_results(session, pipeline)


def groups_not_landed(
    session: Session, repository: str, branch: str, *, since: datetime
) -> Sequence[Pipeline]:
    recent = (Pipeline.landed.is_(False), Pipeline.created_at > since)
    return session.scalars(group_pipelines(repository, branch, *recent)).all()


def _land_results(session: Session, pipeline: Pipeline) -> None:
    branch = ensure_change(session, pipeline.change.repository, "branch", pipeline.base_branch)
    produced: tuple[ColumnElement[bool], ...] = (
        Result.change_id == pipeline.change_id,
        Result.pipeline_id == pipeline.id,
        # A pipeline that retries an adopted job runs that job's commit.
        Result.commit == pipeline.tested_commit,
        Result.vouches.is_(True),
    )
    session.execute(update(Result).where(*produced).values(landed_on_id=branch.id))
    keys = session.scalars(select(Result.reuse_key).where(*produced))
    retire_old_results(session, Result.landed_on_id == branch.id, set(filter(None, keys)))
    # The branch's latest results are what a later plan explains its reruns by.
    latest = select(LatestResult).join(Result).where(LatestResult.change_id == pipeline.change_id, *produced)
    rows = [
        {"change_id": branch.id, "platform": row.platform, "entry": row.entry, "result_id": row.result_id}
        for row in session.scalars(latest)
    ]
    upsert(session, LatestResult, rows, replace="result_id")
