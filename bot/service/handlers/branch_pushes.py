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
from bot.service.handlers.event_context import EventContext
from bot.service.outbox.queueing import queue_comment, queue_status
from bot.service.plan import make_plan
from bot.service.plan.revisions import Revision, read_revision
from bot.service.plan.store_plan import audit_trails, store_plan
from bot.service.post_merge import waiver_probes
from bot.service.progress.gates import post_merge_context, publish_gate
from bot.service.progress.reconciler import advance
from bot.store.models import Override, Pipeline
from bot.store.overrides import overrides_to_verify
from bot.store.pipelines import last_commit_tested, latest_pipeline, running_pipeline
from pipelines.planning.planner import StageRequest
from pipelines.planning.stage_selection import SelectedStage, post_merge_stages

_MAX_SUSPECTS = 30


def handle_push(ctx: EventContext, *, again: bool = False) -> None:
    service, change = ctx.service, ctx.change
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
    full_run = service.settings.is_post_merge_branch(change.name)
    if tip is None or not (overrides or (full_run and (again or last is None or last.commit != tip))):
        ctx.ignore()
        return
    try:
        revision = read_revision(fetched, tip, is_base=True, trusted=True, today=service.now().date())
    except Refusal as refusal:
        _report_refusal(ctx, tip, str(refusal))
        return

    unproven = {entry for override in overrides for entry in override.unproven}
    requests = _requests(
        service, revision, unproven, run_number=change.post_merge_runs + 1 if full_run else None
    )
    change.base_branch = change.name
    share = service.settings.audit_share if full_run else 0
    plan = make_plan.make_plan(service, change, revision, requests, audit_share=share)
    waivers = waiver_probes.locate_waivers(service, revision)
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


def _requests(
    service: ServiceContext, revision: Revision, unproven: set[StageEntry], *, run_number: int | None
) -> Sequence[StageRequest]:
    """Return the stages with unproven entries, the builds, and those due in the nth full run, if any."""
    catalog = revision.catalog
    due = set() if run_number is None else set(post_merge_stages(catalog.table, number=run_number))
    builds = post_merge_stages(catalog.table, number=run_number or 1)
    unproven_stages = {entry.stage for entry in unproven}
    choices = [
        SelectedStage(stage, frozenset(range(1, stage.shards + 1)))
        for stage in catalog.table.stages
        if stage.name in due
        or stage.name in unproven_stages
        or (stage.kind == "build" and stage.name in builds)
    ]
    requests = []
    for request in make_plan.stage_requests(service, revision, choices):
        stage = request.selected.stage
        # If the pull request had no entries for a stage, the override names the stage itself: all of it runs.
        if stage.name not in due and stage.run is None and (stage.name, stage.name) not in unproven:
            only = [(entry, None) for entry in catalog.entries(stage) if (stage.name, entry.text) in unproven]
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
