"""Handles a push to a branch by starting a post-merge pipeline.

A pipeline tests the tip at the time when it starts, so a burst of pushes costs at most two.
"""

from collections.abc import Sequence
from dataclasses import replace

from bot.commands.model import RunCommand
from bot.forges.base import CommitStatus
from bot.pipeline_notes import StageEntry
from bot.replies import commit_status
from bot.service.context import Refusal, ServiceContext
from bot.service.handlers import base_moves
from bot.service.handlers.event_context import EventContext
from bot.service.outbox.queueing import queue_comment, queue_status
from bot.service.plan import landings, make_plan
from bot.service.plan.revisions import BrokenBase, Revision, read_revision
from bot.service.plan.store_plan import audit_trails, store_plan
from bot.service.post_merge import waiver_probes
from bot.service.progress.gates import post_merge_context, publish_gate
from bot.service.progress.reconciler import advance
from bot.store.models import Override, Pipeline
from bot.store.overrides import overrides_to_verify
from bot.store.pipelines import last_commit_tested, latest_pipeline, running_pipeline
from pipelines.catalog.model import StageTable
from pipelines.planning.planner import StageRequest
from pipelines.planning.stage_selection import (
    EmptySelection,
    SelectedStage,
    Selection,
    post_merge_stages,
    select,
)

_MAX_SUSPECTS = 30


def handle_push(ctx: EventContext, *, again: bool = False) -> None:
    service, change = ctx.service, ctx.change
    if change.kind == "pull_request":
        base_moves.handle_base_move(ctx)
        return
    base_moves.tell_pull_requests(ctx)
    with service.database.read() as session:
        busy = running_pipeline(session, change) is not None
        last = latest_pipeline(session, change)
        overrides = overrides_to_verify(session, change)
    if busy:
        with ctx.transaction() as (_, stored):
            stored.pushed_meanwhile = True
        return

    fetched = service.forge.fetch(change.repository, branch=change.name)
    tip = fetched.branch_tip
    full_run = service.settings.is_post_merge_branch(change.name, fetched.default_branch)
    if tip is None or not (overrides or (full_run and (again or last is None or last.commit != tip))):
        ctx.ignore()
        return
    try:
        revision = read_revision(fetched, tip, is_base=True, trusted=True, today=service.now().date())
    except Refusal as refusal:
        # A repository that has no stage table yet, and has not asked for this, gets no comment on each push.
        if isinstance(refusal, BrokenBase) and not service.settings.post_merge_branches:
            ctx.ignore()
        else:
            _report_refusal(ctx, tip, str(refusal))
        return
    landings.note_merged_pull_requests(service, change.repository)
    landings.note_landed_groups(service, change.repository, change.name, fetched)

    unproven = {entry for override in overrides for entry in override.unproven}
    table = revision.catalog.table
    changed = revision.git.changed_paths(last.commit if last else f"{tip}^", tip) or ()
    due = _stages_of_run(service, table, change.post_merge_runs + 1, changed) if full_run else set()
    requests = _requests(service, revision, due, unproven)
    change.base_branch = change.name
    share = service.settings.audit_share if full_run else 0
    plan = make_plan.make_plan(service, change, revision, requests, audit_share=share)
    # A `k_of_N` stage runs in one of every N pipelines, and N is at most the number of stages.
    scheduled = {name for n in range(len(table.stages)) for name in _stages_of_run(service, table, n + 1, ())}
    waivers = waiver_probes.locate_waivers(service, revision, scheduled)
    with service.database.read() as session:
        last_tested = last_commit_tested(
            session, change, {shard.stage.name for shard in plan.shards if not shard.obstacle}
        )
    notes = replace(
        revision.notes(service.now().date()),
        audit_trails=audit_trails(plan, revision),
        suspects=revision.git.subjects(tip, since=last_tested, limit=_MAX_SUSPECTS) if last_tested else (),
    )

    with ctx.transaction() as (session, stored):
        stored.head, stored.base_branch = tip, change.name
        pipeline = Pipeline(
            change=stored,
            command="post-merge",
            commit=tip,
            base_branch=change.name,
            requested_by=service.settings.status_context,
            state="running",
            # A run of only the overrides' unproven entries says nothing about the rest of the commit.
            decides=full_run,
            summary=commit_status.RUNNING,
            fail_fast=False,
            notes=notes,
            created_at=service.now(),
        )
        session.add(pipeline)
        session.flush()
        for override in overrides:
            session.get_one(Override, override.id).paid_by_id = pipeline.id
        store_plan(service, session, pipeline, plan, revision, RunCommand())
        waiver_probes.add_probes(service, session, pipeline, plan, revision, waivers)
        if full_run:
            stored.post_merge_runs += 1
            publish_gate(service, session, stored, tip)
        advance(service, session, pipeline)


def _stages_of_run(
    service: ServiceContext, table: StageTable, number: int, changed: Sequence[str]
) -> set[str]:
    """Return the nth full run's stages: a plain run's, or all that are due on a branch that is named."""
    if service.settings.post_merge_branches:
        return set(post_merge_stages(table, number=number))
    try:
        return {choice.stage.name for choice in select(table, Selection(), changed=changed)}
    except EmptySelection:
        return set()


def _requests(
    service: ServiceContext, revision: Revision, due: set[str], unproven: set[StageEntry]
) -> Sequence[StageRequest]:
    """Return the stages that are due, those with unproven entries, and the builds that they need."""
    catalog = revision.parts
    wanted = due | {entry.stage for entry in unproven}
    stages = [stage for stage in catalog.table.stages if stage.name in wanted]
    wanted |= {build.name for stage in stages for build in catalog.table.builds_for(stage)}
    choices = [
        SelectedStage(stage, frozenset(range(1, stage.shards + 1)))
        for stage in catalog.table.stages
        if stage.name in wanted
    ]
    requests = []
    for request in make_plan.stage_requests(service, revision, choices):
        stage = request.selected.stage
        # If the pull request had no entries for a stage, the override names the stage itself: all of it runs.
        whole = stage.name in due or stage.run is not None or (stage.name, stage.name) in unproven
        if not whole:
            # An override may name a whole folder entry.
            owed = {entry.entry for entry in unproven if entry.stage == stage.name}
            only = [(entry, None) for entry in catalog.entries(stage) if owed & {entry.text, entry.named}]
            requests.append(replace(request, only=only))
        else:
            requests.append(request)
    return requests


def _report_refusal(ctx: EventContext, tip: str, reason: str) -> None:
    service = ctx.service
    with ctx.transaction() as (session, change):
        queue_comment(service, session, change, key=f"refused:{change.id}:{tip}", body=reason, commit=tip)
        status = CommitStatus(
            context=post_merge_context(service), state="failure", description=commit_status.NOT_STARTED
        )
        queue_status(service, session, change, tip, status)
