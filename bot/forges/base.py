"""The interface that every forge implements, and its events. Events are stored, so keep their field names."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path
from typing import Literal, Protocol

from bot.forges.markers import CommentMarker

StatusState = Literal["pending", "success", "failure"]
# GitHub's `neutral` and `skipped` are left out, because they satisfy a required check.
CheckConclusion = Literal["success", "failure", "cancelled", "action_required"]
# Why a command is not run. Anyone with write permission can edit another person's comment, so edited text is
# not trusted. `maybe_edited` is for a review found by polling, where GitHub does not show edits.
RefusalReason = Literal["edited", "maybe_edited", "too_old"]
# Why a merge group is gone. `invalidated` means that an entry ahead left, so a new group follows. Only an
# App's webhook gives a reason.
GroupEnd = Literal["merged", "invalidated", "dequeued", "unknown"]


class ForgeError(Exception):
    """A call to the forge failed, though it may have taken effect. The message holds no secret."""

    def __init__(
        self,
        message: str,
        *,
        status: int | None = None,
        permanent: bool = False,
        retry_after: float | None = None,
        timed_out: bool = False,
    ) -> None:
        super().__init__(message)
        # The HTTP status, if there was a response.
        self.status = status
        # Retrying cannot help, for example because a name is invalid.
        self.permanent = permanent
        # The seconds that a rate limit asks us to wait.
        self.retry_after = retry_after
        # We or a gateway stopped waiting, so the forge may still be working on the request.
        self.timed_out = timed_out

    @property
    def refused(self) -> bool:
        """Whether the forge rejected the call, which therefore had no effect.

        It may be temporary: a suspended App, an IP allow list or a lagging replica causes 403, 404 or 422.
        """
        return self.status is not None and 300 <= self.status < 500 and self.retry_after is None


@dataclass(frozen=True, kw_only=True)
class PullRequest:
    """A pull request's current state. `number` is a string, since for a checkout it is the branch name."""

    repository: str
    number: str
    head: str
    # The branch that it lands on. In a stack, that is the stack's base and not the layer below.
    base_branch: str
    # None for a deleted account.
    author: str | None
    open: bool = True
    merged: bool = False
    # By the forge's clock; never earlier than the push of `head`.
    updated_at: datetime

    def as_event(self) -> "PullRequestEvent":
        return PullRequestEvent(
            repository=self.repository, number=self.number, head=self.head, updated_at=self.updated_at
        )


@dataclass(frozen=True, kw_only=True)
class CommentEvent:
    """A comment on a pull request or on a line of it, a review's body, or a click that stands for one."""

    kind: Literal["commented"] = "commented"
    repository: str
    number: str
    # GitHub's id, prefixed with `review-` for a review and with `line-` for a line comment.
    comment_id: str
    author: str
    body: str
    created_at: datetime
    url: str | None = None
    from_app: bool = False
    # The commit that a review was written about, or whose check run was clicked.
    reviewed: str | None = None
    clicked: bool = False
    # If set, a command in it gets a refusal and is not run.
    objection: RefusalReason | None = None
    # A terminal's command line, which is parsed instead of `body`.
    arguments: tuple[str, ...] | None = None


@dataclass(frozen=True, kw_only=True)
class PullRequestEvent:
    """A pull request was opened, pushed to, retargeted, stacked, closed or reopened. `head` is as of then."""

    kind: Literal["pull_request_changed"] = "pull_request_changed"
    repository: str
    number: str
    head: str
    updated_at: datetime


@dataclass(frozen=True, kw_only=True)
class PushEvent:
    kind: Literal["branch_pushed"] = "branch_pushed"
    repository: str
    branch: str
    # The repository's default branch at that time, if the forge said.
    default_branch: str | None = None


@dataclass(frozen=True, kw_only=True)
class MergeGroupEvent:
    """A pull request's merge group was built or destroyed. `merge_groups` gives the current state."""

    kind: Literal["merge_group_changed"] = "merge_group_changed"
    repository: str
    number: str
    base_branch: str
    destroyed: GroupEnd | None = None
    # The group that a webhook spoke of, which may have been replaced since.
    commit: str | None = None


Event = CommentEvent | PullRequestEvent | PushEvent | MergeGroupEvent


@dataclass(frozen=True, kw_only=True)
class RerunRequest:
    """A click on a check run's button, or on Re-run. It is stored as the comment that it stands for."""

    repository: str
    commit: str
    # None for Re-run on all of the commit's checks.
    pipeline: int | None
    sender: str
    from_app: bool
    url: str | None


WebhookEvent = Event | RerunRequest


@dataclass(frozen=True, kw_only=True)
class MergeGroup:
    """A merge queue's commit of the base, the entries ahead and the pull request `number`."""

    number: str
    base_branch: str
    # The temporary branch that holds the commit, by which it is fetched.
    branch: str
    commit: str
    # What the branch's name says that it was built on: the group ahead, or else the base's tip.
    parent: str


@dataclass(frozen=True, kw_only=True)
class FetchedRepository:
    """A local git repository that holds the fetched commits."""

    path: Path
    # Holds no credentials.
    clone_url: str
    # None if the branch does not exist.
    branch_tip: str | None
    # None for a checkout.
    default_branch: str | None = None


