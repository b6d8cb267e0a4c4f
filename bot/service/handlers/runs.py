"""Handles `run`, `plan`, `kill` and `status`."""

from dataclasses import dataclass, replace
from datetime import timedelta

from bot.commands.model import RunCommand
from bot.pipeline_notes import Notes
from bot.replies import commit_status, plans, refusals, run_comments
from bot.service.context import NotYet, Refusal
from bot.service.handlers import permissions
from bot.service.handlers.event_context import CommandContext, CommandResult
from bot.service.outbox.queueing import queue_comment
from bot.service.plan import make_plan, run_once
from bot.service.plan.compare_with_base import compared_with_base
from bot.service.plan.merges import vetted
from bot.service.plan.revisions import Revision
from bot.service.plan.store_plan import adopted_jobs, audit_trails, store_plan
from bot.service.plan.touched_tests import RunScope
from bot.service.post_merge.waiver_lists import record_checkouts_waivers
from bot.service.progress import finish
from bot.service.progress.gates import gate_of, publish_gate
from bot.service.progress.reconciler import advance, stop_work
from bot.store.changes import base_of
from bot.store.jobs import live_jobs
from bot.store.models import Pipeline
from bot.store.pipeline_view import pipeline_view
from bot.store.pipelines import latest_pipeline, required_stages, running_pipeline
from pipelines.planning.model import Plan
from pipelines.planning.planner import StageRequest, stages_with_changed_binaries
from pipelines.planning.stage_selection import SelectedStage, Selection

# How long a run waits for jobs that are being stopped, whose finished entries it can then reuse.
_STOPPING_GRACE = timedelta(seconds=15)


@dataclass(frozen=True)
class _Prepared:
    revision: Revision
    requests: list[StageRequest]
    plan: Plan
    notes: Notes


def run(ctx: CommandContext, command: RunCommand) -> CommandResult:
    service = ctx.service
    if command.accept_lost_tests:
        permissions.check_override(ctx)
    _wait_for_stopping_jobs(ctx)
    outsider = permissions.from_outsider(service, ctx.pull_request)
    prepared = _prepare(ctx, command, outsider=outsider, will_run=True)
    permissions.check_run(ctx, command, prepared.requests)
    revision = prepared.revision
    plan = compared_with_base(service, ctx.change, revision, prepared.plan)
    full = not command.partial_flags
    lacking = None if full or command.once else _lacking_for_a_full_run(ctx, revision)
    policy = service.settings.policy(ctx.pull_request.base_branch)
    notes = replace(
        prepared.notes,
        audit_trails=audit_trails(plan, revision),
        stages_without_base=tuple(request.selected.stage.name for request in prepared.requests)
        if command.once
        else stages_with_changed_binaries(plan, changed=revision.changed),
        lost_accepted_by=ctx.comment.author if command.accept_lost_tests else "",
    )

    if service.terminal:
        record_checkouts_waivers(service, ctx.change, revision, full=full)
    with ctx.transaction() as (session, change):
        pipeline = ctx.new_pipeline(session, "run", revision.head)
        earlier = stop_work(
            service, session, change, reason="superseded", by=str(pipeline.id), keep=adopted_jobs(plan)
        )
        pipeline.state, pipeline.summary, pipeline.decides = "running", commit_status.RUNNING, full
        pipeline.notes = replace(
            notes, ended_full=earlier.id if earlier and earlier.decides and not full else None
        )
        pipeline.hold = "behind" if policy.require_current and revision.behind else None
        pipeline.fail_fast = not command.disable_fail_fast
        # `--repeat` looks for a flake, which the base probably has too, so it must not be tolerated.
        pipeline.tolerant = policy.tolerate_base_failures and (command.repeat or 1) == 1
        pipeline.may_override = permissions.may_override(ctx)
        pipeline.chosen = [name for request in prepared.requests for name in request.selected.names]
        pipeline.lacking = lacking
        store_plan(service, session, pipeline, plan, revision, command)
        if full:
            publish_gate(service, session, change, revision.head)
        advance(service, session, pipeline)
        return CommandResult(pipeline=pipeline.id)


def plan(ctx: CommandContext, command: RunCommand) -> CommandResult:
    # A plan runs nothing, so even an outsider's newest head is safe.
    prepared = _prepare(ctx, command, outsider=False, will_run=False)
    view = make_plan.plan_view(
        prepared.plan,
        commit=prepared.revision.head,
        base_branch=ctx.pull_request.base_branch,
        notes=prepared.notes,
    )
    ctx.reply(plans.plan(ctx.service.style, view))
    return CommandResult(plan=view)


def kill(ctx: CommandContext) -> CommandResult:
    service = ctx.service
    with ctx.transaction() as (session, change):
        running = running_pipeline(session, change)
        pipeline = ctx.new_pipeline(session, "kill", running.commit if running else ctx.pull_request.head)
        pipeline.state, pipeline.ended_at = "success", service.now()
        stop_work(service, session, change, reason="killed")
        body = run_comments.killed(
            service.style, pipeline_view(session, pipeline), anything_ran=running is not None
        )
        queue_comment(service, session, change, key=finish.end_key(pipeline.id), body=body, urgent=True)
        return CommandResult(pipeline=pipeline.id)


