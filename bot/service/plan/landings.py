"""Finds out what has just landed on a branch, so that its results are reused there."""

from datetime import timedelta
from itertools import takewhile

from bot.forges.base import FetchedRepository
from bot.service.context import ServiceContext
from bot.store.changes import find_change
from bot.store.landings import groups_not_landed, land_group, land_pull_request
from bot.store.models import Pipeline
from pipelines.git import Git

# GitHub gives a merge group 6 hours to pass. One that has passed may still wait for other checks.
_GROUPS_LAND_WITHIN = timedelta(days=2)
_RECENT_COMMITS = 500
# An earlier merge has had its own event by now.
_RECENT_MERGES = timedelta(hours=1)


def note_landed_groups(
    service: ServiceContext, repository: str, branch: str, fetched: FetchedRepository
) -> None:
    """Find the merge groups that are on the branch. Only an App is told, and maybe after the push."""
    with service.database.read() as session:
        waiting = groups_not_landed(session, repository, branch, since=service.now() - _GROUPS_LAND_WITHIN)
    if not waiting or fetched.branch_tip is None:
        return
    trees = Git(fetched.path).first_parent_trees(fetched.branch_tip, limit=_RECENT_COMMITS)
    if landed := [pipeline.id for pipeline in waiting if _has_landed(pipeline, trees)]:
        with service.database.write() as session:
            for number in landed:
                land_group(session, session.get_one(Pipeline, number))


def note_merged_pull_requests(service: ServiceContext, repository: str) -> None:
    """Ask the forge what was merged just now, since a push's event can overtake its pull request's."""
    recent = service.host.pull_requests_since(repository, service.now() - _RECENT_MERGES)
    with service.database.write() as session:
        for merged in (pull_request for pull_request in recent if pull_request.merged):
            if change := find_change(session, repository, "pull_request", merged.number):
                land_pull_request(session, change, head=merged.head, base_branch=merged.base_branch)


def _has_landed(pipeline: Pipeline, trees: dict[str, str]) -> bool:
    """Return whether the branch has the group's commit, or has got its files since the group was built."""
    group, built_on = pipeline.notes.group, pipeline.notes.merged_into
    if group is None:
        return False
    newer = takewhile(lambda commit: commit != built_on, trees) if built_on in trees else ()
    # A squash can land under another hash.
    return pipeline.commit in trees or any(trees[commit] == group.tree for commit in newer)
