"""A branch's merge queue. Its entries land or leave only when a test calls `advance`."""

from dataclasses import dataclass, field

from tests.fakes.github import payloads
from tests.fakes.github.git import Conflict
from tests.fakes.github.webhooks import action


@dataclass(frozen=True, kw_only=True)
class Group:
    """The base, the entries ahead and one pull request, as a commit on a temporary branch."""

    pull: object = field(repr=False)
    branch: str
    commit: str
    parent: str

    @property
    def status(self):
        """The commit's latest `stagebot` status, or None."""
        return next(reversed(self.pull.repository.statuses(self.commit)), None)


class MergeQueue:
    def __init__(self, repository, base, *, method, timeout_minutes, strategy):
        self.github = repository.github
        self.repository = repository
        self.base = base
        self.method = method
        self.timeout_minutes = timeout_minutes
        # With HEADGREEN, a green group also lands the entries ahead of it.
        self.strategy = strategy
        # The API does not show a queue that the older branch protection requires.
        self.in_ruleset = True
        # From the front of the queue.
        self.groups = []

    @action
    def advance(self):
        """Land the green entries at the front, and remove the first red one. Return the pulls that landed."""
        landed = []
        while self.groups:
            states = [group.status and group.status.state for group in self.groups]
            if states[0] == "success" or (self.strategy == "HEADGREEN" and "success" in states):
                landed.append(self._land_first())
                continue
            if states[0] in ("failure", "error"):
                self.remove(self.groups[0].pull, "CI_FAILURE")
            break
        return landed

    # The methods below only queue their webhooks.

    def add(self, pull):
        pull.dequeued_for = None
        pull.announce("enqueued")
        self._build(pull)

    def remove(self, pull, reason):
        """Take a pull request out, and rebuild the groups behind it."""
        place = self.groups.index(pull.group)
        behind = [group.pull for group in self.groups[place + 1 :]]
        self._destroy(pull.group, "dequeued")
        self._announce_leaving(pull, reason)
        self._rebuild(behind)

    def follow_base(self):
        """Rebuild every group if someone has pushed past the queue."""
        if self.groups and self.groups[0].parent != self.repository.tip(self.base):
            self._rebuild([group.pull for group in self.groups])

    def _rebuild(self, pulls):
        for pull in pulls:
            self._destroy(pull.group, "invalidated")
        for pull in pulls:
            self._build(pull)

    def _build(self, pull):
        repo = self.repository
        parent = self.groups[-1].commit if self.groups else repo.tip(self.base)
        try:
            commit = repo.git.replay(pull.head, onto=parent, merge=self.method == "merge")
        except Conflict:
            self._announce_leaving(pull, "MERGE_CONFLICT")
            return
        branch = f"gh-readonly-queue/{self.base}/pr-{pull.number}-{parent}"
        self.groups.append(group := Group(pull=pull, branch=branch, commit=commit, parent=parent))
        repo.move_ref(f"refs/heads/{branch}", commit)
        self._announce(group, "checks_requested")

    def _land_first(self):
        group, pull = self.groups[0], self.groups[0].pull
        self._destroy(group, "merged")
        self.repository.move_branch(self.base, group.commit)
        pull.merge_commit, pull.closed_at = group.commit, self.github.now()
        self._announce_leaving(pull, "MERGE")
        pull.announce("closed")
        return pull

    def _destroy(self, group, reason):
        self.groups.remove(group)
        self.repository.move_ref(f"refs/heads/{group.branch}", None)
        self._announce(group, "destroyed", reason=reason)

    def _announce(self, group, action, **details):
        if "merge_group" in self.repository.app_rights["events"]:
            self.github.queue_webhook(
                "merge_group", payloads.merge_group_event(self, group, action) | details
            )

    def _announce_leaving(self, pull, reason):
        pull.dequeued_for = reason
        pull.announce("dequeued", reason=reason)
