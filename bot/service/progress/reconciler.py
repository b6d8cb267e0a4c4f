"""Advances a pipeline from what is stored. It makes no network call, and is safe to repeat."""

from collections.abc import Collection
from dataclasses import replace
from functools import partial

from bot.pipeline_notes import StopReason
from bot.replies import stage_notes
from bot.service.context import ServiceContext
from bot.service.progress import finish, lost_tests
from bot.service.progress.attach_results import attach_results
from bot.service.progress.blame import find_causes
from bot.service.progress.changes_ahead import find_culprits_ahead, find_unproven_ahead
from bot.service.progress.phases import release_shards
from bot.service.progress.shard_states import jobs_of, update_shard_states
from bot.service.progress.shared_jobs import follow_replaced_jobs, release_jobs, replace_stopped_jobs
from bot.store.database import Session
from bot.store.jobs import live_jobs
from bot.store.merge_groups import running_groups
from bot.store.models import Change, Pipeline, Shard
from bot.store.pauses import active_pauses
from bot.store.pipelines import running_pipeline
from pipelines.planning.verdict import BROKEN, UNFINISHED, pipeline_state


def reconcile(context: ServiceContext, change_id: int) -> bool:
    """Advance the change's pipeline if one of its jobs has changed state. Return whether one had."""
    with context.database.read() as session:
        if not session.get_one(Change, change_id).dirty:
            return False
    with context.database.write() as session:
        change = session.get_one(Change, change_id)
        change.dirty = False
        own = None if change.kind == "merge_group" else running_pipeline(session, change)
        # The groups of a merge queue wait for each other's jobs and verdicts, and for their base's jobs.
        groups = () if change.kind == "pull_request" else running_groups(session, change)
        for pipeline in filter(None, (own, *groups)):
            advance(context, session, pipeline)
    return True


def advance(context: ServiceContext, session: Session, pipeline: Pipeline) -> None:
    group = pipeline.notes.group
    if group:
        follow_replaced_jobs(context, session, pipeline)
    attach_results(context, session, pipeline, may_retry=True)
    if group:
        replace_stopped_jobs(context, session, pipeline)
    waiting = find_causes(context, session, pipeline)
    update_shard_states(pipeline)
    _leave_out_paused_platforms(context, session, pipeline)
    stop = partial(_stop_if_unfinished, context, session, pipeline)
    if pipeline.fail_fast and any(s.state in BROKEN and not s.infrastructure for s in pipeline.shards):
        for shard in pipeline.shards:
            stop(shard, note=stage_notes.FAIL_FAST)
    release_shards(session, pipeline, block=partial(stop, note=stage_notes.EARLIER_PHASE))

    shards = ((shard.state, shard.pause_id is not None) for shard in pipeline.shards)
    state = pipeline_state(shards, sets_gate=pipeline.decides, overridden=bool(group and group.overridden))
    waiting = waiting or state == "running" or find_culprits_ahead(session, pipeline)
    if not waiting and state != "aborted" and pipeline.decides:
        # Only a run that would otherwise be green is worth a job on the merge base.
        waiting = lost_tests.find_lost_tests(context, session, pipeline, may_start_jobs=state == "success")
    if waiting or (state == "success" and find_unproven_ahead(session, pipeline)):
        finish.report_progress(context, session, pipeline)
    else:
        finish.finish(context, session, pipeline, state)


def stop_work(
    context: ServiceContext,
    session: Session,
    change: Change,
    *,
    reason: StopReason,
    by: str = "",
    keep: Collection[str] = (),
    adoptable: bool = False,
) -> Pipeline | None:
    """Abort the change's running pipeline, and return it. Release all its jobs but those in `keep`."""
    pipeline, jobs = running_pipeline(session, change), set(live_jobs(session, change))
    if pipeline is not None:
        jobs |= {job for shard in pipeline.shards for job in jobs_of(shard)}
        attach_results(context, session, pipeline, may_retry=False)
        update_shard_states(pipeline)
        for shard in pipeline.shards:
            if shard.state in UNFINISHED:
                shard.state, shard.note = "aborted", stage_notes.STOPPED
        pipeline.notes = replace(pipeline.notes, stop_reason=reason, stopped_by=by)
        finish.finish(context, session, pipeline, "aborted")
    unwanted = (job for job in jobs if job.id not in keep or job.state == "blocked")
    release_jobs(context, session, pipeline, unwanted, adoptable=adoptable)
    return pipeline


def _leave_out_paused_platforms(context: ServiceContext, session: Session, pipeline: Pipeline) -> None:
    pauses = active_pauses(session, context.now())
    for shard in pipeline.shards:
        # A build cannot be left out, since the later stages need it.
        if shard.platform in pauses and not shard.is_build and shard.state == "planned":
            shard.state, shard.note, shard.pause_id = "not_run", stage_notes.PAUSED, pauses[shard.platform].id
            release_jobs(context, session, pipeline, jobs_of(shard))


def _stop_if_unfinished(
    context: ServiceContext, session: Session, pipeline: Pipeline, shard: Shard, *, note: str
) -> None:
    if shard.state in UNFINISHED:
        shard.state, shard.note = "aborted" if shard.state == "running" else "not_run", note
        release_jobs(context, session, pipeline, jobs_of(shard))
