"""Parses a webhook's body into an event. Does no I/O."""

from collections.abc import Callable
from dataclasses import replace
from datetime import UTC, datetime
from urllib.parse import parse_qs

from pydantic import AliasPath, BaseModel, Field, JsonValue, ValidationError

from bot.forges.base import (
    CommentEvent,
    Event,
    GroupEnd,
    MergeGroupEvent,
    PullRequestEvent,
    PushEvent,
    RerunRequest,
    WebhookEvent,
)
from bot.forges.github import payloads
from bot.forges.github.check_runs import RERUN_ACTION, CheckRunPayload
from bot.forges.github.queue_branches import read_queue_branch
from bot.forges.markers import pipeline_of_check_run, read_marker

# GitHub sends nothing larger.
MAX_BODY_BYTES = 25 * 1024 * 1024

_HEAD_OR_STATE_ACTIONS = ("opened", "reopened", "synchronize", "closed", "stacked")
_GROUP_ENDS: dict[str | None, GroupEnd] = {
    "merged": "merged",
    "invalidated": "invalidated",
    "dequeued": "dequeued",
}


class MalformedWebhook(ValueError):
    """The body is not something that GitHub would send."""


class _Envelope(BaseModel):
    action: JsonValue = None
    changes: JsonValue = None


class _Issue(BaseModel):
    number: payloads.Id
    pull_request: dict[str, JsonValue] | None = None


class _CommentAction(BaseModel):
    repository: payloads.Repository
    issue: _Issue
    comment: payloads.Comment
    sender: payloads.User | None = None


class _PullRequestAction(BaseModel):
    repository: payloads.Repository
    pull_request: payloads.PullRequestPayload


class _LineCommentAction(_PullRequestAction):
    comment: payloads.Comment
    sender: payloads.User | None = None


class _ReviewAction(_PullRequestAction):
    review: payloads.Review
    sender: payloads.User | None = None


class _Push(BaseModel):
    repository: payloads.Repository
    ref: payloads.Name
    deleted: bool = False
    before: payloads.Sha | None = None
    after: payloads.Sha | None = None


class _MergeGroupAction(BaseModel):
    repository: payloads.Repository
    ref: payloads.Name = Field(validation_alias=AliasPath("merge_group", "head_ref"))
    commit: payloads.Sha = Field(validation_alias=AliasPath("merge_group", "head_sha"))
    reason: str | None = None


class _CheckRunAction(BaseModel):
    repository: payloads.Repository
    check_run: CheckRunPayload
    button: str | None = Field(default=None, validation_alias=AliasPath("requested_action", "identifier"))
    sender: payloads.User


class _CheckSuiteAction(BaseModel):
    repository: payloads.Repository
    commit: payloads.Sha = Field(validation_alias=AliasPath("check_suite", "head_sha"))
    sender: payloads.User


def parse_event(name: str, body: bytes) -> WebhookEvent | None:
    """Parse a JSON or form body whose X-GitHub-Event is `name`. Return None if the bot ignores the event."""
    try:
        # pydantic's parser, unlike the standard one, bounds nesting and refuses text that cannot be stored.
        text = _json_text(body)
        action = _Envelope.model_validate_json(text)
        reader = _READERS.get(name)
        return reader(action, text) if reader else None
    except ValidationError as error:
        raise MalformedWebhook(payloads.first_problem(error)) from None


def _json_text(body: bytes) -> bytes | str:
    # Detect the format from the body, since the signature does not cover Content-Type.
    if not body.startswith(b"payload="):
        return body.removeprefix(b"\xef\xbb\xbf")
    try:
        form = parse_qs(body.decode(), keep_blank_values=True, errors="strict", max_num_fields=8)
        return form["payload"][0]
    except ValueError:
        raise MalformedWebhook("the form is not UTF-8, or has too many fields") from None


def _read_comment(envelope: _Envelope, text: bytes | str) -> Event | None:
    if envelope.action not in ("created", "edited"):
        return None
    sent = _CommentAction.model_validate_json(text)
    if sent.issue.pull_request is None:
        return None
    event = sent.comment.as_event(sent.repository.full_name, str(sent.issue.number))
    return _as_edit(event, sent.sender) if envelope.action == "edited" else event


def _read_line_comment(envelope: _Envelope, text: bytes | str) -> Event | None:
    if envelope.action not in ("created", "edited"):
        return None
    sent = _LineCommentAction.model_validate_json(text)
    number = str(sent.pull_request.number)
    event = sent.comment.as_event(sent.repository.full_name, number, prefix=payloads.LINE_PREFIX)
    return _as_edit(event, sent.sender) if envelope.action == "edited" else event


