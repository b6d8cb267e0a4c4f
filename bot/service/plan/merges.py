"""Chooses the base commit that a pull request's head is merged into, and reads that merge."""

from dataclasses import replace
from datetime import timedelta
from itertools import takewhile

from bot.forges.base import FetchedRepository
from bot.replies import refusals
from bot.service.context import Refusal, ServiceContext
from bot.service.plan.revisions import Merge, Revision, read_revision
from bot.store.database import Session
from bot.store.models import Change, Pipeline
from bot.store.pipeline_view import pipeline_view
from bot.store.pipelines import runs_of_commit
from pipelines.git import Git, MergeConflict

_BASE_KEPT_FOR = timedelta(hours=24)


def read_merge(
    service: ServiceContext, change: Change, fetched: FetchedRepository, head: str, *, keep_base: bool = False
) -> Revision:
    """Read `head` merged into the base's tip, or raise `Refusal` if they conflict.

    With `keep_base`, an unfinished run of this head lends its base, so that its passes still count.
    """
    git, tip = Git(fetched.path), fetched.branch_tip
    commit, merge = head, None
    if tip is not None:
        commit, merge = _merge(git, change, tip, head), Merge(tip, head)
        earlier = _unfinished_run(service, change, head) if keep_base else None
        base = earlier and earlier.notes.merged_into
        # After a force-push to the base, an earlier tip may no longer be part of it.
        if earlier and base and base != tip and git.is_ancestor(base, tip):
            commit, merge = _merge(git, change, base, head), Merge(base, head, kept_from=earlier.id)
    is_base, today = change.kind == "branch", service.now().date()
    if merge and commit not in (merge.base, head) and not service.terminal:
        service.host.keep_merge(change.repository, commit)
    return read_revision(fetched, commit, is_base=is_base, trusted=service.terminal, today=today, merge=merge)


def vetted(service: ServiceContext, revision: Revision) -> Revision:
    """Return a revision that is allowed to run. Unless jobs are confined, its interpreters may run too."""
    return revision if service.settings.sandbox else replace(revision, unvetted=frozenset())


def _merge(git: Git, change: Change, base: str, head: str) -> str:
    try:
        return git.merge(base, head)
    except MergeConflict as conflict:
        reply = refusals.conflict(conflict.paths, head=head, branch=change.base_branch or "", base=base)
        raise Refusal(reply) from None


def _unfinished_run(service: ServiceContext, change: Change, head: str) -> Pipeline | None:
    """Return the red or incomplete run of this head whose base the next run keeps, if there is one."""
    if service.settings.policy(change.base_branch or "").require_current:
        return None
    with service.database.read() as session:
        runs = runs_of_commit(session, change, head)
        base = runs[0].notes.merged_into if runs else None
        since_green = list(takewhile(lambda run: run.notes.merged_into == base and not _is_green(run), runs))
        # A partial run that passed neither needs finishing nor finishes another.
        unfinished = [run for run in since_green if run.decides or run.state != "success"]
        if not unfinished or service.now() - unfinished[-1].created_at >= _BASE_KEPT_FOR:
            return None
        return None if _tip_may_help(session, unfinished[0]) else unfinished[0]


def _is_green(run: Pipeline) -> bool:
    return run.decides and run.state == "success" and run.hold is None


def _tip_may_help(session: Session, run: Pipeline) -> bool:
    """Return whether the run has a failure that the change is not known to cause, which the base may fix."""
    problems = () if run.state == "success" else pipeline_view(session, run).problems()
    # New `mounts` on the base may bring back the tests that skip in the sandbox.
    return bool(run.notes.skipped_in_sandbox) or any(test.blame != "this_change" for _, test in problems)
