"""Post-merge pipelines. Each tests the branch's tip as it is then, so a burst of pushes costs two at most."""

from collections.abc import Sequence
from dataclasses import replace

from sqlalchemy import select

from bot.commands.model import RunCommand
from bot.forges.base import Status
from bot.replies import statuses
from bot.service.context import Refusal, ServiceContext
from bot.service.handlers.event_context import EventContext
from bot.service.outbox import messages
from bot.service.plan import make_plan
from bot.service.plan.revisions import Revision, read_revision
from bot.service.plan.store_plan import audit_trails, store_plan
from bot.service.post_merge import waiver_probes
from bot.service.progress.gates import post_merge_context, publish_gate
from bot.service.progress.reconciler import advance
from bot.store.changes import last_commit_tested, latest_pipeline, running_pipeline
from bot.store.models import Override, Pipeline
from bot.views import StageEntry
from pipelines.planning.planner import StageRequest
from pipelines.planning.selection import Choice, after_merge

_MAX_SUSPECTS = 30


def handle_push(turn: EventContext, *, again: bool = False) -> None:
    context, change = turn.context, turn.change
    with context.database.read() as session:
        busy = running_pipeline(session, change) is not None
        last = latest_pipeline(session, change)
        debts = session.scalars(select(Override).filter_by(owed_on_id=change.id, paid_by_id=None)).all()
    if busy:
        with turn.deciding() as (_, stored):
            stored.pushed_meanwhile = True
        return

    fetched = context.forge.fetch(change.repository, branch=change.name)
    tip = fetched.branch_tip
    whole = context.settings.tests_pushes_to(change.name)
    if tip is None or not (debts or (whole and (again or last is None or last.commit != tip))):
        turn.ignore()
        return
    try:
        revision = read_revision(fetched, tip, is_base=True, trusted=True, today=context.now().date())
    except Refusal as refusal:
        _report_refusal(turn, tip, str(refusal))
        return

    owed = {listed for debt in debts for listed in debt.unproven}
    requests = _requests(context, revision, owed, turn=change.turns + 1 if whole else None)
    change.base_branch = change.name
    share = context.settings.audit_share if whole else 0
    plan = make_plan.make_plan(context, change, revision, requests, audit_share=share)
    survey = waiver_probes.survey(context, revision)
    with context.database.read() as session:
        finished = last_commit_tested(
            session, change, {shard.stage.name for shard in plan.shards if not shard.obstacle}
        )
    notes = replace(
        revision.notes(context.now().date()),
        audit_trails=audit_trails(plan, revision),
        suspects=revision.git.subjects(tip, since=finished, limit=_MAX_SUSPECTS) if finished else (),
    )

    with turn.deciding() as (session, stored):
        stored.head, stored.base_branch = tip, change.name
        pipeline = Pipeline(
            change=stored,
            command="post-merge",
            commit=tip,
            base_branch=change.name,
            requested_by=context.settings.status_context,
            state="running",
            # Paying a debt alone says nothing about the rest of the commit.
            decides=whole,
            summary=statuses.RUNNING,
            fail_fast=False,
            notes=notes,
            created_at=context.now(),
        )
        session.add(pipeline)
        session.flush()
        for debt in debts:
            session.get_one(Override, debt.id).paid_by_id = pipeline.id
        store_plan(context, session, pipeline, plan, revision, RunCommand())
        waiver_probes.plan(context, session, pipeline, plan, revision, survey)
        if whole:
            stored.turns += 1
            publish_gate(context, session, stored, tip)
        advance(context, session, pipeline)


def _requests(
    context: ServiceContext, revision: Revision, owed: set[StageEntry], *, turn: int | None
) -> Sequence[StageRequest]:
    """Give the stages due in this turn, if any, and those that hold owed entries, with the builds."""
    catalog = revision.catalog
    due = set() if turn is None else set(after_merge(catalog.table, turn=turn))
    builds = after_merge(catalog.table, turn=turn or 1)
    owing = {listed.stage for listed in owed}
    choices = [
        Choice(stage, frozenset(range(1, stage.shards + 1)))
        for stage in catalog.table.stages
        if stage.name in due or stage.name in owing or (stage.kind == "build" and stage.name in builds)
    ]
    requests = []
    for request in make_plan.stage_requests(context, revision, choices):
        stage = request.choice.stage
        # A stage whose entries the pull request did not have is owed whole, under its own name.
        if stage.name not in due and stage.run is None and (stage.name, stage.name) not in owed:
            only = [(entry, None) for entry in catalog.entries(stage) if (stage.name, entry.text) in owed]
            requests.append(replace(request, only=only))
        else:
            requests.append(request)
    return requests


def _report_refusal(turn: EventContext, tip: str, reason: str) -> None:
    context = turn.context
    with turn.deciding() as (session, change):
        messages.say(context, session, change, key=f"refused:{change.id}:{tip}", body=reason, commit=tip)
        status = Status(
            context=post_merge_context(context), state="failure", description=statuses.NOT_STARTED
        )
        messages.set_status(context, session, change, tip, status)
