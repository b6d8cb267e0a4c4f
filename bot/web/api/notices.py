"""Loads the few entries that the notices of a reply are about, so that the page can show the same notices."""

import json
from collections.abc import Sequence

from sqlalchemy import ColumnElement, Text, or_, select, true, type_coerce
from sqlalchemy.orm import Session

from bot.store.models import Job, Pipeline, Result, Shard, ShardEntry
from bot.store.pipeline_view import entry_views
from bot.views import PipelineView
from bot.web.api.entry_groups import EntryGroup, sampled_view
from pipelines.worker.protocol.matching import path_of

_MAX_PATHS = 50


def view_for_notices(session: Session, pipeline: Pipeline, groups: Sequence[EntryGroup]) -> PipelineView:
    own = Shard.pipeline_id == pipeline.id
    loaded = []
    if any(group.outcome == "skipped" for group in groups):
        loaded += entry_views(session, own, Result.outcome == "skipped", with_tests=False)
    kept_open = select(Job.id).where(Job.pipeline_id == pipeline.id, Job.debug_command.is_not(None))
    for job in session.scalars(kept_open):
        loaded += entry_views(session, own, ShardEntry.job_id == job, with_tests=False)[:1]
    touched = {test for group in pipeline.notes.tests_to_confirm for test in group.tests}
    if touched and pipeline.state == "success":
        loaded += entry_views(session, own, _may_hold(touched), with_tests=True)
    return sampled_view(session, pipeline, groups, loaded)


def _may_hold(names: set[str]) -> ColumnElement[bool]:
    """Select at least the entries that are among `names`, or that ran a test in the file of one."""
    paths = {json.dumps(path_of(name))[:-1] for name in names}
    if len(paths) > _MAX_PATHS:
        return true()
    stored = type_coerce(Result.tests, Text)
    return or_(ShardEntry.entry.in_(names), *(stored.contains(path, autoescape=True) for path in paths))
