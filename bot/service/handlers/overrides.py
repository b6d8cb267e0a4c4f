"""`skip` and `reuse-pipeline`: a named person turns the gate green, and what went unproven is stored."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Literal

from sqlalchemy.orm import Session

from bot.commands.model import ReusePipelineCommand, RunCommand, SkipCommand
from bot.replies import plans, refusals, stages, statuses
from bot.service.context import Refusal, ServiceContext
from bot.service.handlers import permissions
from bot.service.handlers.event_context import CommandContext, CommandResult
from bot.service.handlers.runs import full_requests
from bot.service.outbox import messages
from bot.service.plan import make_plan
from bot.service.plan.revisions import BrokenBase, Revision, read_revision
from bot.service.plan.store_plan import store_plan
from bot.service.progress import finish
from bot.service.progress.gates import publish_gate
from bot.service.progress.reconciler import stop_work
from bot.service.progress.shard_states import judge
from bot.store.changes import pipelines_of, rests_on_voided_result
from bot.store.models import Override, Pipeline
from bot.store.results import pipeline_view
from bot.views import Notes, PipelineView, StageEntry
from pipelines.planning.plan import Plan, PlannedShard


def skip(order: CommandContext, command: SkipCommand) -> CommandResult:
    permissions.check_override(order)
    fetched = order.fetch()
    words = 'skip --comment "REASON"'
    commit = permissions.pin_commit(
        order, fetched, words, command.commit, outsider=permissions.from_outsider(order), vouches=True
    )
    unproven, notes, today = None, Notes(), order.context.now().date()
    try:
        revision = order.revision(fetched, commit)
    except BrokenBase:
        # The pull request that repairs the base must be able to get in. Its own table says what is owed.
        with suppress(Refusal):
            own = read_revision(fetched, commit, is_base=True, trusted=False, today=today)
            unproven = _unproven(_plan(order, own))
    else:
        unproven, notes = _unproven(_plan(order, revision)), revision.notes(today)
    return _override(
        order,
        "skip",
        commit,
        reason=command.reason,
        unproven=unproven or [],
        notes=notes,
        reply=lambda view: plans.skipped(order.context.style, view, command.reason, unproven),
    )


def reuse_pipeline(order: CommandContext, command: ReusePipelineCommand) -> CommandResult:
    context = order.context
    permissions.check_override(order)
    with context.database.read() as session:
        source = _pipeline_that_vouches(order, session)
    fetched = order.fetch()
    outsider = permissions.from_outsider(order)
    commit = permissions.pin_commit(
        order, fetched, "reuse-pipeline", command.commit, outsider=outsider, vouches=True
    )
    revision = order.revision(fetched, commit)
    plan = _plan(order, revision)
    vouched = _unproven(plan)
    open_stages = dict.fromkeys(listed.stage for listed in vouched)
    if vouched and context.settings.policy(order.pull_request.base_branch).reuse_pipeline_needs_proof:
        raise Refusal(refusals.only_vouched(context.style, open_stages))

    proven = [name for name in dict.fromkeys(s.stage.name for s in plan.shards) if name not in open_stages]
    failing = [
        e.spec.text for shard in plan.shards for e in shard.entries if e.why and e.why.kind == "failed"
    ]
    files = _files_that_differ(revision, source.commit, set(vouched))
    return _override(
        order,
        "reuse-pipeline",
        commit,
        reason=command.reason,
        unproven=vouched,
        notes=revision.notes(context.now().date()),
        source=source.id,
        proof=(plan, revision),
        reply=lambda view: plans.reused(
            context.style,
            view,
            command.reason,
            source=source.id,
            proven=proven,
            vouched=vouched,
            files=files,
            failing=failing,
        ),
    )


def _plan(order: CommandContext, revision: Revision) -> Plan:
    try:
        requests = full_requests(order, revision)
    except Refusal:
        # A plain run is refused for selecting no test, which must not bar an override too.
        requests = []
        with suppress(Refusal):
            requests = full_requests(order, revision, skip_test=True)
    return make_plan.make_plan(order.context, order.change, revision, requests)


def _store_proof(
    context: ServiceContext, session: Session, pipeline: Pipeline, plan: Plan, revision: Revision
) -> None:
    """Tie the pipeline to the results that it calls proof, so that voiding one withdraws its green."""

    def without_jobs(shard: PlannedShard) -> PlannedShard:
        entries = [replace(entry, adopted=None, why=None) for entry in shard.entries]
        proven = entries and all(entry.action != "run" for entry in entries)
        return replace(shard, entries=entries, error=None, obstacle=None if proven else stages.VOUCHED_FOR)

    shards = [without_jobs(shard) for shard in plan.shards]
    store_plan(context, session, pipeline, replace(plan, shards=shards), revision, RunCommand())
    judge(pipeline)


def _unproven(plan: Plan) -> list[StageEntry]:
    return [
        StageEntry(shard.stage.name, text)
        for shard in plan.shards
        # A stage without entries is in error, and stands for itself.
        for text in (
            [e.spec.text for e in shard.entries if e.action == "run"] if shard.entries else [shard.stage.name]
        )
    ]


def _pipeline_that_vouches(order: CommandContext, session: Session) -> Pipeline:
    runs = session.scalars(
        pipelines_of(order.change, Pipeline.command == "run", Pipeline.decides.is_(True))
    ).all()
    passed = [run for run in runs if run.state == "success"]
    on_this_base = [run for run in passed if run.base_branch == order.pull_request.base_branch]
    for run in on_this_base:
        if run.hold != "voided" and not rests_on_voided_result(session, run):
            return run
    if on_this_base:
        why = refusals.PASS_VOIDED
    elif passed:
        why = refusals.PASSED_ELSEWHERE
    else:
        why = refusals.NONE_PASSED
    raise Refusal(refusals.nothing_to_reuse(order.context.style, why))


def _files_that_differ(revision: Revision, since: str, vouched: set[StageEntry]) -> list[str]:
    inputs, catalog = revision.inputs, revision.catalog
    changed = inputs.group(revision.git.changed_paths(since, revision.commit) or ())
    reaches = {
        inputs.reach(stage, entry)
        for stage in catalog.table.stages
        for entry in catalog.entries(stage)
        if (stage.name, entry.text) in vouched
    }
    return changed.affecting(reaches)


def _override(
    order: CommandContext,
    kind: Literal["skip", "reuse-pipeline"],
    commit: str,
    *,
    reason: str,
    unproven: Sequence[StageEntry],
    notes: Notes,
    reply: Callable[[PipelineView], str],
    source: int | None = None,
    proof: tuple[Plan, Revision] | None = None,
) -> CommandResult:
    context, who = order.context, order.comment.author
    with order.deciding() as (session, change):
        pipeline = order.new_pipeline(session, kind, commit)
        stop_work(context, session, change, reason="overridden", by=str(pipeline.id))
        pipeline.decides, pipeline.source_id, pipeline.notes = True, source, notes
        pipeline.summary = statuses.override_summary(kind, who, reason, source)
        pipeline.state, pipeline.ended_at = "success", context.now()
        session.add(
            Override(
                pipeline_id=pipeline.id,
                kind=kind,
                who=who,
                reason=reason,
                commit=commit,
                unproven=list(unproven),
                created_at=context.now(),
            )
        )
        if proof is not None:
            _store_proof(context, session, pipeline, *proof)
        publish_gate(context, session, change, commit)
        body = reply(pipeline_view(session, pipeline))
        messages.say(context, session, change, key=finish.end_key(pipeline.id), body=body, urgent=True)
        return CommandResult(pipeline=pipeline.id)
