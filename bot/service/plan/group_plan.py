"""Plans a merge group: which pull requests it holds, and what is left to prove once they are together."""

from collections.abc import Collection
from dataclasses import dataclass, replace

from bot.forges.base import FetchedRepository, MergeGroup
from bot.pipeline_notes import GroupNotes, Notes, QueuedPullRequest
from bot.service.context import Refusal, ServiceContext
from bot.service.plan import make_plan
from bot.service.plan.compare_with_base import compared_with_base
from bot.service.plan.group_overrides import CarriedOverrides, carried_overrides, without_overridden
from bot.service.plan.revisions import Revision, read_revision
from bot.store.changes import find_change
from bot.store.merge_groups import has_landed, pipelines_of_groups
from bot.store.models import Change, Pipeline
from bot.store.pipelines import required_stages
from pipelines.git import Git
from pipelines.planning.model import Plan
from pipelines.planning.stage_selection import SelectedStage, Selection

# A queue that rebases puts all the commits of up to 100 pull requests on top of the base.
_MAX_COMMITS = 5_000


@dataclass(frozen=True, kw_only=True)
class Group:
    """A merge group, as git and the groups ahead of it describe it."""

    commit: str
    # The pipeline of the group directly ahead, unless it is at the front.
    parent: Pipeline | None
    overrides: CarriedOverrides
    notes: Notes


@dataclass(frozen=True)
class GroupPlan:
    revision: Revision
    plan: Plan
    notes: Notes


def commits_ahead(fetched: FetchedRepository, group: MergeGroup) -> list[str]:
    """Return the group's first-parent ancestors that the base branch lacks, nearest first."""
    git = Git(fetched.path)
    off_base = set(git.commits(reachable_from=group.commit, but_not_from=fetched.branch_tip))
    return [
        commit for commit in git.first_parent_trees(group.commit, limit=_MAX_COMMITS) if commit in off_base
    ][1:]


def read_group(
    service: ServiceContext, repository: str, fetched: FetchedRepository, group: MergeGroup, ahead: list[str]
) -> Group | None:
    """Describe a group, or return None if it holds a group that is unknown, and so unknown code."""
    git, branch = Git(fetched.path), group.base_branch
    own = QueuedPullRequest(group.number, service.forge.pull_request(repository, group.number).head)
    with service.database.read() as session:
        known = pipelines_of_groups(session, repository, branch, ahead)
        parent = next((known[commit] for commit in ahead if commit in known), None)
        if group.parent in ahead and group.parent not in known:
            return None
        held = parent.notes.group.pull_requests if parent and parent.notes.group else ()
        waiting = [queued for queued in held if not has_landed(session, repository, queued)]
        overrides = carried_overrides(session, repository, branch, own, parent=parent)
    tree = git.run("rev-parse", f"{group.commit}^{{tree}}")
    notes = Notes(
        merged_into=git.merge_base(fetched.branch_tip or group.commit, group.commit),
        group=GroupNotes(
            pull_requests=(*waiting, own),
            tree=tree,
            parent=parent.commit if parent else None,
            accepted=overrides.accepted,
        ),
    )
    return Group(commit=group.commit, parent=parent, overrides=overrides, notes=notes)


def choose_stages(
    service: ServiceContext, change: Change, fetched: FetchedRepository, group: Group
) -> tuple[Revision, list[SelectedStage]]:
    """Read the group as one change to the base, and select a plain run's stages and its head's own."""
    assert group.notes.group is not None
    revision = read_revision(fetched, group.commit, is_base=False, trusted=False, today=service.now().date())
    own = group.notes.group.pull_requests[-1]
    required: Collection[str] = ()
    with service.database.read() as session:
        if pull_request := find_change(session, change.repository, "pull_request", own.number):
            required = required_stages(session, pull_request, own.head)
    try:
        return revision, make_plan.choose(revision, Selection(), required=required)
    except Refusal:
        if not group.overrides.own:
            raise
        # A plain run is refused if it selects no test, but that did not prevent the override.
        return revision, make_plan.choose(revision, Selection(skip_test=True), required=required)


def plan_group(
    service: ServiceContext, change: Change, group: Group, revision: Revision, choices: list[SelectedStage]
) -> GroupPlan:
    assert group.notes.group is not None
    if group.parent is not None:
        # Failures and lost tests are compared with the group ahead, to tell whose they are.
        revision = revision.compared_with(group.parent.commit)
    plan = make_plan.make_plan(
        service, change, revision, make_plan.stage_requests(service, revision, choices)
    )
    plan, overridden = without_overridden(
        compared_with_base(service, change, revision, plan), group.overrides
    )
    excused = replace(
        group.notes.group, overridden=tuple(overridden), overridden_fingerprints=tuple(overridden.values())
    )
    notes = replace(revision.notes(service.now().date()), merged_into=group.notes.merged_into, group=excused)
    return GroupPlan(revision, plan, replace(notes, behind=0))