def status(ctx: CommandContext) -> CommandResult:
    service, head = ctx.service, ctx.pull_request.head
    with service.database.read() as session:
        gate = gate_of(service, session, ctx.change, head)
        latest = latest_pipeline(session, ctx.change)
        view = finish.linked_view(service, session, latest) if latest else None
    ctx.reply(run_comments.status(service.style, head, gate, view))
    return CommandResult(pipeline=view.number if view else None)


def full_requests(ctx: CommandContext, revision: Revision, *, skip_test: bool = False) -> list[StageRequest]:
    """Return the stages of a run without flags."""
    needed = _needed_stages(ctx, revision).values()
    choices = make_plan.choose(
        revision,
        Selection(skip_test=skip_test),
        touched=[request.selected.stage.name for request in needed if not request.obstacle],
        required=_required_stages(ctx, revision),
    )
    return make_plan.stage_requests(ctx.service, revision, choices)


def _prepare(ctx: CommandContext, command: RunCommand, *, outsider: bool, will_run: bool) -> _Prepared:
    service = ctx.service
    fetched = ctx.fetch()
    accepts = will_run and command.accept_lost_tests
    words = "run --accept-lost-tests" if accepts else "run"
    commit = permissions.pin_commit(ctx, fetched, words, command.commit, outsider=outsider, vouches=accepts)
    revision = ctx.revision(fetched, commit, merge=command.merge, keep_base=not command.disable_reuse)
    required = () if command.partial_flags else _required_stages(ctx, revision)
    needed = _needed_stages(ctx, revision)
    obstacles = {name: request.obstacle for name, request in needed.items() if request.obstacle}
    restricted = {name for name, request in needed.items() if not _may_start(ctx, request)}
    touched = needed.keys() - obstacles.keys() - restricted
    choices = make_plan.choose(revision, command.selection, touched=touched, required=required)
    if will_run and outsider:
        permissions.check_outsider_may_run(service, [choice.stage for choice in choices])
    if will_run:
        revision = vetted(service, revision)
    requests = make_plan.requests_for_run(
        service, revision, choices, command, refuse_obstacles=will_run or not service.terminal
    )
    if command.once:
        requests = run_once.narrowed(revision, requests, command.selection.tests)
    if command.reuse_from is not None:
        _check_source(ctx, command.reuse_from)
    plan = make_plan.make_plan(
        service,
        ctx.change,
        revision,
        requests,
        reuse_from=command.reuse_from,
        audit_share=0 if command.accept_lost_tests else service.settings.pull_request_audit_share,
    )
    if not any(not shard.is_build or shard.asked for shard in plan.shards) and command.selection.stage_list:
        # The named shards hold no entry: the stage has fewer entries than shards.
        raise Refusal(refusals.empty_selection())
    chosen = {choice.stage.name for choice in choices if choice.whole}
    notes = revision.notes(
        service.now().date(), RunScope(chosen=chosen, restricted=restricted, obstacles=obstacles)
    )
    return _Prepared(revision, requests, plan, replace(notes, partial_flags=command.partial_flags))


def _needed_stages(ctx: CommandContext, revision: Revision) -> dict[str, StageRequest]:
    """Return the stages that a plain run adds because the change touches their tests or edits them."""
    edited = [
        SelectedStage(stage, frozenset(range(1, stage.shards + 1)))
        for stage in revision.catalog.table.stages
        if stage.name in revision.required.unedited and not (stage.on_demand or stage.platform.optional)
    ]
    requests = make_plan.requests_for_touched_tests(ctx.service, revision)
    requests += make_plan.stage_requests(ctx.service, revision, edited)
    return {request.selected.stage.name: request for request in requests}


def _may_start(ctx: CommandContext, request: StageRequest) -> bool:
    try:
        permissions.check_run(ctx, RunCommand(), [request])
    except Refusal:
        return False
    return True


def _required_stages(ctx: CommandContext, revision: Revision) -> list[str]:
    with ctx.service.database.read() as session:
        return required_stages(session, ctx.change, revision.head)


def _check_source(ctx: CommandContext, number: int) -> None:
    with ctx.service.database.read() as session:
        source = session.get(Pipeline, number)
        owners = [change.id for change in (ctx.change, base_of(session, ctx.change)) if change]
    if source is None or source.change_id not in owners or source.command not in ("run", "post-merge"):
        raise Refusal(refusals.unknown_pipeline(ctx.service.style, number))


def _lacking_for_a_full_run(ctx: CommandContext, revision: Revision) -> list[str] | None:
    try:
        requests = full_requests(ctx, revision)
    except Refusal:
        return None
    if any(request.obstacle or request.error for request in requests):
        return None
    return sorted(make_plan.make_plan(ctx.service, ctx.change, revision, requests).wanted)


def _wait_for_stopping_jobs(ctx: CommandContext) -> None:
    with ctx.service.database.read() as session:
        asked = [job.stop_requested_at for job in live_jobs(session, ctx.change)]
    if any(time and ctx.service.now() < time + _STOPPING_GRACE for time in asked):
        raise NotYet
