"""Applies `require_current`: when the base moves, a gate whose results no longer hold returns to pending."""

from dataclasses import replace

from bot.forges.base import PullRequest, PushEvent
from bot.service.context import Refusal, ServiceContext
from bot.service.handlers import pull_requests
from bot.service.handlers.event_context import EventContext, fetch_pull_request
from bot.service.progress.gates import publish_gate
from bot.service.progress.observed_inputs import ObservedInputs
from bot.store.changes import pull_requests_into
from bot.store.database import Session
from bot.store.inbox import add_event
from bot.store.models import Change, Pipeline
from bot.store.pipelines import deciding_pipeline
from pipelines.planning.differences import Difference
from pipelines.planning.fingerprints import reuse_key


def tell_pull_requests(ctx: EventContext) -> None:
    """Pass a branch's push on to its pull requests, behind any run that is being planned on the old tip."""
    service, branch = ctx.service, ctx.change
    if not service.settings.policy(branch.name).require_current:
        return
    event = PushEvent(repository=branch.repository, branch=branch.name)
    with service.database.write() as session:
        for change in pull_requests_into(session, branch):
            add_event(session, change, event, key=f"base-moved:{ctx.event_id}:{change.id}", now=service.now())


def handle_base_move(ctx: EventContext) -> None:
    service = ctx.service
    with service.database.read() as session:
        run = _green_or_running(session, ctx.change)
    move = _move_since_run(service, *pull_requests.refresh(ctx)) if run else Difference()
    with ctx.transaction() as (session, change):
        if run := _green_or_running(session, change):
            # A run that has yet to end checks its other results when it does.
            if move and run.comparisons:
                run.comparisons = replace(run.comparisons, base_move=move)
            if not (move and run.comparisons) or ObservedInputs(session, run).is_behind():
                run.hold = "behind"
                publish_gate(service, session, change, run.commit)


def _green_or_running(session: Session, change: Change) -> Pipeline | None:
    """Return the full run that makes, or may yet make, the gate green. An override holds for any base."""
    run = deciding_pipeline(session, change, change.head or "")
    may_pass = run and run.command == "run" and run.state in ("running", "success") and run.hold is None
    return run if may_pass else None


def _move_since_run(service: ServiceContext, pull_request: PullRequest, change: Change) -> Difference | None:
    """Return how a merge into the base's tip differs from what the deciding run tests.

    Return None if it has other entries or settings, which that run cannot answer.
    """
    with service.database.read() as session:
        run = _green_or_running(session, change)
        if run is None or not pull_request.open:
            return Difference()
        chosen = run.chosen
        known = {reuse_key(entry.fingerprint) for shard in run.shards for entry in shard.entries}
    fetched = fetch_pull_request(service, pull_request)
    if fetched.branch_tip == run.notes.merged_into:
        return Difference()
    try:
        revision, plan = pull_requests.plan_on_tip(
            service, change, fetched, stages=chosen, head=pull_request.head
        )
    except Refusal:
        return None
    required = (entry for shard in plan.shards for entry in shard.entries if entry.action != "waived")
    if any(shard.error for shard in plan.shards) or any(
        reuse_key(e.fingerprint) not in known for e in required
    ):
        return None
    return revision.git.difference(run.tested_commit, revision.commit)
