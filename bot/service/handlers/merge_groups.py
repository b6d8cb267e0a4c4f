"""Handles a change to a pull request's merge group. Webhooks come out of order, so it asks the forge."""

from collections.abc import Sequence
from dataclasses import replace

from bot.commands.model import RunCommand
from bot.forges.base import FetchedRepository, GroupEnd, MergeGroup, MergeGroupEvent
from bot.replies import commit_status, merge_queue
from bot.service.context import NotYet, Refusal, ServiceContext
from bot.service.handlers import permissions
from bot.service.handlers.event_context import EventContext
from bot.service.outbox.check_runs import queue_refused_check
from bot.service.outbox.queueing import queue_comment
from bot.service.plan import group_plan
from bot.service.plan.group_plan import Group, GroupPlan
from bot.service.plan.landings import note_landed_groups
from bot.service.plan.merges import vetted
from bot.service.plan.revisions import BrokenBase
from bot.service.plan.store_plan import adopted_jobs, store_plan
from bot.service.progress.finish import end_key, linked_view
from bot.service.progress.gates import publish_gate
from bot.service.progress.reconciler import advance, stop_work
from bot.store.changes import ensure_change
from bot.store.database import Session
from bot.store.inbox import add_event, mark_handled
from bot.store.merge_groups import group_sources, has_earlier_group_event, pipelines_of_groups
from bot.store.models import Change, Override, Pipeline
from bot.store.overrides import add_override
from pipelines.catalog.model import Stage

_REQUESTED_BY = "merge queue"


def handle_merge_group(ctx: EventContext, event: MergeGroupEvent) -> None:
    service, change = ctx.service, ctx.change
    with service.database.read() as session:
        # Groups are planned one at a time, so that each finds the jobs of those ahead.
        if has_earlier_group_event(session, change, ctx.event_id):
            raise NotYet
    queue = service.host.merge_groups(change.repository)
    group = next((group for group in queue if group.number == event.number), None)
    if group is None:
        _stop(ctx, event.destroyed)
    elif event.destroyed and event.commit == group.commit:
        # Its branch is still listed. With the head stored, only an event that names it starts it again.
        _stop(ctx, event.destroyed, head=group.commit)
    elif change.head == group.commit and (change.open or event.commit != group.commit):
        ctx.ignore()
    else:
        _start(ctx, event, group, queue)


def _stop(ctx: EventContext, reason: GroupEnd | None, *, head: str | None = None) -> None:
    with ctx.transaction() as (session, change):
        change.open, change.head = False, head
        may_be_rebuilt = reason not in ("merged", "dequeued")
        stop_work(ctx.service, session, change, reason="destroyed", adoptable=may_be_rebuilt)


def _start(
    ctx: EventContext, event: MergeGroupEvent, listed: MergeGroup, queue: Sequence[MergeGroup]
) -> None:
    service, change, branch = ctx.service, ctx.change, listed.base_branch
    if service.forge.fetch(change.repository, branch=listed.branch).branch_tip != listed.commit:
        _stop(ctx, None)
        return
    # The base is fetched second, so that it holds whatever the group was built on.
    fetched = service.forge.fetch(change.repository, branch=branch)
    note_landed_groups(service, change.repository, branch, fetched)
    ahead = group_plan.commits_ahead(fetched, listed)
    if _let_groups_ahead_go_first(ctx, event, listed, [one for one in queue if one.commit in ahead]):
        return
    group = group_plan.read_group(service, change.repository, fetched, listed, ahead)
    if group is None:
        # The group ahead is gone, so GitHub is about to destroy this one.
        _stop(ctx, None)
        return

    assert group.notes.group is not None
    with service.database.read() as session:
        sources = group_sources(session, change.repository, branch, group.notes.group.pull_requests)
    change.base_branch, change.sources = branch, sources
    try:
        planned = _plan(service, change, fetched, group)
    except Refusal as refusal:
        _end_without_plan(ctx, group, refusal)
        return
    with ctx.transaction() as (session, stored):
        stop_work(service, session, stored, reason="destroyed", keep=adopted_jobs(planned.plan))
        pipeline = _new_pipeline(ctx, session, stored, group)
        pipeline.notes, pipeline.tolerant = (
            planned.notes,
            service.settings.policy(branch).tolerate_base_failures,
        )
        # The queue counts the wait for GPUs towards its time-out.
        store_plan(service, session, pipeline, planned.plan, planned.revision, RunCommand(high_priority=True))
        _store_overrides(service, session, pipeline, group)
        publish_gate(service, session, stored, group.commit)
        advance(service, session, pipeline)


