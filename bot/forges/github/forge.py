"""The `HostedForge` for github.com and GitHub Enterprise."""

import itertools
import re
import time
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from dataclasses import replace
from datetime import UTC, datetime
from pathlib import Path
from urllib.parse import quote

from pydantic import AliasPath, BaseModel, Field

from bot.forges.base import (
    Annotation,
    BotComment,
    CheckRun,
    CommentEvent,
    CommentTarget,
    CommitStatus,
    CurrentCheckRun,
    CurrentStatus,
    FetchedRepository,
    ForgeError,
    MergeGroup,
    PullRequest,
)
from bot.forges.github import payloads
from bot.forges.github.check_runs import ANNOTATIONS_IN_A_REQUEST, CheckRunPage, CheckRunPayload, request_body
from bot.forges.github.credentials import choose_credentials
from bot.forges.github.mirror import fetch_into, forget_commits, keep_merge
from bot.forges.github.moved_lines import moved
from bot.forges.github.queue_branches import QUEUE_PREFIX, groups_in_order
from bot.forges.github.repository_client import RepositoryClient, repository_name
from bot.forges.github.rest_client import RestClient
from bot.forges.github.text_limits import fit_comment, fit_description
from bot.forges.markers import read_marker
from pipelines.git import Git

# In a repository's list of comments, only this link tells a pull request's from an issue's.
_PULL_REQUEST_COMMENT_URL = re.compile(r"/pull/([0-9]+)#issuecomment-[0-9]+$")


class _Permission(BaseModel):
    permission: str


class _Status(BaseModel):
    context: str
    state: str
    description: str | None = None
    creator: payloads.User | None = None
    created_at: payloads.Time | None = None


class _Ref(BaseModel):
    ref: payloads.Name
    sha: payloads.Sha = Field(validation_alias=AliasPath("object", "sha"))


