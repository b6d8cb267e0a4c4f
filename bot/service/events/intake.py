"""Decides which of a forge's events concern the bot, and stores each once, however often it arrives."""

import hashlib
import logging
from collections.abc import Sequence
from dataclasses import replace

from bot.forges.base import CommentEvent, Event, MergeGroupEvent, PushEvent, RerunRequest, WebhookEvent
from bot.service import logs, metrics
from bot.service.context import StoreContext
from bot.service.events.rerun_requests import as_comment
from bot.settings import Settings
from bot.store.changes import ensure_change, former_name
from bot.store.inbox import add_event, comment_key, targeted_branches

log = logging.getLogger(__name__)


def store_webhook(context: StoreContext, event: WebhookEvent, delivery: str) -> bool:
    """Store a webhook's event durably. Return False if it is a duplicate or not for us."""
    if event.repository not in context.settings.repositories:
        # The settings and the database know a renamed repository by its old name.
        with context.database.read() as session:
            old_name = former_name(session, event.repository, context.settings.repositories)
        event = replace(event, repository=old_name or event.repository)
    if isinstance(event, RerunRequest):
        comment = as_comment(context, event, delivery)
        return comment is not None and store_webhook(context, comment, delivery)
    key = event_key(context.settings, event, delivery)
    if isinstance(event, PushEvent) and not _push_matters(context, event):
        return False
    if key is None or not store_events(context, [(key, event)]):
        return False
    metrics.EVENTS.labels("stored").inc()
    with logs.about(key):
        log.info("stored")
    return True


def _push_matters(context: StoreContext, push: PushEvent) -> bool:
    settings = context.settings
    return settings.is_post_merge_branch(push.branch, push.default_branch) or (
        settings.policy(push.branch).require_current and push.branch in strict_bases(context, push.repository)
    )


def strict_bases(context: StoreContext, repository: str) -> list[str]:
    """Return the branches whose moves can withdraw an open pull request's green, by `require_current`."""
    with context.database.read() as session:
        branches = targeted_branches(session, repository)
    return [branch for branch in branches if context.settings.policy(branch).require_current]


def event_key(settings: Settings, event: Event, delivery: str) -> str | None:
    """Return the key that all copies of an event share, or None if the event is not for us."""
    if event.repository not in settings.repositories:
        return None
    if isinstance(event, CommentEvent):
        # Answering any App could start an endless exchange between two bots.
        unknown_app = event.from_app and event.author.lower() not in settings.allowed_users
        if unknown_app or "/bot" not in event.body.lower():
            return None
        if event.objection in ("edited", "maybe_edited"):
            # An edit has its own key, so that the original text is still obeyed if its webhook comes late.
            digest = hashlib.sha256(event.body.encode(errors="replace")).hexdigest()
            return f"{comment_key(event)}:{digest[:16]}"
        # One comment can arrive under several delivery ids, and from a poll.
        return comment_key(event)
    return f"delivery:{delivery}"


def store_events(context: StoreContext, events: Sequence[tuple[str, Event]]) -> list[str]:
    """Store events under their keys in one transaction. Return the keys that were new."""
    new = []
    with context.database.write() as session:
        for key, event in events:
            if isinstance(event, PushEvent):
                change = ensure_change(session, event.repository, "branch", event.branch)
            elif isinstance(event, MergeGroupEvent):
                change = ensure_change(session, event.repository, "merge_group", event.number)
            else:
                change = ensure_change(session, event.repository, "pull_request", event.number)
            if add_event(session, change, event, key=key, now=context.now()):
                new.append(key)
    return new
