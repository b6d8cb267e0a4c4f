"""`skip` and `reuse-pipeline`: a named person turns the gate green, and the unproven entries are stored."""

from contextlib import suppress
from dataclasses import replace
from typing import Literal

from bot.commands.model import ReusePipelineCommand, RunCommand, SkipCommand
from bot.pipeline_notes import Notes, StageEntry
from bot.replies import commit_status, override_comments, refusals, stage_notes
from bot.service.context import Refusal, ServiceContext
from bot.service.handlers import permissions
from bot.service.handlers.event_context import CommandContext, CommandResult
from bot.service.handlers.runs import full_requests
from bot.service.outbox.queueing import queue_comment
from bot.service.plan import make_plan
from bot.service.plan.revisions import BrokenBase, Revision, read_revision
from bot.service.plan.store_plan import store_plan
from bot.service.progress import finish
from bot.service.progress.gates import publish_gate
from bot.service.progress.reconciler import stop_work
from bot.service.progress.shard_states import update_shard_states
from bot.store.database import Session
from bot.store.models import Pipeline
from bot.store.overrides import add_override
from bot.store.pipeline_view import pipeline_view
from bot.store.pipelines import passed_full_runs
from bot.store.voiding import rests_on_voided_result
from pipelines.catalog.load import is_catalog_file
from pipelines.planning.model import Plan, PlannedShard


def skip(ctx: CommandContext, command: SkipCommand) -> CommandResult:
    permissions.check_override(ctx)
    fetched = ctx.fetch()
    words, outsider = 'skip --comment "REASON"', permissions.from_outsider(ctx.service, ctx.pull_request)
    commit = permissions.pin_commit(ctx, fetched, words, command.commit, outsider=outsider, vouches=True)
    unproven, notes, today = None, Notes(), ctx.service.now().date()
    try:
        revision = ctx.revision(fetched, commit)
    except BrokenBase:
        # A fix for the base's table must be able to merge. Its own table says what is unproven.
        with suppress(Refusal):
            own = read_revision(fetched, commit, is_base=True, trusted=False, today=today)
            unproven = _unproven(_plan(ctx, own))
    else:
        unproven, notes = _unproven(_plan(ctx, revision)), revision.notes(today)
    with ctx.transaction() as (session, _):
        pipeline = _override(ctx, session, "skip", commit, command.reason, unproven or [])
        pipeline.notes = notes
        view = pipeline_view(session, pipeline)
        body = override_comments.skipped(ctx.service.style, view, command.reason, unproven)
        return _publish(ctx.service, session, pipeline, body)


def reuse_pipeline(ctx: CommandContext, command: ReusePipelineCommand) -> CommandResult:
    service = ctx.service
    permissions.check_override(ctx)
    with service.database.read() as session:
        source = _pipeline_to_reuse(ctx, session)
    fetched = ctx.fetch()
    words, outsider = "reuse-pipeline", permissions.from_outsider(ctx.service, ctx.pull_request)
    commit = permissions.pin_commit(ctx, fetched, words, command.commit, outsider=outsider, vouches=True)
    revision = ctx.revision(fetched, commit)
    plan = _plan(ctx, revision)
    vouched = _unproven(plan)
    unproven_stages = dict.fromkeys(entry.stage for entry in vouched)
    if vouched and service.settings.policy(ctx.pull_request.base_branch).reuse_pipeline_needs_proof:
        raise Refusal(refusals.only_vouched(service.style, unproven_stages))

    proven = [
        name for name in dict.fromkeys(s.stage.name for s in plan.shards) if name not in unproven_stages
    ]
    failing = [
        e.spec.text for shard in plan.shards for e in shard.entries if e.why and e.why.kind == "failed"
    ]
    files = _files_that_differ(revision, source.tested_commit) if vouched else []
    notes = revision.notes(service.now().date())
    with ctx.transaction() as (session, _):
        pipeline = _override(ctx, session, "reuse-pipeline", commit, command.reason, vouched, source.id)
        pipeline.notes = notes
        _store_proof(service, session, pipeline, plan, revision)
        body = override_comments.reused(
            service.style,
            pipeline_view(session, pipeline),
            command.reason,
            source=source.id,
            proven=proven,
            vouched=vouched,
            files=files,
            failing=failing,
        )
        return _publish(service, session, pipeline, body)


