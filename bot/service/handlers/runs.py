"""`run`, `plan`, `kill` and `status`."""

from dataclasses import dataclass, replace
from datetime import timedelta

from bot.commands.model import RunCommand
from bot.replies import pipelines, plans, refusals, statuses
from bot.service.context import NotYet, Refusal
from bot.service.handlers import permissions
from bot.service.handlers.event_context import CommandContext, CommandResult
from bot.service.outbox import messages
from bot.service.plan import make_plan
from bot.service.plan.revisions import Revision
from bot.service.plan.store_plan import adopted_jobs, audit_trails, store_plan
from bot.service.plan.touched_tests import RunScope
from bot.service.progress import finish
from bot.service.progress.gates import gate_of, publish_gate
from bot.service.progress.reconciler import advance, stop_work
from bot.store.changes import base_of, latest_pipeline, live_jobs, required_stages, running_pipeline
from bot.store.models import Pipeline
from bot.store.results import pipeline_view
from bot.views import Notes
from pipelines.planning.inputs import Inputs
from pipelines.planning.plan import Plan
from pipelines.planning.planner import StageRequest, borrow_from_the_change, with_merge_base
from pipelines.planning.selection import Selection

# How long a run waits for jobs that are being stopped, whose finished entries it can then reuse.
_STOPPING_GRACE = timedelta(seconds=15)


@dataclass(frozen=True)
class _Prepared:
    revision: Revision
    requests: list[StageRequest]
    plan: Plan
    notes: Notes


def run(order: CommandContext, command: RunCommand) -> CommandResult:
    context = order.context
    if command.accept_lost_tests:
        permissions.check_override(order)
    _wait_for_stopping_jobs(order)
    outsider = permissions.from_outsider(order)
    if outsider:
        permissions.check_outsider_may_run(order)
    prepared = _prepare(order, command, outsider=outsider, will_run=True)
    permissions.check_run(order, command, prepared.requests)
    revision, plan = prepared.revision, prepared.plan
    if revision.merge_base is not None:
        base_inputs = Inputs(revision.merge_base.tree, revision.catalog.table)
        plan = with_merge_base(plan, base_inputs, catalog=revision.catalog, before=revision.catalog_before)
    full = not command.partial_flags
    lacking = None if full else _lacking_for_a_full_run(order, revision)
    policy = context.settings.policy(order.pull_request.base_branch)
    notes = replace(
        prepared.notes,
        audit_trails=audit_trails(plan, revision),
        stages_without_base=borrow_from_the_change(plan, changed=revision.changed),
        lost_accepted_by=order.comment.author if command.accept_lost_tests else "",
    )

    with order.deciding() as (session, change):
        pipeline = order.new_pipeline(session, "run", revision.commit)
        earlier = stop_work(
            context, session, change, reason="superseded", by=str(pipeline.id), keep=adopted_jobs(plan)
        )
        pipeline.state, pipeline.summary, pipeline.decides = "running", statuses.RUNNING, full
        pipeline.notes = replace(
            notes, ended_full=earlier.id if earlier and earlier.decides and not full else None
        )
        pipeline.hold = "behind" if policy.require_current and revision.behind else None
        pipeline.fail_fast = not command.disable_fail_fast
        # A repeat looks for a flake, which the base is likely to share.
        pipeline.tolerant = policy.tolerate_base_failures and (command.repeat or 1) == 1
        pipeline.may_override = permissions.may_override(order)
        pipeline.chosen = [name for request in prepared.requests for name in request.choice.names]
        pipeline.lacking = lacking
        store_plan(context, session, pipeline, plan, revision, command)
        if full:
            publish_gate(context, session, change, revision.commit)
        advance(context, session, pipeline)
        return CommandResult(pipeline=pipeline.id)


def plan(order: CommandContext, command: RunCommand) -> CommandResult:
    # A plan runs nothing, so any head will do.
    prepared = _prepare(order, command, outsider=False, will_run=False)
    view = make_plan.plan_view(
        prepared.plan,
        commit=prepared.revision.commit,
        base_branch=order.pull_request.base_branch,
        notes=prepared.notes,
    )
    order.reply(plans.plan(order.context.style, view))
    return CommandResult(plan=view)