@dataclass(frozen=True, kw_only=True)
class CommentTarget:
    """Where a comment goes: a pull request, or else a commit."""

    repository: str
    number: str | None = None
    commit: str | None = None


@dataclass(frozen=True, kw_only=True)
class CommitStatus:
    context: str
    state: StatusState
    description: str
    url: str | None = None


@dataclass(frozen=True, kw_only=True)
class CurrentStatus:
    """A commit's status as read back from the forge."""

    state: str
    description: str
    set_by_bot: bool
    created_at: datetime | None


@dataclass(frozen=True, kw_only=True)
class Annotation:
    """Plain text that is shown at a line of a file."""

    path: str
    line: int
    title: str
    message: str


@dataclass(frozen=True, kw_only=True)
class CheckRun:
    name: str
    # The bot's own id for it, by which it is found if the response to creating it was lost.
    external_id: str
    title: str
    # Markdown.
    summary: str
    # None while it is in progress.
    conclusion: CheckConclusion | None = None
    url: str | None = None
    annotations: tuple[Annotation, ...] = ()
    # The commit whose lines the annotations give, if it is not the check's own.
    merge_commit: str | None = None
    offers_rerun: bool = False


@dataclass(frozen=True, kw_only=True)
class CurrentCheckRun:
    """A check run as the forge has it."""

    id: str
    conclusion: str | None
    # How many it has. They cannot be replaced or deleted, only added to.
    annotations: int


@dataclass(frozen=True, kw_only=True)
class BotComment:
    """One of the bot's own comments, as read back from the forge."""

    comment_id: str
    body: str
    marker: CommentMarker


class Forge(Protocol):
    """Every method is thread-safe, never retries or sleeps, and raises `ForgeError` on failure."""

    def pull_request(self, repository: str, number: str) -> PullRequest: ...

    def can_write(self, repository: str, login: str) -> bool: ...

    def fetch(self, repository: str, *, branch: str, number: str | None = None) -> FetchedRepository:
        """Fetch a branch and, with `number`, a pull request's head. Commits fetched earlier are kept."""


class HostedForge(Forge, Protocol):
    """A forge that can be polled, and that stores comments and statuses. A checkout is not one."""

    def login(self) -> str:
        """Return the account that the bot's comments appear under."""

    def comments_since(self, repository: str, since: datetime) -> Sequence[CommentEvent]:
        """List pull request comments made or edited since then, oldest first, without the bot's own."""

    def pull_requests_since(self, repository: str, since: datetime) -> Sequence[PullRequest]:
        """List the pull requests, open or not, on which anything has happened since then."""

    def branch_tips(self, repository: str, prefix: str) -> Mapping[str, str]:
        """Return the tip of each branch whose name starts with `prefix`."""

    def merge_groups(self, repository: str) -> Sequence[MergeGroup]:
        """List the groups in all of the repository's merge queues, each queue from its front."""

    def default_branch(self, repository: str) -> str: ...

    def keep_merge(self, repository: str, commit: str) -> None:
        """Keep a merge commit that the bot made in the fetched repository, until `forget_commits`."""

    def forget_commits(self, repository: str, *, keep: Collection[str]) -> None:
        """Prune the fetched commits that are neither recent nor reachable from `keep`."""

    def post_comment(self, target: CommentTarget, body: str) -> str:
        """Post a comment and return its id."""

    def edit_comment(self, target: CommentTarget, comment_id: str, body: str) -> None: ...

    def find_comment(self, target: CommentTarget, marker: str) -> str | None:
        """Return the id of the bot's own comment that ends with `marker`."""

    def set_status(self, repository: str, commit: str, status: CommitStatus) -> None: ...

    def may_write_checks(self, repository: str) -> bool:
        """Return whether the bot is an App with the permission to write check runs."""

    def find_check_run(self, repository: str, commit: str, check: CheckRun) -> CurrentCheckRun | None:
        """Return the newest copy of a check run, which is the one that people see."""

    def write_check_run(
        self, repository: str, commit: str, check: CheckRun, current: CurrentCheckRun | None
    ) -> CurrentCheckRun:
        """Create it or update `current`, with as many of the missing annotations as one request takes."""

    def current_name(self, repository: str) -> str:
        """Return the repository's current name, which changes with a rename or a transfer."""

    def reviews_since(self, repository: str, number: str, since: datetime) -> Sequence[CommentEvent]:
        """List a pull request's reviews and line comments that were submitted or edited since then."""

    def replies(self, target: CommentTarget, *, since: datetime | None = None) -> Sequence[BotComment]:
        """List the bot's own comments, oldest first. `since` may leave out those not touched since then."""

    def delete_comment(self, target: CommentTarget, comment_id: str) -> None: ...

    def status(self, repository: str, commit: str, context: str) -> CurrentStatus | None: ...

    def same_status(self, shown: CurrentStatus, status: CommitStatus) -> bool:
        """Return whether `shown` equals `status`, allowing for the forge's limits on text."""

    def same_body(self, reply: BotComment, body: str) -> bool:
        """Return whether `reply` has this body, allowing for the forge's limits on text."""

    def verify_mirror_on_next_fetch(self, repository: str) -> None:
        """Make the next fetch check every object of the local copy, and rebuild it if it is damaged."""
