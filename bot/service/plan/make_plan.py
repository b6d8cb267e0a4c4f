"""Gathers what the planner needs from git, the executor and the database, and calls it."""

from collections.abc import Collection, Sequence
from dataclasses import replace
from functools import cache, partial

from bot.commands.model import RunCommand
from bot.pipeline_notes import Notes
from bot.replies import refusals, stage_notes
from bot.service.context import Refusal, ServiceContext
from bot.service.plan.revisions import Revision
from bot.service.plan.stale_binaries import stale_binary
from bot.store.models import Change
from bot.store.open_failures import OpenFailures
from bot.store.result_history import StoredHistory
from bot.views import EntryView, PipelineView, ShardView
from pipelines.catalog.mapping.entry_filter import filter_entries
from pipelines.catalog.mapping.search import Mapper
from pipelines.catalog.model import Stage
from pipelines.errors import InputError
from pipelines.executors.base import StageSupport
from pipelines.planning.model import Plan, PlannedShard
from pipelines.planning.planner import StageRequest, plan
from pipelines.planning.reuse import Audit, Eligibility, oldest_reusable
from pipelines.planning.stage_selection import EmptySelection, SelectedStage, Selection, UnknownName, select
from pipelines.planning.verdict import ShardState
from pipelines.worker.protocol.spec_and_report import ARTIFACTS_FOLDER
from pipelines.worker.workspace.borrowed_files import borrowed_python


def choose(
    revision: Revision, selection: Selection, *, touched: Collection[str] = (), required: Collection[str] = ()
) -> list[SelectedStage]:
    table = revision.catalog.table
    try:
        return select(table, selection, changed=revision.changed, touched=touched, required=required)
    except UnknownName as error:
        raise Refusal(refusals.unknown_name(error)) from None
    except EmptySelection:
        raise Refusal(refusals.empty_selection()) from None


def requests_for_touched_tests(context: ServiceContext, revision: Revision) -> list[StageRequest]:
    """Return the pre-merge multi-GPU stages that hold a test which the change touches.

    A stage counts even if a single-GPU stage lists the test too, since the test may skip there.
    """
    holders = {stage.name: stage for test in revision.touched_tests for stage in test.stages}
    choices = [
        SelectedStage(stage, frozenset(range(1, stage.shards + 1)))
        for stage in holders.values()
        if stage.multi_gpu and not (stage.post_merge or stage.on_demand or stage.platform.optional)
    ]
    return stage_requests(context, revision, choices)


def stage_requests(
    context: ServiceContext, revision: Revision, choices: Sequence[SelectedStage]
) -> list[StageRequest]:
    """Ask the executor whether it can run each chosen stage, and in which environment."""
    catalog = revision.catalog
    stale = cache(partial(stale_binary, revision.git, revision.files, changed=revision.changed))
    requests = []
    for choice in choices:
        stage = choice.stage
        if stage.name in revision.required.on_unknown_platform:
            requests.append(StageRequest(selected=choice, obstacle=stage_notes.FOREIGN_PLATFORM))
            continue
        entries = catalog.entries(stage)
        support = _support(context, revision, stage)
        obstacle = support.obstacle or stale(stage.borrow)
        all_waived = obstacle and all(catalog.wholly_waived(stage, entry) for entry in entries)
        requests.append(
            StageRequest(
                selected=choice,
                environment=support.environment + revision.borrowed(stage.borrow),
                variables=support.variables,
                obstacle=None if all_waived else obstacle,
                error=revision.errors.get(stage.name) or (None if entries else stage_notes.EMPTY_LIST),
            )
        )
    return requests


def _support(context: ServiceContext, revision: Revision, stage: Stage) -> StageSupport:
    if stage.python in revision.unvetted:
        # The executor would run this interpreter to list its packages.
        return context.executor.support(replace(stage, python=None))
    python = borrowed_python(revision.git.path, stage.python) or stage.python
    return context.executor.support(replace(stage, python=python))