def _plan(ctx: CommandContext, revision: Revision) -> Plan:
    try:
        requests = full_requests(ctx, revision)
    except Refusal:
        # A plain run is refused if it selects no test, but that must not prevent an override.
        requests = []
        with suppress(Refusal):
            requests = full_requests(ctx, revision, skip_test=True)
    return make_plan.make_plan(ctx.service, ctx.change, revision, requests)


def _store_proof(
    service: ServiceContext, session: Session, pipeline: Pipeline, plan: Plan, revision: Revision
) -> None:
    """Link the pipeline to the results that it relies on, so that voiding one withdraws its green status."""

    def without_jobs(shard: PlannedShard) -> PlannedShard:
        entries = [replace(entry, adopted=None, why=None) for entry in shard.entries]
        proven = entries and all(entry.action != "run" for entry in entries)
        return replace(
            shard, entries=entries, error=None, obstacle=None if proven else stage_notes.VOUCHED_FOR
        )

    shards = [without_jobs(shard) for shard in plan.shards]
    store_plan(service, session, pipeline, replace(plan, shards=shards), revision, RunCommand())
    update_shard_states(pipeline)


def _unproven(plan: Plan) -> list[StageEntry]:
    return [
        StageEntry(shard.stage.name, text)
        for shard in plan.shards
        # A stage without entries has an error. Its own name is stored in place of an entry.
        for text in (
            [e.spec.text for e in shard.entries if e.action == "run"] if shard.entries else [shard.stage.name]
        )
    ]


def _pipeline_to_reuse(ctx: CommandContext, session: Session) -> Pipeline:
    passed = passed_full_runs(session, ctx.change)
    on_this_base = [run for run in passed if run.base_branch == ctx.pull_request.base_branch]
    for run in on_this_base:
        if run.hold != "voided" and not rests_on_voided_result(session, run):
            return run
    if on_this_base:
        why = refusals.PASS_VOIDED
    elif passed:
        why = refusals.PASSED_ELSEWHERE
    else:
        why = refusals.NONE_PASSED
    raise Refusal(refusals.nothing_to_reuse(ctx.service.style, why))


def _files_that_differ(revision: Revision, since: str) -> list[str]:
    """List the files that have changed, except for the catalog and those that a rule says affect no test."""
    changed = revision.git.changed_paths(since, revision.commit) or ()
    return [path for path in changed if not (is_catalog_file(path) or revision.rules.sparing(path, ["/"]))]


def _override(
    ctx: CommandContext,
    session: Session,
    kind: Literal["skip", "reuse-pipeline"],
    commit: str,
    reason: str,
    unproven: list[StageEntry],
    source: int | None = None,
) -> Pipeline:
    """Stop the change's work, and add the override with a pipeline that has passed."""
    who, now = ctx.comment.author, ctx.service.now()
    pipeline = ctx.new_pipeline(session, kind, commit)
    stop_work(ctx.service, session, pipeline.change, reason="overridden", by=str(pipeline.id))
    pipeline.decides, pipeline.source_id = True, source
    pipeline.summary = commit_status.override_summary(kind, who, reason, source)
    pipeline.state, pipeline.ended_at = "success", now
    add_override(session, pipeline, kind, who, reason, unproven, now=now)
    return pipeline


def _publish(service: ServiceContext, session: Session, pipeline: Pipeline, body: str) -> CommandResult:
    publish_gate(service, session, pipeline.change, pipeline.commit)
    queue_comment(service, session, pipeline.change, key=finish.end_key(pipeline.id), body=body, urgent=True)
    return CommandResult(pipeline=pipeline.id)
