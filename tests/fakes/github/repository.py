"""Repositories and pull requests, and what people do to them. Each action sends GitHub's webhooks."""

from dataclasses import dataclass
from datetime import datetime

from tests.fakes.github import payloads
from tests.fakes.github.git import BareRepository
from tests.fakes.github.merge_queue import MergeQueue
from tests.fakes.github.webhooks import action


@dataclass(kw_only=True)
class Comment:
    id: int
    # None for a deleted account.
    author: str | None
    body: str
    created_at: datetime
    updated_at: datetime
    # An issue's or a pull request's comment has a number; a commit's has a commit.
    number: int | None = None
    commit: str | None = None


@dataclass(frozen=True, kw_only=True)
class Status:
    id: int
    commit: str
    context: str
    state: str
    description: str | None
    url: str | None
    author: str
    created_at: datetime


class Repository:
    def __init__(self, github, full_name, *, private):
        self.github = github
        self.id = github.next_id()
        self.full_name = full_name
        self.owner, self.name = full_name.split("/")
        self.former_names = set()
        self.private = private
        self.created_at = github.now()
        self.path = github.root / f"{full_name}.git"
        self.git = BareRepository(self.path, github.now)
        # A public one is cloned from its folder, which is quicker.
        self.clone_url = f"{github.url}/{full_name}.git" if private else self.path.as_uri()
        # Login to role: admin, maintain, write, triage or read.
        self.permissions = {"maintainer": "write"}
        self.archived = False
        self.app_installed = True
        self.app_suspended = False
        # The App's `permissions` or `events` as its owner last accepted them, where they have changed since.
        self.app_accepted = {}
        self.hooks = []
        # By branch, each required status with the id of the only App that may set it, or None.
        self.protections = {}
        self.rulesets = {}
        self.merge_queues = {}
        self.default_branch = "main"
        self.pull_requests = {}
        self.comments = {}
        self.all_statuses = []
        self.all_check_runs = []
        self.last_number = 0

    @property
    def app_rights(self):
        asked = {"permissions": self.github.app_permissions, "events": self.github.app_hook.events}
        return asked | self.app_accepted

    def tip(self, branch="main"):
        return self.git.refs.get(f"refs/heads/{branch}")

    def statuses(self, sha, context="stagebot"):
        """List the statuses that were set, oldest first."""
        return [s for s in self.all_statuses if s.commit == sha and s.context.lower() == context.lower()]

    def check_runs(self, sha):
        """List a commit's check runs, oldest first."""
        return [run for run in self.all_check_runs if run.commit == sha]

    def commit_comments(self, sha):
        """List the bodies of a commit's comments, oldest first."""
        return [comment.body for comment in self.comments_on(commit=sha)]

    def comments_on(self, *, number=None, commit=None):
        return [c for c in list(self.comments.values()) if (c.number, c.commit) == (number, commit)]

    def can_write(self, login):
        return self.permissions.get(login) in ("admin", "maintain", "write")

    def rename(self, full_name):
        """Rename or transfer it. The old name redirects."""
        with self.github.lock:
            self.former_names.add(self.full_name.lower())
            self.github.repositories[full_name.lower()] = self.github.repositories.pop(self.full_name.lower())
            self.full_name = full_name
            self.owner, self.name = full_name.split("/")

    def add_merge_queue(
        self, base="main", *, method="merge", app=False, timeout_minutes=360, strategy="ALLGREEN"
    ):
        """Require a queue on a branch. With `app`, the App gets `merge_group` events."""
        if app:
            self.github.app_permissions["merge_queues"] = "read"
            self.github.app_hook.events.append("merge_group")
        queue = MergeQueue(self, base, method=method, timeout_minutes=timeout_minutes, strategy=strategy)
        self.merge_queues[base] = queue
        return queue

    def set_status(self, sha, state, *, author="maintainer", context="stagebot"):
        """Set a status by hand, as anyone with write permission can."""
        usual = {"description": "By hand", "url": None, "created_at": self.github.now()}
        self.all_statuses.append(
            Status(id=self.github.next_id(), commit=sha, context=context, state=state, author=author, **usual)
        )

    @action
    def push(self, branch, files):
        """Commit to a branch, which starts from main if it is new, and return the commit."""
        return self.move_branch(branch, self.git.commit(files, self.tip(branch) or self.tip()))

    @action
    def force_push(self, branch, sha):
        return self.move_branch(branch, sha, forced=True)

    @action
    def delete_branch(self, branch):
        self.move_ref(f"refs/heads/{branch}", None)

    @action
    def tag(self, name, sha):
        self.move_ref(f"refs/tags/{name}", sha)

    @action
    def open_pull_request(self, files=None, *, head=None, author="maintainer", base="main"):
        """Open a pull request with `files` or the commit `head`. An outsider's has no branch here."""
        self.last_number += 1
        head = head or self.git.commit(files or {}, self.tip(base))
        pull = PullRequest(self, self.last_number, head=head, author=author, base=base)
        self.git.set_ref(f"refs/pull/{pull.number}/head", head)
        if not pull.from_fork:
            self.move_branch(pull.branch, head)
        self.pull_requests[pull.number] = pull
        pull.announce("opened")
        return pull

    @action
    def comment_on_new_issue(self, body, *, author="maintainer"):
        """Comment on an issue that is no pull request."""
        self.last_number += 1
        return self.add_comment(body, author=author, number=self.last_number)

    # The methods below only queue their webhooks. The actions and the REST API are built from them.

    def move_branch(self, branch, sha, *, forced=False):
        self.move_ref(f"refs/heads/{branch}", sha, forced=forced)
        for pull in self.pull_requests.values():
            if pull.branch == branch and pull.open and not pull.from_fork:
                pull.synchronize(sha)
        if branch in self.merge_queues:
            self.merge_queues[branch].follow_base()
        return sha

    def add_comment(self, body, *, author, number=None, commit=None):
        now = self.github.now()
        comment = Comment(
            id=self.github.next_id(),
            author=author,
            body=body,
            created_at=now,
            updated_at=now,
            number=number,
            commit=commit,
        )
        self.comments[comment.id] = comment
        self._announce_comment("created", comment)
        return comment

    def change_comment(self, comment, body, *, editor):
        changes = {"body": {"from": comment.body}}
        comment.body, comment.updated_at = body, self.github.now()
        self._announce_comment(
            "edited", comment, changes=changes, sender=payloads.user(self.github, editor or "ghost")
        )

    def _announce_comment(self, action, comment, **details):
        if comment.number in self.pull_requests:
            self.pull_requests[comment.number].updated_at = comment.updated_at
        if comment.number is not None:
            self.github.queue_webhook(
                "issue_comment", payloads.comment_event(self, comment, action) | details
            )

    def move_ref(self, ref, sha, *, forced=False):
        before = self.git.refs.get(ref)
        self.git.set_ref(ref, sha)
        self.github.queue_webhook("push", payloads.push_event(self, ref, before, sha, forced))


