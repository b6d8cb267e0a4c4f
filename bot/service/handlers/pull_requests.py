"""Handles a push, retarget, close or merge. Webhooks come out of order, so it asks the forge each time."""

from collections.abc import Sequence
from dataclasses import replace

from bot.forges.base import FetchedRepository, PullRequest, PushEvent
from bot.service.context import Refusal, ServiceContext
from bot.service.handlers.event_context import EventContext, fetch_pull_request
from bot.service.plan import make_plan
from bot.service.plan.merges import read_merge
from bot.service.plan.revisions import Revision
from bot.service.progress.gates import publish_gate
from bot.service.progress.reconciler import advance, stop_work
from bot.service.progress.shard_states import failed
from bot.store.changes import ensure_change
from bot.store.database import Session
from bot.store.inbox import add_event, add_seen_head
from bot.store.jobs import interpreters_used, live_jobs, stop_jobs
from bot.store.landings import land_pull_request
from bot.store.models import Change, Job
from bot.store.overrides import override_of
from bot.store.pipelines import deciding_pipeline, running_pipeline
from pipelines.planning.fingerprints import Fingerprint
from pipelines.planning.model import Plan
from pipelines.planning.stage_selection import Selection


def refresh(ctx: EventContext) -> tuple[PullRequest, Change]:
    """Bring the stored change up to date with its pull request, and act on the difference. Safe to repeat."""
    service, stored = ctx.service, ctx.change
    current = service.forge.pull_request(stored.repository, stored.name)
    if not (differs(stored, current) or current.merged):
        return current, stored
    # In a terminal every saved file is a "push", and `status` must not stop a run because of one.
    pushed = current.open and stored.head != current.head and not service.terminal
    useful = _useful_fingerprints(service, stored, current) if pushed else None

    with service.database.write() as session:
        change = session.get_one(Change, stored.id)
        old_head = change.head
        change.head, change.base_branch, change.open = current.head, current.base_branch, current.open
        if old_head != current.head:
            add_seen_head(session, change, current.head, at=current.updated_at)
        if not current.open:
            stop_work(service, session, change, reason="closed")
        elif useful is not None:
            _stop_useless_jobs(service, session, change, useful, current.head)
        if current.merged:
            land_pull_request(session, change, head=current.head, base_branch=current.base_branch)
            _queue_unproven_entries(service, session, change, current)
        # Another pull request may have the old head too, and this one's gate no longer counts for it.
        for commit in dict.fromkeys(filter(None, (old_head, current.head))):
            publish_gate(service, session, change, commit)
    return current, change


def differs(stored: Change, current: PullRequest) -> bool:
    return (stored.head, stored.base_branch, stored.open) != (current.head, current.base_branch, current.open)


def plan_on_tip(
    service: ServiceContext, change: Change, fetched: FetchedRepository, *, stages: Sequence[str], head: str
) -> tuple[Revision, Plan]:
    """Plan a plain run with these `stages` of `head` merged into the base's tip, or raise `Refusal`."""
    revision = read_merge(service, change, fetched, head)
    if revision.unvetted and not service.settings.sandbox:
        # A run was allowed to start these interpreters. Without probing them, no fingerprint would match.
        with service.database.read() as session:
            revision = replace(revision, unvetted=revision.unvetted - interpreters_used(session, change))
    choices = make_plan.choose(revision, Selection(), required=stages)
    return revision, make_plan.make_plan(
        service, change, revision, make_plan.stage_requests(service, revision, choices)
    )


def _useful_fingerprints(service: ServiceContext, change: Change, current: PullRequest) -> set[str] | None:
    """Return the running pipeline's fingerprints that should hold for the new head; None if none runs."""
    with service.database.read() as session:
        pipeline = running_pipeline(session, change)
        if pipeline is None or pipeline.commit == current.head:
            return None
        chosen, tested = pipeline.chosen, pipeline.tested_commit
        filters = not {"--test", "--model"}.isdisjoint(pipeline.notes.partial_flags)
        running = {(shard.stage, e.entry): e.fingerprint for shard in pipeline.shards for e in shard.entries}
    if service.settings.policy(current.base_branch).reuse_same_commit:
        return set()
    fetched = fetch_pull_request(service, current)
    try:
        _, plan = plan_on_tip(service, change, fetched, stages=chosen, head=current.head)
    except Refusal:
        return set()

    def same_settings(old: str, new: str) -> bool:
        then, now = Fingerprint.parse(old), Fingerprint.parse(new)
        # `--test` and `--model` change an entry's configuration.
        return then.waivers == now.waivers and (filters or then.config == now.config)

    return {
        old
        for shard in plan.shards
        for entry in shard.entries
        if (old := running.get((shard.stage.name, entry.spec.text)))
        and same_settings(old, entry.fingerprint)
        and plan.expects_same(entry, tested)
    }


def _stop_useless_jobs(
    service: ServiceContext, session: Session, change: Change, useful: set[str], head: str
) -> None:
    pipeline = running_pipeline(session, change)
    if pipeline is None:
        return
    jobs = [job for job in live_jobs(session, change) if job.stop_requested_at is None]
    kept = {job for job in jobs if not useful.isdisjoint(job.fingerprints.values())}
    if any(job.state == "blocked" for job in kept):
        # Blocked jobs need the builds, so keep those too.
        builds: set[Job | None] = {
            entry.job for shard in pipeline.shards if shard.is_build for entry in shard.entries
        }
        kept |= {job for job in jobs if job in builds}
    entries = (entry for shard in pipeline.shards for entry in shard.entries)
    if any(failed(entry) and entry.causes is None and entry.fingerprint in useful for entry in entries):
        # The failure applies to the new head too, so keep the jobs that are finding its cause.
        kept |= {job for job in jobs if job.purpose == "cause"}
    if not kept:
        stop_work(service, session, change, reason="pushed", by=head)
    elif len(kept) < len(jobs):
        pipeline.notes = replace(pipeline.notes, stop_reason="pushed", stopped_by=head)
        stop_jobs((job for job in jobs if job not in kept), now=service.now())
        advance(service, session, pipeline)


def _queue_unproven_entries(
    service: ServiceContext, session: Session, change: Change, merged: PullRequest
) -> None:
    """If the merge relied on an override, have the base branch run the entries that it left unproven."""
    pipeline = deciding_pipeline(session, change, merged.head)
    if pipeline is None or pipeline.command == "run":
        return
    override = override_of(session, pipeline)
    if override.unproven and override.owed_on_id is None:
        branch = ensure_change(session, change.repository, "branch", merged.base_branch)
        override.owed_on_id = branch.id
        event = PushEvent(repository=change.repository, branch=branch.name)
        add_event(session, branch, event, key=f"debt:{override.id}", now=service.now())