def kill(order: CommandContext) -> CommandResult:
    context = order.context
    with order.deciding() as (session, change):
        running = running_pipeline(session, change)
        pipeline = order.new_pipeline(session, "kill", running.commit if running else order.pull_request.head)
        pipeline.state, pipeline.ended_at = "success", context.now()
        stop_work(context, session, change, reason="killed")
        body = pipelines.killed(
            context.style, pipeline_view(session, pipeline), anything_ran=running is not None
        )
        messages.say(context, session, change, key=finish.end_key(pipeline.id), body=body, urgent=True)
        return CommandResult(pipeline=pipeline.id)


def status(order: CommandContext) -> CommandResult:
    context, head = order.context, order.pull_request.head
    with context.database.read() as session:
        gate = gate_of(context, session, order.change, head)
        latest = latest_pipeline(session, order.change, Pipeline.command != "kill")
        view = finish.linked_view(context, session, latest) if latest else None
    order.reply(pipelines.status(context.style, head, gate, view))
    return CommandResult(pipeline=view.number if view else None)


def full_requests(
    order: CommandContext, revision: Revision, *, skip_test: bool = False
) -> list[StageRequest]:
    """Give the stages of a plain run."""
    needed = make_plan.requests_for_touched_tests(order.context, revision)
    choices = make_plan.choose(
        revision,
        Selection(skip_test=skip_test),
        touched=[request.choice.stage.name for request in needed if not request.obstacle],
        required=_required(order, revision),
    )
    return make_plan.stage_requests(order.context, revision, choices)


def _prepare(order: CommandContext, command: RunCommand, *, outsider: bool, will_run: bool) -> _Prepared:
    context = order.context
    fetched = order.fetch()
    accepts = will_run and command.accept_lost_tests
    words = "run --accept-lost-tests" if accepts else "run"
    commit = permissions.pin_commit(order, fetched, words, command.commit, outsider=outsider, vouches=accepts)
    revision = order.revision(fetched, commit)
    if will_run:
        revision = replace(revision, unvetted=frozenset())
    required = () if command.partial_flags else _required(order, revision)
    needed = {r.choice.stage.name: r for r in make_plan.requests_for_touched_tests(context, revision)}
    obstacles = {name: request.obstacle for name, request in needed.items() if request.obstacle}
    restricted = {name for name, request in needed.items() if not _may_start(order, request)}
    touched = needed.keys() - obstacles.keys() - restricted
    choices = make_plan.choose(revision, command.selection, touched=touched, required=required)
    requests = make_plan.requests_for_run(context, revision, choices, command)
    if command.reuse_from is not None:
        _check_source(order, command.reuse_from)
    plan = make_plan.make_plan(
        context,
        order.change,
        revision,
        requests,
        reuse_from=command.reuse_from,
        audit_share=0 if command.accept_lost_tests else context.settings.pull_request_audit_share,
    )
    if not any(shard.phase or shard.asked for shard in plan.shards) and command.selection.stage_list:
        # The named shards hold no entry: the stage has fewer entries than shards.
        raise Refusal(refusals.empty_selection())
    chosen = {choice.stage.name for choice in choices if choice.whole}
    notes = revision.notes(
        context.now().date(), RunScope(chosen=chosen, restricted=restricted, obstacles=obstacles)
    )
    return _Prepared(revision, requests, plan, replace(notes, partial_flags=command.partial_flags))


def _may_start(order: CommandContext, request: StageRequest) -> bool:
    try:
        permissions.check_run(order, RunCommand(), [request])
    except Refusal:
        return False
    return True


def _required(order: CommandContext, revision: Revision) -> list[str]:
    with order.context.database.read() as session:
        return required_stages(session, order.change, revision.commit)


def _check_source(order: CommandContext, number: int) -> None:
    with order.context.database.read() as session:
        source = session.get(Pipeline, number)
        owners = [change.id for change in (order.change, base_of(session, order.change)) if change]
    if source is None or source.change_id not in owners or source.command not in ("run", "post-merge"):
        raise Refusal(refusals.unknown_pipeline(order.context.style, number))


def _lacking_for_a_full_run(order: CommandContext, revision: Revision) -> list[str] | None:
    try:
        requests = full_requests(order, revision)
    except Refusal:
        return None
    if any(request.obstacle or request.error for request in requests):
        return None
    return sorted(make_plan.make_plan(order.context, order.change, revision, requests).wanted)


def _wait_for_stopping_jobs(order: CommandContext) -> None:
    with order.context.database.read() as session:
        asked = [job.stop_requested_at for job in live_jobs(session, order.change)]
    if any(moment and order.context.now() < moment + _STOPPING_GRACE for moment in asked):
        raise NotYet