def requests_for_run(
    context: ServiceContext,
    revision: Revision,
    choices: Sequence[SelectedStage],
    run: RunCommand,
    *,
    refuse_obstacles: bool = True,
) -> list[StageRequest]:
    """Apply a run's flags to its stages, or refuse what cannot be done.

    A terminal's `plan` refuses no stage for want of a machine, so that it can show the whole fleet's plan.
    """
    requests = stage_requests(context, revision, choices)
    if run.selection.narrows_tests:
        requests = _narrowed(revision, requests, run.selection)
    asked = [request for request in requests if request.selected.asked]
    if run.debug and len(asked) != 1:
        raise Refusal(refusals.debug_needs_one_stage([request.selected.stage.name for request in asked]))
    for request in asked:
        if request.obstacle and refuse_obstacles:
            raise Refusal(refusals.cannot_host(request.selected.stage.name, request.obstacle))

    def flagged(request: StageRequest) -> StageRequest:
        repeat = 1 if request.only is None else run.repeat or 1
        # Whoever asks for `--repeat` or `--debug` wants the tests to run, not to be reused.
        again = (run.debug and request.selected.asked) or (
            run.repeat is not None and request.only is not None
        )
        return replace(
            request, force_run=run.disable_reuse or again, repeat=repeat, reuse_skipped=run.accept_lost_tests
        )

    return [flagged(request) for request in requests]


def artifacts_exist(context: ServiceContext, job: str, paths: Sequence[str]) -> bool:
    return bool(paths) and all(
        (context.executor.output(job) / ARTIFACTS_FOLDER / path).is_file() for path in paths
    )


def eligibility(
    context: ServiceContext, branch: str, commit: str, *, pipeline: int | None = None
) -> Eligibility:
    return Eligibility(
        since=oldest_reusable(context.now(), context.settings.reuse_days),
        commit=commit if context.settings.policy(branch).reuse_same_commit else None,
        pipeline=pipeline,
    )


def make_plan(
    context: ServiceContext,
    change: Change,
    revision: Revision,
    requests: Sequence[StageRequest],
    *,
    reuse_from: int | None = None,
    audit_share: float = 0,
) -> Plan:
    assert change.base_branch is not None
    with context.database.read() as session:
        history = StoredHistory(
            session=session,
            change=change,
            eligibility=eligibility(context, change.base_branch, revision.commit, pipeline=reuse_from),
            diff=lambda commit: revision.git.difference(commit, revision.commit),
            artifacts_exist=partial(artifacts_exist, context),
            failures=OpenFailures(session, change) if context.terminal or change.kind != "branch" else None,
        )
        audit = Audit(share=audit_share, seed=revision.commit)
        return plan(
            requests,
            catalog=revision.parts,
            tree=revision.files.tree,
            rules=revision.rules,
            history=history,
            audit=audit,
        )


def initial_state(shard: PlannedShard) -> tuple[ShardState, str]:
    """Return a shard's state and note before anything has run."""
    if shard.error:
        return "error", shard.error
    return ("not_run", shard.obstacle) if shard.obstacle else ("planned", "")


def plan_view(planned: Plan, *, commit: str, base_branch: str, notes: Notes) -> PipelineView:
    def shard_view(shard: PlannedShard) -> ShardView:
        state, note = initial_state(shard)
        entries = [
            EntryView(
                entry=entry.spec.text,
                action=entry.action,
                why=entry.why,
                seconds=0 if entry.is_duplicate else entry.seconds,
                source=entry.evidence.pipeline if entry.evidence and entry.action == "reused" else None,
                adopted=entry.adopted is not None,
            )
            for entry in shard.entries
        ]
        return ShardView(
            name=shard.name,
            stage=shard.stage.name,
            platform=shard.stage.platform.name,
            sm=shard.stage.platform.sm,
            phase=shard.phase,
            gpus=shard.gpus,
            state=state,
            note=note,
            entries=entries,
        )

    shards = [shard_view(shard) for shard in planned.shards]
    return PipelineView(number=None, commit=commit, base_branch=base_branch, shards=shards, notes=notes)


def _narrowed(
    revision: Revision, requests: Sequence[StageRequest], selection: Selection
) -> list[StageRequest]:
    mapper = Mapper(revision.parts, revision.files)

    def found(patterns: Sequence[str], models: Sequence[str]) -> list[StageRequest]:
        return [
            replace(request, only=only)
            for request in requests
            if (only := filter_entries(mapper, request.selected.stage, patterns=patterns, models=models))
        ]

    try:
        for pattern in selection.tests:
            if not found([pattern], selection.models):
                raise Refusal(refusals.no_such_test("--test", pattern))
        for model in selection.models:
            if not found(selection.tests, [model]):
                raise Refusal(refusals.no_such_test("--model", model))
    except InputError as error:
        raise Refusal(refusals.bad_input([str(error)])) from None
    narrowed, table = found(selection.tests, selection.models), revision.catalog.table
    needed = {build.name for request in narrowed for build in table.builds_for(request.selected.stage)}
    builds = [request for request in requests if request.selected.stage.name in needed]
    return [*builds, *narrowed]