class GitHubForge:
    """Authenticates with `token`, or as the App with `app_id` and the PEM key `app_key`.

    Construction makes no request, and raises `ValueError` for a setting that cannot work.
    """

    def __init__(
        self,
        *,
        api_url: str,
        mirrors: Path,
        token: str | None = None,
        app_id: str | None = None,
        app_key: str | None = None,
        clock: Callable[[], float] = time.monotonic,
    ) -> None:
        rest = RestClient(api_url, clock=clock)
        credentials = choose_credentials(rest, token=token, app_id=app_id, app_key=app_key)
        self.client = RepositoryClient(rest, credentials)
        self._mirrors = mirrors.absolute()
        self._login: str | None = None
        self._mirrors_to_verify: set[str] = set()

    def login(self) -> str:
        if self._login is None:
            self._login = self.client.credentials.login()
        return self._login

    def current_name(self, repository: str) -> str:
        return self.client.current_name(repository)

    def pull_request(self, repository: str, number: str) -> PullRequest:
        response = self.client.send("GET", repository, f"/pulls/{_number(number)}")
        return _pull_request(repository, response.read(payloads.PullRequestPayload))

    def pull_requests_since(self, repository: str, since: datetime) -> Sequence[PullRequest]:
        since = since.replace(microsecond=0)
        query = {"state": "all", "sort": "updated", "direction": "desc"}
        listed = self.client.pages(repository, "/pulls", payloads.PullRequestPayload, **query)
        recent = itertools.takewhile(lambda found: found.updated_at >= since, listed)
        return [_pull_request(repository, found) for found in recent]

    def branch_tips(self, repository: str, prefix: str) -> Mapping[str, str]:
        # This list is not paginated. The prefix is cut at its first dot, since `..` would change the path.
        path = f"/git/matching-refs/heads/{quote(prefix.partition('.')[0])}"
        refs = self.client.send("GET", repository, path).read_list(_Ref)
        wanted = (ref for ref in refs if ref.ref.startswith(f"refs/heads/{prefix}"))
        return {ref.ref.removeprefix("refs/heads/"): ref.sha for ref in wanted}

    def merge_groups(self, repository: str) -> Sequence[MergeGroup]:
        return groups_in_order(self.branch_tips(repository, QUEUE_PREFIX))

    def default_branch(self, repository: str) -> str:
        return self.client.send("GET", repository, "").read(payloads.Repository).default_branch

    def keep_merge(self, repository: str, commit: str) -> None:
        keep_merge(self._mirror(repository), commit)

    def forget_commits(self, repository: str, *, keep: Collection[str]) -> None:
        forget_commits(self._mirror(repository), keep=keep)

    def can_write(self, repository: str, login: str) -> bool:
        response = self.client.send("GET", repository, f"/collaborators/{_segment(login)}/permission")
        # Any other 404 may be temporary, so it raises instead of denying permission.
        if response.status == 404 and (login.endswith("[bot]") or "is not a user" in response.reason):
            return False
        # GitHub reports the maintain role as write, and triage as read.
        return response.read(_Permission).permission in ("admin", "write")

    def fetch(self, repository: str, *, branch: str, number: str | None = None) -> FetchedRepository:
        name = repository_name(repository)
        # Requesting the URL each time also replaces a revoked token before git uses it.
        details = self.client.send("GET", name, "").read(payloads.RepositoryDetails)
        path = self._mirror(name)
        tip = fetch_into(
            path,
            url=details.clone_url,
            token=self.client.credentials.token_for(name).value,
            branch=branch,
            number=None if number is None else _number(number),
            check_all=name in self._mirrors_to_verify,
        )
        self._mirrors_to_verify.discard(name)
        return FetchedRepository(
            path=path, clone_url=details.clone_url, branch_tip=tip, default_branch=details.default_branch
        )

    def verify_mirror_on_next_fetch(self, repository: str) -> None:
        self._mirrors_to_verify.add(repository_name(repository))

    def comments_since(self, repository: str, since: datetime) -> Sequence[CommentEvent]:
        events: dict[int, CommentEvent] = {}
        for comment in self._comments(repository, "/issues/comments", since, sort="created", direction="asc"):
            link = _PULL_REQUEST_COMMENT_URL.search(comment.html_url or "")
            if link and (event := self._polled_event(repository, link[1], comment)):
                events[comment.id] = event
        return sorted(events.values(), key=lambda event: (event.created_at, int(event.comment_id)))

    def reviews_since(self, repository: str, number: str, since: datetime) -> Sequence[CommentEvent]:
        name, path = repository_name(repository), f"/pulls/{_number(number)}"
        events = [
            review.as_event(name, number, at=review.submitted_at, objection="maybe_edited")
            for review in self.client.pages(name, f"{path}/reviews", payloads.Review)
            if review.submitted_at and review.submitted_at >= since.replace(microsecond=0)
        ]
        events += [
            self._polled_event(name, number, comment, prefix=payloads.LINE_PREFIX)
            for comment in self._comments(name, f"{path}/comments", since)
        ]
        return [event for event in events if event]

    def replies(self, target: CommentTarget, *, since: datetime | None = None) -> Sequence[BotComment]:
        # A commit's comments cannot be filtered by time.
        listed = self._comments(target.repository, _comments_path(target), since if target.number else None)
        return [
            BotComment(comment_id=str(comment.id), body=comment.body, marker=marker)
            for comment in listed
            if (marker := read_marker(comment.body)) and self._is_ours(comment.user)
        ]

    def post_comment(self, target: CommentTarget, body: str) -> str:
        response = self.client.send(
            "POST", target.repository, _comments_path(target), body={"body": fit_comment(body)}
        )
        return str(response.read(payloads.WithId).id)

    def edit_comment(self, target: CommentTarget, comment_id: str, body: str) -> None:
        path = _comment_path(target, comment_id)
        response = self.client.send("PATCH", target.repository, path, body={"body": fit_comment(body)})
        # Parse the response of every write, since a proxy's sign-in page also has status 200.
        response.read(payloads.WithId)

    def delete_comment(self, target: CommentTarget, comment_id: str) -> None:
        self.client.send("DELETE", target.repository, _comment_path(target, comment_id)).check()

    def same_body(self, reply: BotComment, body: str) -> bool:
        return reply.body.split() == fit_comment(body).split()

    def find_comment(self, target: CommentTarget, marker: str) -> str | None:
        for comment in self._comments(target.repository, _comments_path(target), since=None):
            if comment.body.rstrip().endswith(marker.rstrip()) and self._is_ours(comment.user):
                return str(comment.id)
        return None

    def set_status(self, repository: str, commit: str, status: CommitStatus) -> None:
        body = {
            "state": status.state,
            "context": status.context,
            "description": fit_description(status.description),
        }
        if status.url is not None:
            body["target_url"] = status.url
        self.client.send("POST", repository, f"/statuses/{_segment(commit)}", body=body).read(_Status)

    def status(self, repository: str, commit: str, context: str) -> CurrentStatus | None:
        # They are listed newest first.
        for found in self.client.pages(repository, f"/commits/{_segment(commit)}/statuses", _Status):
            if found.context.lower() == context.lower():
                return CurrentStatus(
                    state=found.state,
                    description=found.description or "",
                    set_by_bot=self._is_ours(found.creator),
                    created_at=found.created_at,
                )
        return None

    def same_status(self, shown: CurrentStatus, status: CommitStatus) -> bool:
        return (shown.state, shown.description) == (status.state, fit_description(status.description))

    def may_write_checks(self, repository: str) -> bool:
        return self.client.credentials.token_for(repository_name(repository)).writes_checks

    def find_check_run(self, repository: str, commit: str, check: CheckRun) -> CurrentCheckRun | None:
        # One page is enough: they are listed newest first, and only a recent one is ever written to.
        query: dict[str, str | int] = {"check_name": check.name, "filter": "all", "per_page": 100}
        response = self.client.send("GET", repository, f"/commits/{_segment(commit)}/check-runs", query=query)
        copies = [
            run for run in response.read(CheckRunPage).check_runs if run.external_id == check.external_id
        ]
        return _check_run(max(copies, key=lambda run: run.id)) if copies else None

    def write_check_run(
        self, repository: str, commit: str, check: CheckRun, current: CurrentCheckRun | None
    ) -> CurrentCheckRun:
        sent = current.annotations if current else 0
        batch: Sequence[Annotation] = check.annotations[sent : sent + ANNOTATIONS_IN_A_REQUEST]
        if check.merge_commit:
            batch = moved(Git(self._mirror(repository)), batch, tested=check.merge_commit, shown=commit)
        body = request_body(check, batch)
        if current is None:
            response = self.client.send("POST", repository, "/check-runs", body=body | {"head_sha": commit})
        else:
            response = self.client.send("PATCH", repository, f"/check-runs/{_number(current.id)}", body=body)
        # Counted here, so that the sender comes to an end even if GitHub leaves one out.
        return replace(_check_run(response.read(CheckRunPayload)), annotations=sent + len(batch))

    def _mirror(self, repository: str) -> Path:
        return self._mirrors / f"{repository_name(repository)}.git"

    def _comments(
        self, repository: str, path: str, since: datetime | None, **query: str
    ) -> Iterator[payloads.Comment]:
        """List the comments that were made or edited since then."""
        if since is not None:
            # GitHub's times are whole seconds, so a comment made just after `since` could seem older.
            since = since.astimezone(UTC).replace(microsecond=0)
            # Round down to 15 minutes, so that repeated polls use the same URL and its ETag.
            rounded = since.replace(minute=since.minute // 15 * 15, second=0)
            query["since"] = rounded.strftime("%Y-%m-%dT%H:%M:%SZ")
        for comment in self.client.pages(repository, path, payloads.Comment, **query):
            if since is None or (comment.updated_at or comment.created_at) >= since:
                yield comment

    def _polled_event(
        self, repository: str, number: str, comment: payloads.Comment, *, prefix: str = ""
    ) -> CommentEvent | None:
        if self._is_ours(comment.user):
            return None
        return comment.as_event(
            repository_name(repository), number, prefix=prefix, objection="edited" if comment.edited else None
        )

    def _is_ours(self, user: payloads.User | None) -> bool:
        return user is not None and user.login.lower() == self.login().lower()


def _pull_request(repository: str, found: payloads.PullRequestPayload) -> PullRequest:
    return PullRequest(
        repository=repository_name(repository),
        number=str(found.number),
        head=found.head,
        base_branch=found.stack_base or found.base_branch,
        author=found.user.login if found.user else None,
        open=found.state == "open",
        merged=found.merged_at is not None,
        updated_at=found.updated_at,
    )


def _check_run(found: CheckRunPayload) -> CurrentCheckRun:
    return CurrentCheckRun(id=str(found.id), conclusion=found.conclusion, annotations=found.annotations)


def _comments_path(target: CommentTarget) -> str:
    if target.number is not None:
        return f"/issues/{_number(target.number)}/comments"
    return f"/commits/{_segment(target.commit or '')}/comments"


def _comment_path(target: CommentTarget, comment_id: str) -> str:
    return f"{'/comments' if target.number is None else '/issues/comments'}/{_number(comment_id)}"


def _number(text: str) -> str:
    if not re.fullmatch(r"[0-9]+", text):
        raise ForgeError(f"{text!r} is not the number of a pull request or a comment", permanent=True)
    return text


def _segment(text: str) -> str:
    # `quote` does not escape dots, and these values would change the URL's path.
    if text in ("", ".", ".."):
        raise ForgeError(f"{text!r} is not a login or a commit", permanent=True)
    return quote(text, safe="")
