"""What a pipeline's reply says besides failures and stages, worded by the same code from a few entries."""

import json
from collections.abc import Sequence

from sqlalchemy import ColumnElement, Text, or_, select, true, type_coerce
from sqlalchemy.orm import Session

from bot.replies import merge_queue, run_comments
from bot.service.context import StoreContext
from bot.store.models import Job, Pipeline, Result, Shard, ShardEntry
from bot.store.pipeline_view import entry_views
from bot.views import Gate, PipelineView
from bot.web.api.entry_groups import EntryGroup, sampled_view
from pipelines.worker.protocol.matching import path_of

_MAX_PATTERNS = 50
# A merge group's notices name only a few of the failures that come from changes ahead of it.
_MAX_FAILED_ENTRIES = 50


def pipeline_notices(context: StoreContext, view: PipelineView, gate: Gate | None) -> list[str]:
    """`gate` is None unless the pipeline decides it. Flaky tests are left out: a page has its own list."""
    # Only a run stores the coverage that it gives up as an override.
    of_run = gate if view.command == "run" else None
    debug_seconds = context.settings.debug_minutes * 60
    return [
        *merge_queue.notices(context.style, view, gate),
        *run_comments.notices(context.style, view, of_run, debug_seconds=debug_seconds, for_page=True),
    ]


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
    if pipeline.notes.group and pipeline.notes.group.ahead:
        failed = select(ShardEntry.id).join(Shard).where(own, ShardEntry.causes.is_not(None))
        ids = session.scalars(failed.limit(_MAX_FAILED_ENTRIES)).all()
        loaded += entry_views(session, ShardEntry.id.in_(ids), with_tests=True)
    return sampled_view(session, pipeline, groups, loaded)


def _may_hold(names: set[str]) -> ColumnElement[bool]:
    """Select at least the entries that are among `names`, or that ran a test whose id starts with one."""
    starts = names if len(names) <= _MAX_PATTERNS else set(map(path_of, names))
    if len(starts) > _MAX_PATTERNS:
        return true()
    stored = type_coerce(Result.tests, Text)
    matches = (stored.contains(json.dumps(start).removesuffix('"'), autoescape=True) for start in starts)
    return or_(ShardEntry.entry.in_(names), *matches)