def _read_review(envelope: _Envelope, text: bytes | str) -> Event | None:
    # Submitting a review also sends `edited`, with no changes.
    if envelope.action != "submitted" and not (envelope.action == "edited" and envelope.changes):
        return None
    sent = _ReviewAction.model_validate_json(text)
    at = sent.review.submitted_at or datetime.now(UTC)
    event = sent.review.as_event(sent.repository.full_name, str(sent.pull_request.number), at=at)
    return _as_edit(event, sent.sender) if envelope.action == "edited" else event


def _as_edit(event: CommentEvent | None, editor: payloads.User | None) -> CommentEvent | None:
    """Attribute the new text to its editor. Ignore edits of the bot's own replies."""
    if event is None or read_marker(event.body):
        return None
    if editor is not None:
        event = replace(event, author=editor.login, from_app=editor.type == "Bot")
    return replace(event, objection="edited")


def _read_pull_request(envelope: _Envelope, text: bytes | str) -> Event | None:
    action, changes = envelope.action, envelope.changes
    retargeted = action == "edited" and isinstance(changes, dict) and "base" in changes
    if action not in _HEAD_OR_STATE_ACTIONS and not retargeted:
        return None
    changed = _PullRequestAction.model_validate_json(text)
    return PullRequestEvent(
        repository=changed.repository.full_name,
        number=str(changed.pull_request.number),
        head=changed.pull_request.head,
        updated_at=changed.pull_request.updated_at,
    )


def _read_push(_envelope: _Envelope, text: bytes | str) -> Event | None:
    push = _Push.model_validate_json(text)
    if not push.ref.startswith("refs/heads/"):
        return None
    # A repository's webhook gets no `merge_group`, only the pushes to the queue's branches.
    commit = push.before if push.deleted else push.after
    group = _group_event(push.repository, push.ref, commit, destroyed="unknown" if push.deleted else None)
    if group or push.deleted:
        return group
    return PushEvent(
        repository=push.repository.full_name,
        branch=push.ref.removeprefix("refs/heads/"),
        default_branch=push.repository.default_branch,
    )


def _read_merge_group(envelope: _Envelope, text: bytes | str) -> Event | None:
    if envelope.action not in ("checks_requested", "destroyed"):
        return None
    sent = _MergeGroupAction.model_validate_json(text)
    destroyed = _GROUP_ENDS.get(sent.reason, "unknown") if envelope.action == "destroyed" else None
    return _group_event(sent.repository, sent.ref, sent.commit, destroyed=destroyed)


def _group_event(
    repository: payloads.Repository, ref: str, commit: str | None, *, destroyed: GroupEnd | None
) -> Event | None:
    name = read_queue_branch(ref.removeprefix("refs/heads/"))
    return name and MergeGroupEvent(
        repository=repository.full_name,
        number=name.number,
        base_branch=name.base_branch,
        destroyed=destroyed,
        commit=commit,
    )


def _read_check_run(envelope: _Envelope, text: bytes | str) -> RerunRequest | None:
    if envelope.action not in ("rerequested", "requested_action"):
        return None
    sent = _CheckRunAction.model_validate_json(text)
    run = sent.check_run
    pipeline = pipeline_of_check_run(run.external_id or "")
    if pipeline is None or (envelope.action != "rerequested" and sent.button != RERUN_ACTION["identifier"]):
        return None
    return _rerun_request(sent, run.head_sha, pipeline=pipeline, url=run.html_url)


def _read_check_suite(envelope: _Envelope, text: bytes | str) -> RerunRequest | None:
    # `requested` comes with every push, and must start nothing.
    if envelope.action != "rerequested":
        return None
    sent = _CheckSuiteAction.model_validate_json(text)
    return _rerun_request(sent, sent.commit, pipeline=None, url=None)


def _rerun_request(
    sent: _CheckRunAction | _CheckSuiteAction, commit: str, *, pipeline: int | None, url: str | None
) -> RerunRequest:
    return RerunRequest(
        repository=sent.repository.full_name,
        commit=commit,
        pipeline=pipeline,
        sender=sent.sender.login,
        from_app=sent.sender.type == "Bot",
        url=url,
    )


_READERS: dict[str, Callable[[_Envelope, bytes | str], WebhookEvent | None]] = {
    "issue_comment": _read_comment,
    "pull_request": _read_pull_request,
    "pull_request_review": _read_review,
    "pull_request_review_comment": _read_line_comment,
    "push": _read_push,
    "merge_group": _read_merge_group,
    "check_run": _read_check_run,
    "check_suite": _read_check_suite,
}
# Every set-up subscribes to these. The others go only to Apps.
EVENTS = ("issue_comment", "pull_request", "pull_request_review", "pull_request_review_comment", "push")