class PullRequest:
    def __init__(self, repository, number, *, head, author, base):
        self.github = repository.github
        self.repository = repository
        self.id = self.github.next_id()
        self.number = number
        self.head = head
        self.author = author
        self.base = base
        self.branch = f"change-{number}"
        self.from_fork = not repository.can_write(author)
        self.title = f"Change {number}"
        self.created_at = self.updated_at = self.github.now()
        self.closed_at = None
        self.merge_commit = None
        # The branch that its stack lands on.
        self.stack_base = None
        # Why it last left the merge queue, such as CI_FAILURE.
        self.dequeued_for = None
        self.reviews, self.line_comments = [], []

    @property
    def open(self):
        return self.closed_at is None

    @property
    def comments(self):
        return self.repository.comments_on(number=self.number)

    @property
    def replies(self):
        """The current bodies of the bot's comments, oldest first."""
        return [c.body for c in self.comments if c.author in (self.github.bot_login, self.github.app_login)]

    @property
    def status(self):
        """The head's latest `stagebot` status, or None."""
        return next(reversed(self.repository.statuses(self.head)), None)

    @property
    def checks(self):
        """The head's check runs, oldest first."""
        return self.repository.check_runs(self.head)

    @property
    def group(self):
        """Its group in the merge queue, or None."""
        groups = (group for queue in self.repository.merge_queues.values() for group in queue.groups)
        return next((group for group in groups if group.pull is self), None)

    @action
    def enqueue(self):
        """Add it to the base's merge queue, and return its group, or None after a conflict."""
        assert self.status and self.status.state == "success", "GitHub queues only green pull requests"
        assert self.open and not self.group
        self.repository.merge_queues[self.base].add(self)
        return self.group

    @action
    def dequeue(self, reason="MANUAL"):
        self._leave_queue(reason)

    @action
    def stack_on(self, branch):
        """Put it in a stack that lands on `branch`."""
        self.stack_base = branch
        self.announce("stacked")

    @action
    def push(self, files):
        return self._move_head(self.repository.git.commit(files, self.head), forced=False)

    @action
    def force_push(self, sha):
        return self._move_head(sha, forced=True)

    @action
    def rebase(self):
        """Put the changes on the base's tip, as one commit."""
        return self._move_head(
            self.repository.git.replay(self.head, onto=self.repository.tip(self.base)), forced=True
        )

    @action
    def retarget(self, branch):
        changes = {"base": {"ref": {"from": self.base}, "sha": {"from": self.repository.tip(self.base)}}}
        self._leave_queue("MANUAL")
        self.base = branch
        self.announce("edited", changes=changes)

    @action
    def retitle(self, title):
        changes = {"title": {"from": self.title}}
        self.title = title
        self.announce("edited", changes=changes)

    @action
    def close(self):
        self._leave_queue("MANUAL")
        self.closed_at = self.github.now()
        self.announce("closed")

    @action
    def reopen(self):
        self.closed_at = None
        self.announce("reopened")

    @action
    def merge(self, *, squash=False):
        """Merge into the base, and return the base's new commit."""
        self.merge_commit = self.repository.git.replay(
            self.head, onto=self.repository.tip(self.base), merge=not squash
        )
        self.closed_at = self.github.now()
        self.announce("closed")
        return self.repository.move_branch(self.base, self.merge_commit)

    @action
    def comment(self, body, *, author="maintainer"):
        """Comment and return the `Comment`. A login that ends in `[bot]` is an App's."""
        return self.repository.add_comment(body, author=author, number=self.number)

    @action
    def edit_comment(self, comment, body, *, editor=None):
        self.repository.change_comment(comment, body, editor=editor or comment.author)

    @action
    def review(self, body, *, author="maintainer", commit=None):
        """Submit a review of the head, or of an earlier commit, and return it."""
        self.reviews.append(review := self._remark(body, author, commit))
        self.github.queue_webhook("pull_request_review", payloads.review_event(self, review, "submitted"))
        return review

    @action
    def edit_review(self, review, body, *, editor):
        details = {"changes": {"body": {"from": review.body}}, "sender": payloads.user(self.github, editor)}
        review.body = body
        self.github.queue_webhook(
            "pull_request_review", payloads.review_event(self, review, "edited") | details
        )

    @action
    def comment_on_line(self, body, *, author="maintainer"):
        self.line_comments.append(comment := self._remark(body, author, None))
        self.github.queue_webhook("pull_request_review_comment", payloads.line_comment_event(self, comment))
        return comment

    def _remark(self, body, author, commit):
        now = self.updated_at = self.github.now()
        return Comment(
            id=self.github.next_id(),
            author=author,
            body=body,
            created_at=now,
            updated_at=now,
            commit=commit or self.head,
        )

    def delete_comment(self, comment):
        with self.github.lock:
            del self.repository.comments[comment.id]

    def announce(self, action, **details):
        self.updated_at = self.github.now()
        self.github.queue_webhook("pull_request", payloads.pull_request_event(self, action) | details)

    def _leave_queue(self, reason):
        if self.group:
            self.repository.merge_queues[self.base].remove(self, reason)

    def synchronize(self, sha):
        self._leave_queue("MANUAL")
        before, self.head = self.head, sha
        self.repository.git.set_ref(f"refs/pull/{self.number}/head", sha)
        self.announce("synchronize", before=before, after=sha)

    def _move_head(self, sha, *, forced):
        if not self.open:
            raise RuntimeError("a closed pull request does not follow its branch")
        if self.from_fork:
            self.synchronize(sha)
        else:
            self.repository.move_branch(self.branch, sha, forced=forced)
        return sha
