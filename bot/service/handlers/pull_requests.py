"""Pushes, retargets and closings. Webhooks come out of order, so the forge is asked what is true now."""

from dataclasses import replace

from sqlalchemy import func, select
from sqlalchemy.orm import Session

from bot.forges.base import BranchPushed, PullRequest
from bot.service.context import Refusal, ServiceContext
from bot.service.dispatch.jobs import stop_jobs
from bot.service.events import inbox
from bot.service.handlers.event_context import EventContext, fetch_pull_request
from bot.service.plan import make_plan
from bot.service.plan.revisions import read_revision
from bot.service.progress.gates import publish_gate
from bot.service.progress.reconciler import advance, stop_work
from bot.service.progress.shard_states import failed
from bot.store.changes import deciding_pipeline, ensure_change, live_jobs, running_pipeline
from bot.store.models import Change, InboxEvent, Job, Override, SeenHead
from pipelines.planning.fingerprints import Fingerprint
from pipelines.planning.selection import Selection


def refresh(turn: EventContext) -> tuple[PullRequest, Change]:
    """Bring the stored change up to date with its pull request, and act on the difference. Safe to repeat."""
    context, known = turn.context, turn.change
    now = context.forge.pull_request(known.repository, known.name)
    if not (differs(known, now) or now.merged):
        return now, known
    # In a terminal a "push" is any saved file, and asking for the status must not stop a run.
    pushed = now.open and known.head != now.head and not context.terminal
    useful = _still_useful(context, known, now) if pushed else None

    with context.database.write() as session:
        change = session.get_one(Change, known.id)
        old_head = change.head
        change.head, change.base_branch, change.open = now.head, now.base_branch, now.open
        if old_head != now.head:
            newest = session.scalars(select(func.max(InboxEvent.id))).one()
            session.add(SeenHead(change_id=change.id, commit=now.head, at=now.updated_at, after_event=newest))
        if not now.open:
            stop_work(context, session, change, reason="closed")
        elif useful is not None:
            _stop_useless_jobs(context, session, change, useful, now.head)
        if now.merged:
            _leave_debt(context, session, change, now)
        # The old head may be another pull request's too, whose gate this one no longer drags down.
        for commit in dict.fromkeys(filter(None, (old_head, now.head))):
            publish_gate(context, session, change, commit)
    return now, change


def differs(known: Change, now: PullRequest) -> bool:
    return (known.head, known.base_branch, known.open) != (now.head, now.base_branch, now.open)


def _still_useful(context: ServiceContext, change: Change, now: PullRequest) -> set[str] | None:
    """Give the fingerprints that the running pipeline's stages have on the new head; None if none runs."""
    with context.database.read() as session:
        pipeline = running_pipeline(session, change)
        if pipeline is None or pipeline.commit == now.head:
            return None
        chosen = pipeline.chosen
        in_use = {job.spec.python for job in live_jobs(session, change)}
        filters = not {"--test", "--model"}.isdisjoint(pipeline.notes.partial_flags)
        shards = pipeline.shards if filters else ()
        narrowed = {(shard.stage, need.entry): need.fingerprint for shard in shards for need in shard.needs}
    if context.settings.policy(now.base_branch).reuse_same_commit:
        return set()
    fetched = fetch_pull_request(context, now)
    try:
        revision = read_revision(fetched, now.head, is_base=False, trusted=False, today=context.now().date())
        choices = make_plan.choose(revision, Selection(), required=chosen)
    except Refusal:
        return set()
    # A run was allowed to start these, and without their software no fingerprint would match its jobs'.
    revision = replace(revision, unvetted=revision.unvetted - in_use)
    plan = make_plan.make_plan(
        context, change, revision, make_plan.stage_requests(context, revision, choices)
    )
    fresh = {(s.stage.name, entry.spec.text): entry.fingerprint for s in plan.shards for entry in s.entries}
    # A filter gives an entry another fingerprint, which is of use while the entry's inputs stay the same.
    unharmed = (old for key, old in narrowed.items() if key in fresh and _same_inputs(old, fresh[key]))
    return {*fresh.values(), *unharmed}


def _same_inputs(one: str, other: str) -> bool:
    first, second = Fingerprint.parse(one), Fingerprint.parse(other)
    return (first.files, first.waivers) == (second.files, second.waivers)


def _stop_useless_jobs(
    context: ServiceContext, session: Session, change: Change, useful: set[str], head: str
) -> None:
    pipeline = running_pipeline(session, change)
    if pipeline is None:
        return
    jobs = [job for job in live_jobs(session, change) if job.stop_requested_at is None]
    kept = {job for job in jobs if not useful.isdisjoint(job.fingerprints.values())}
    if any(job.state == "blocked" for job in kept):
        # They wait for the builds.
        builds: set[Job | None] = {
            need.job for shard in pipeline.shards if not shard.phase for need in shard.needs
        }
        kept |= {job for job in jobs if job in builds}
    needs = (need for shard in pipeline.shards for need in shard.needs)
    if any(failed(need) and need.causes is None and need.fingerprint in useful for need in needs):
        # The failure stands, and so does the question of whose fault it is.
        kept |= {job for job in jobs if job.purpose == "cause"}
    if not kept:
        stop_work(context, session, change, reason="pushed", by=head)
    elif len(kept) < len(jobs):
        pipeline.notes = replace(pipeline.notes, stop_reason="pushed", stopped_by=head)
        stop_jobs((job for job in jobs if job not in kept), now=context.now())
        advance(context, session, pipeline)


def _leave_debt(context: ServiceContext, session: Session, change: Change, merged: PullRequest) -> None:
    """If an override let this in, have the base branch run what it left unproven."""
    pipeline = deciding_pipeline(session, change, merged.head)
    if pipeline is None or pipeline.command == "run":
        return
    override = session.scalars(select(Override).filter_by(pipeline_id=pipeline.id)).one()
    if override.unproven and override.owed_on_id is None:
        branch = ensure_change(session, change.repository, "branch", merged.base_branch)
        override.owed_on_id = branch.id
        event = BranchPushed(repository=change.repository, branch=branch.name)
        inbox.store(session, branch, event, key=f"debt:{override.id}", now=context.now())
