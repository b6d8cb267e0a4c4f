"""What the bot needs from a place where changes live, and the events that come from there."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path
from typing import Literal, Protocol, runtime_checkable

from bot.forges.markers import Marker

StatusState = Literal["pending", "success", "failure"]
# Anyone with write permission can edit another's text, and a listed review does not show whether it was.
Objection = Literal["edited", "maybe_edited", "too_old"]


class ForgeError(Exception):
    """A call failed, before or after it took effect. The message holds no secret."""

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
        # The HTTP status of the refusal, if there was one.
        self.status = status
        # The same call can never work, as when a name is invalid.
        self.permanent = permanent
        # The seconds that a rate limit asks us to wait.
        self.retry_after = retry_after
        # We or a gateway stopped waiting, so the forge may still be working on the request.
        self.timed_out = timed_out

    @property
    def refused(self) -> bool:
        """Say whether the forge rejected the call, which therefore had no effect.

        That may pass: a suspended App, an IP allow list and a lagging replica give 403, 404 and 422.
        """
        return self.status is not None and 300 <= self.status < 500 and self.retry_after is None


@dataclass(frozen=True, kw_only=True)
class PullRequest:
    """A pull request as its forge sees it now. `number` is text, since a checkout's is a branch's name."""

    repository: str
    number: str
    head: str
    base_branch: str
    # None for a deleted account.
    author: str | None
    open: bool = True
    merged: bool = False
    # By the forge's clock; never earlier than the push of `head`.
    updated_at: datetime


@dataclass(frozen=True, kw_only=True)
class Commented:
    """A comment on a pull request or on a line of it, or a review's body."""

    kind: Literal["commented"] = "commented"
    repository: str
    number: str
    # A number. A review's begins with `review-`, and a line comment's with `line-`.
    comment_id: str
    author: str
    body: str
    created_at: datetime
    url: str | None = None
    from_app: bool = False
    # The commit that a review was written about.
    reviewed: str | None = None
    # Why a command in it is answered but not obeyed.
    objection: Objection | None = None
    # From a terminal: the command's words as the shell split them, which are read in place of `body`.
    arguments: tuple[str, ...] | None = None


@dataclass(frozen=True, kw_only=True)
class PullRequestChanged:
    """A pull request was opened, pushed to, retargeted, closed or reopened, and had this head then."""

    kind: Literal["pull_request_changed"] = "pull_request_changed"
    repository: str
    number: str
    head: str
    updated_at: datetime


@dataclass(frozen=True, kw_only=True)
class BranchPushed:
    kind: Literal["branch_pushed"] = "branch_pushed"
    repository: str
    branch: str


Event = Commented | PullRequestChanged | BranchPushed


@dataclass(frozen=True, kw_only=True)
class Fetched:
    """A git repository on this machine that holds what was asked for."""

    path: Path
    # Holds no credentials.
    clone_url: str
    # The branch's tip; None where there is no such branch.
    branch_tip: str | None


@dataclass(frozen=True, kw_only=True)
class Thread:
    """Where a comment goes: a pull request, or else a commit."""

    repository: str
    number: str | None = None
    commit: str | None = None


@dataclass(frozen=True, kw_only=True)
class Status:
    context: str
    state: StatusState
    description: str
    url: str | None = None


@dataclass(frozen=True, kw_only=True)
class ShownStatus:
    """The status that a commit has on the forge now."""

    state: str
    description: str
    # The bot's own account set it.
    ours: bool
    created_at: datetime | None


@dataclass(frozen=True, kw_only=True)
class Reply:
    """One of the bot's own comments, as it stands on the forge."""

    comment_id: str
    body: str
    marker: Marker


class Forge(Protocol):
    """Every method may be called from any thread, never retries or waits, and fails with `ForgeError`."""

    def login(self) -> str:
        """Name the account that the bot's comments appear under."""

    def pull_request(self, repository: str, number: str) -> PullRequest: ...

    def can_write(self, repository: str, login: str) -> bool: ...

    def fetch(self, repository: str, *, branch: str, number: str | None = None) -> Fetched:
        """Bring a branch, and a pull request's head, to this machine. Commits fetched earlier stay."""

    def comments_since(self, repository: str, since: datetime) -> Sequence[Commented]:
        """List, oldest first, others' pull request comments that were made or edited since then."""

    def pull_requests_since(self, repository: str, since: datetime) -> Sequence[PullRequest]:
        """List the pull requests, open or not, on which anything has happened since then."""

    def branch_tips(self, repository: str, prefix: str) -> Mapping[str, str]:
        """Give the commit of each branch whose name begins like this."""

    def forget_commits(self, repository: str, *, keep: Collection[str]) -> None:
        """Let go of the fetched commits that are neither recent nor in the history of one to keep."""

    def post_comment(self, thread: Thread, body: str) -> str:
        """Post a comment and give its id."""

    def edit_comment(self, thread: Thread, comment_id: str, body: str) -> None: ...

    def find_comment(self, thread: Thread, marker: str) -> str | None:
        """Give the id of the bot's own comment that ends with `marker`."""

    def set_status(self, repository: str, commit: str, status: Status) -> None: ...


@runtime_checkable
class HostedForge(Forge, Protocol):
    """A forge with a state of its own, which can come to differ from the database. A checkout has none."""

    def current_name(self, repository: str) -> str:
        """Give the name that a repository has now, which differs after a rename or a transfer."""

    def reviews_since(self, repository: str, number: str, since: datetime) -> Sequence[Commented]:
        """List a pull request's reviews and line comments that were submitted or edited since then."""

    def replies(self, thread: Thread, *, since: datetime | None = None) -> Sequence[Reply]:
        """List the bot's own comments, oldest first. `since` may leave out those not touched since then."""

    def delete_comment(self, thread: Thread, comment_id: str) -> None: ...

    def status(self, repository: str, commit: str, context: str) -> ShownStatus | None: ...

    def same_status(self, shown: ShownStatus, status: Status) -> bool:
        """Say whether `shown` is what sending `status` leads to."""

    def same_body(self, reply: Reply, body: str) -> bool:
        """Say whether `reply` is what sending `body` leads to."""

    def distrust_mirror(self, repository: str) -> None:
        """Have the next fetch check every object of the local copy, and rebuild it if it is damaged."""