def _let_groups_ahead_go_first(
    ctx: EventContext, event: MergeGroupEvent, listed: MergeGroup, ahead: Sequence[MergeGroup]
) -> bool:
    """If the event of a group ahead is late or lost, queue it and then this one again. Return whether so."""
    service, repository = ctx.service, ctx.change.repository
    with service.database.read() as session:
        known = pipelines_of_groups(session, repository, listed.base_branch, [one.commit for one in ahead])
    missing = [one for one in ahead if one.commit not in known]
    with service.database.write() as session:
        added = False
        for one in missing:
            change = ensure_change(session, repository, "merge_group", one.number)
            hint = replace(event, number=one.number, commit=one.commit, destroyed=None)
            # With this key a group waits for another only once, even if that one never starts.
            key = f"group-ahead:{listed.commit}:{one.commit}"
            added |= add_event(session, change, hint, key=key, now=service.now()) is not None
        if added:
            add_event(session, ctx.change, event, key=f"group-again:{ctx.event_id}", now=service.now())
            mark_handled(session, [ctx.event_id], service.now())
    return added


def _plan(service: ServiceContext, change: Change, fetched: FetchedRepository, group: Group) -> GroupPlan:
    revision, choices = group_plan.choose_stages(service, change, fetched, group)
    refusal = _outsider_refusal(service, change, group, [choice.stage for choice in choices])
    planned = group_plan.plan_group(
        service, change, group, revision if refusal else vetted(service, revision), choices
    )
    if refusal is None:
        return planned
    if planned.plan.wanted:
        raise refusal
    # Evidence and overrides cover everything. Without a merge base, no job compares the tests either.
    return replace(planned, revision=replace(planned.revision, merge_base=None))


def _outsider_refusal(
    service: ServiceContext, change: Change, group: Group, stages: list[Stage]
) -> Refusal | None:
    """Return why the group's code may not run, if it holds an outsider's pull request."""
    assert group.notes.group is not None
    try:
        permissions.check_outsider_may_run(service, stages)
    except Refusal as refusal:
        for number, _ in group.notes.group.pull_requests:
            if permissions.from_outsider(service, service.forge.pull_request(change.repository, number)):
                return Refusal(merge_queue.outsider_in_group(number, str(refusal)))
    return None


def _end_without_plan(ctx: EventContext, group: Group, refusal: Refusal) -> None:
    """Fail a group that cannot be tested, unless it was skipped because the base's table is broken."""
    service = ctx.service
    with ctx.transaction() as (session, change):
        stop_work(service, session, change, reason="destroyed")
        pipeline = _new_pipeline(ctx, session, change, group)
        pipeline.ended_at = service.now()
        # A skip that could not read the base either names no base commit, and covers everything.
        skip = next((one for one in group.overrides.own if not _base_of(session, one)), None)
        if isinstance(refusal, BrokenBase) and skip:
            pipeline.state = "success"
            pipeline.summary = commit_status.override_summary("skip", skip.who, skip.reason, None)
            add_override(session, pipeline, "skip", skip.who, skip.reason, skip.unproven, now=service.now())
        else:
            pipeline.state, pipeline.summary = "failure", commit_status.GROUP_NOT_STARTED
            view = linked_view(service, session, pipeline)
            body = merge_queue.not_started(service.style, view, str(refusal))
            queue_comment(service, session, change, key=end_key(pipeline.id), body=body, urgent=True)
            queue_refused_check(service, session, pipeline, body)
        publish_gate(service, session, change, group.commit)


def _base_of(session: Session, override: Override) -> str | None:
    return session.get_one(Pipeline, override.pipeline_id).notes.merged_into


def _new_pipeline(ctx: EventContext, session: Session, change: Change, group: Group) -> Pipeline:
    """Make the group the change's head, and add its pipeline."""
    branch, sources = ctx.change.base_branch, ctx.change.sources
    assert branch is not None and sources is not None
    pipeline = Pipeline(
        change=change,
        command="merge-group",
        commit=group.commit,
        base_branch=branch,
        requested_by=_REQUESTED_BY,
        state="running",
        decides=True,
        summary=commit_status.RUNNING,
        notes=group.notes,
        created_at=ctx.service.now(),
    )
    session.add(pipeline)
    session.flush()
    change.head, change.base_branch, change.open = group.commit, branch, True
    change.sources = replace(sources, pipelines=(*sources.pipelines, pipeline.id))
    return pipeline


def _store_overrides(service: ServiceContext, session: Session, pipeline: Pipeline, group: Group) -> None:
    """Store, under the name of whoever gave each override, what it leaves unproven in the group."""
    assert pipeline.notes.group is not None
    overridden = set(pipeline.notes.group.overridden)
    for override in (*group.overrides.own, *group.overrides.ahead):
        if unproven := [entry for entry in override.unproven if entry in overridden]:
            add_override(
                session, pipeline, override.kind, override.who, override.reason, unproven, now=service.now()
            )
