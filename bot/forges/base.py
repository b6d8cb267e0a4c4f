"""What the bot needs from a place where changes live, and the events that come from there."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path
from typing import Literal, Protocol

StatusState = Literal["pending", "success", "failure"]


class ForgeError(Exception):
    """A call failed, before or after it took effect. The message holds no secret."""

    def __init__(
        self,
        message: str,
        *,
        status: int | None = None,
        permanent: bool = False,
        retry_after: float | None = None,
    ) -> None:
        super().__init__(message)
        # The HTTP status of the refusal, if there was one.
        self.status = status
        # The same call would fail again, as when the thing is gone or the request is invalid.
        self.permanent = permanent
        # The seconds that a rate limit asks us to wait.
        self.retry_after = retry_after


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
    """A new comment on a pull request."""

    kind: Literal["commented"] = "commented"
    repository: str
    number: str
    comment_id: str
    author: str
    body: str
    created_at: datetime
    url: str | None = None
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


class Forge(Protocol):
    """Every method may be called from any thread, never retries or waits, and fails with `ForgeError`."""

    def login(self) -> str:
        """Name the account that the bot's comments appear under."""

    def pull_request(self, repository: str, number: str) -> PullRequest: ...

    def can_write(self, repository: str, login: str) -> bool: ...

    def fetch(self, repository: str, *, branch: str, number: str | None = None) -> Fetched:
        """Bring a branch, and a pull request's head, to this machine. Commits fetched earlier stay."""

    def comments_since(self, repository: str, since: datetime) -> Sequence[Commented]:
        """List, oldest first, people's pull request comments made since then and never edited."""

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
