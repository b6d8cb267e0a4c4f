"""Whose results a change may use. Each condition has an index, so query them one at a time."""

from sqlalchemy import ColumnElement
from sqlalchemy.orm import Session

from bot.store.changes import base_of
from bot.store.models import Change, Result


def own_results(change: Change) -> ColumnElement[bool]:
    """Select a change's results. For a merge group, those are the results of the groups that it may use."""
    if change.sources is None:
        return Result.change_id == change.id
    return Result.change_id.in_(change.sources.groups) & Result.pipeline_id.in_(change.sources.pipelines)


def result_sources(session: Session, change: Change) -> list[ColumnElement[bool]]:
    """Select its own results, its base's, those that landed there, and those of a group's pull requests."""
    base = base_of(session, change)
    branch = change if change.kind == "branch" else base
    owners = [*([base.id] if base else []), *(change.sources.pull_requests if change.sources else ())]
    return [
        own_results(change),
        *([Result.change_id.in_(owners)] if owners else []),
        *([Result.landed_on_id == branch.id] if branch else []),
    ]
