"""From a webhook's bytes to an event. Does no I/O."""

import hmac
from collections.abc import Callable
from typing import Any
from urllib.parse import parse_qs

from pydantic import BaseModel, JsonValue, TypeAdapter, ValidationError

from bot.forges.base import BranchPushed, Event, PullRequestChanged
from bot.forges.github import payloads

# GitHub sends nothing larger.
MAX_BODY_BYTES = 25 * 1024 * 1024

_OBJECT = TypeAdapter(dict[str, Any])
_HEAD_OR_STATE_ACTIONS = ("opened", "reopened", "synchronize", "closed")


class MalformedWebhook(ValueError):
    """The body is not something that GitHub would send."""


class _Issue(BaseModel):
    number: payloads.Id
    pull_request: dict[str, JsonValue] | None = None


class _CommentCreated(BaseModel):
    repository: payloads.Repository
    issue: _Issue
    comment: payloads.Comment


class _PullRequestAction(BaseModel):
    repository: payloads.Repository
    pull_request: payloads.PullRequest


class _Push(BaseModel):
    repository: payloads.Repository
    ref: payloads.Name
    deleted: bool = False


def is_signed(secret: str, body: bytes, signature: str | None) -> bool:
    """Say whether `signature`, the value of X-Hub-Signature-256, is that of `body`."""
    expected = "sha256=" + hmac.digest(secret.encode(), body, "sha256").hex()
    # As bytes, because compare_digest raises on text that is not ASCII.
    return hmac.compare_digest(expected.encode(), (signature or "").encode(errors="replace"))


def parse_event(name: str, body: bytes) -> Event | None:
    """Read a JSON or form body whose X-GitHub-Event is `name`; None if it is of no interest to the bot."""
    try:
        # pydantic's parser, unlike the standard one, bounds nesting and refuses text that cannot be stored.
        payload = _OBJECT.validate_json(_json_text(body))
        reader = _READERS.get(name)
        return reader(payload) if reader else None
    except ValidationError as error:
        raise MalformedWebhook(payloads.first_problem(error)) from None


def _json_text(body: bytes) -> bytes | str:
    # The body decides, since the signature does not cover Content-Type.
    if not body.startswith(b"payload="):
        return body.removeprefix(b"\xef\xbb\xbf")
    try:
        return parse_qs(body.decode(), keep_blank_values=True, errors="strict", max_num_fields=8)["payload"][
            0
        ]
    except ValueError:
        raise MalformedWebhook("the form is not UTF-8, or has too many fields") from None


def _read_comment(payload: dict[str, Any]) -> Event | None:
    # Anyone with write permission can edit another's comment, so an edit never counts as a command.
    if payload.get("action") != "created":
        return None
    created = _CommentCreated.model_validate(payload)
    if created.issue.pull_request is None:
        return None
    return created.comment.as_event(created.repository.full_name, str(created.issue.number))


def _read_pull_request(payload: dict[str, Any]) -> Event | None:
    action, changes = payload.get("action"), payload.get("changes")
    retargeted = action == "edited" and isinstance(changes, dict) and "base" in changes
    if action not in _HEAD_OR_STATE_ACTIONS and not retargeted:
        return None
    changed = _PullRequestAction.model_validate(payload)
    return PullRequestChanged(
        repository=changed.repository.full_name,
        number=str(changed.pull_request.number),
        head=changed.pull_request.head.sha,
        updated_at=changed.pull_request.updated_at,
    )


def _read_push(payload: dict[str, Any]) -> Event | None:
    push = _Push.model_validate(payload)
    if push.deleted or not push.ref.startswith("refs/heads/"):
        return None
    return BranchPushed(repository=push.repository.full_name, branch=push.ref.removeprefix("refs/heads/"))


_READERS: dict[str, Callable[[dict[str, Any]], Event | None]] = {
    "issue_comment": _read_comment,
    "pull_request": _read_pull_request,
    "push": _read_push,
}
EVENTS = tuple(_READERS)
