"""Polls the forge for events whose webhooks were lost: comments, pull requests, pushes and merge groups."""

import logging
import uuid
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from datetime import datetime, timedelta

from bot.forges.base import (
    CommentEvent,
    Event,
    ForgeError,
    MergeGroup,
    MergeGroupEvent,
    PullRequest,
    PullRequestEvent,
    PushEvent,
)
from bot.service import logs, metrics
from bot.service.context import ServiceContext
from bot.service.events.intake import event_key, store_events, strict_bases
from bot.service.events.status_repair import repair
from bot.service.handlers.pull_requests import differs
from bot.service.outbox.sending import error_text
from bot.store.changes import find_change
from bot.store.database import Session
from bot.store.inbox import next_event, stored_merge_groups, unhandled_events
from bot.store.models import Change, Cursor
from pipelines.worker.protocol.matching import wildcard_match

log = logging.getLogger(__name__)

# Polls overlap, to cover clock skew and anything that the forge had not yet made visible.
_OVERLAP = timedelta(minutes=5)
_SETTLED = timedelta(seconds=2)


def poll(context: ServiceContext, repository: str) -> None:
    """Store the missed events, then repair statuses and comments. A forge error is stored and raised."""
    now = context.now()
    with context.database.write() as session:
        cursor = session.get(Cursor, repository)
        if first := cursor is None:
            session.add(cursor := Cursor(repository=repository, first_start=now, polled_at=now, tips={}))
    assert cursor is not None
    try:
        _catch_up(context, cursor, first=first)
    except ForgeError as error:
        with context.database.write() as session:
            session.get_one(Cursor, repository).error = error_text(context, error)
        raise
    finally:
        repair(context, repository)


def _catch_up(context: ServiceContext, cursor: Cursor, *, first: bool) -> None:
    forge, now, repository = context.host, context.now(), cursor.repository
    # Comments from before the first start are ignored. The forge's times have whole seconds.
    since = max(cursor.polled_at - _OVERLAP, cursor.first_start).replace(microsecond=0)

    name = forge.current_name(repository)
    default_branch, strict = forge.default_branch(repository), strict_bases(context, repository)
    patterns = {*context.settings.post_merge_patterns(default_branch), *strict}
    tips = {pattern: _tips(context, repository, pattern) for pattern in sorted(patterns)}
    groups = forge.merge_groups(repository)
    pull_requests = () if first else forge.pull_requests_since(repository, since)
    reviews, reviews_read, failure = _reviews(context, cursor, pull_requests, since=since, now=now)
    comments = () if first else forge.comments_since(repository, since)

    # Comments go first, so that a head first seen in the same second does not count as known before them.
    events: list[tuple[str, Event]] = [
        (key, _marked_if_too_old(context, comment))
        for comment in sorted([*comments, *reviews], key=lambda comment: comment.created_at)
        if (key := event_key(context.settings, comment, ""))
    ]
    with context.database.read() as session:
        events += _changed_pull_requests(session, repository, pull_requests)
        # A base may have moved between a pull request's run and the first poll that knows of it.
        before = {branch: dict[str, str]() for branch in strict} | cursor.tips
        events += _pushes(session, repository, default_branch, before=before, now=tips)
        events += _changed_merge_groups(session, repository, groups)
    for key in store_events(context, events):
        metrics.EVENTS.labels("polled").inc()
        with logs.about(key):
            log.info("stored, by polling")
    with context.database.write() as session:
        cursor = session.get_one(Cursor, repository)
        cursor.tips, cursor.reviews_read = tips, reviews_read
        cursor.renamed_to = None if name == repository else name
        if failure is None:
            cursor.polled_at, cursor.error = now, None
    if failure is not None:
        raise failure


def _reviews(
    context: ServiceContext, cursor: Cursor, listed: Sequence[PullRequest], *, since: datetime, now: datetime
) -> tuple[list[CommentEvent], dict[str, datetime], ForgeError | None]:
    """Read the reviews of the pull requests that changed since they were last read.

    Return the reviews, the cursor's new `reviews_read`, and the error that stopped the reading, if any.
    """
    reviews: list[CommentEvent] = []
    read = {pr.number: pr.updated_at for pr in listed if cursor.reviews_read.get(pr.number) == pr.updated_at}
    for pr in (pr for pr in listed if pr.open and pr.number not in read):
        try:
            reviews += context.host.reviews_since(pr.repository, pr.number, since)
        except ForgeError as error:
            if error.status != 404:
                return reviews, read, error
            # A deleted pull request must not block the poll. It is tried again for as long as it is listed.
            continue
        # If it was updated just now, read it again next time: another review in that second would not change
        # `updated_at`.
        if pr.updated_at < now - _SETTLED:
            read[pr.number] = pr.updated_at
    return reviews, read, None


def _marked_if_too_old(context: ServiceContext, comment: CommentEvent) -> CommentEvent:
    oldest = (context.now() - timedelta(minutes=context.settings.catch_up_minutes)).replace(microsecond=0)
    too_old = comment.objection is None and comment.created_at < oldest
    return replace(comment, objection="too_old") if too_old else comment


def _tips(context: ServiceContext, repository: str, pattern: str) -> dict[str, str]:
    tips = context.host.branch_tips(repository, pattern.partition("*")[0])
    return {branch: tip for branch, tip in tips.items() if wildcard_match(pattern, branch)}


def _changed_pull_requests(
    session: Session, repository: str, listed: Sequence[PullRequest]
) -> Iterator[tuple[str, Event]]:
    for pr in listed:
        stored = find_change(session, repository, "pull_request", pr.number)
        if stored is None and not pr.open:
            continue
        if pr.merged:
            # `Change` does not tell merged from closed, and a merge may leave an override's entries to run.
            yield f"merged:{repository}:{pr.number}", pr.as_event()
        elif stored is None or (differs(stored, pr) and not _refresh_is_queued(session, stored)):
            yield f"poll:{uuid.uuid4()}", pr.as_event()


def _changed_merge_groups(
    session: Session, repository: str, listed: Sequence[MergeGroup]
) -> Iterator[tuple[str, Event]]:
    stored = {change.name: change for change in stored_merge_groups(session, repository)}
    # While an event waits, the next poll is soon enough to see if its handler has missed something.
    waiting = {number for number, change in stored.items() if next_event(session, change.id)}
    known = {(change.name, change.base_branch, change.head) for change in stored.values()}
    events = [
        MergeGroupEvent(repository=repository, number=group.number, base_branch=group.base_branch)
        for group in listed
        if (group.number, group.base_branch, group.commit) not in known
    ]
    events += [
        MergeGroupEvent(
            repository=repository, number=number, base_branch=change.base_branch, destroyed="unknown"
        )
        for number, change in stored.items()
        if change.base_branch and all(group.number != number for group in listed)
    ]
    return ((f"poll:{uuid.uuid4()}", event) for event in events if event.number not in waiting)


def _refresh_is_queued(session: Session, change: Change) -> bool:
    """Return whether an event is waiting that will make us read the pull request again."""
    # The first event's handler may be running, and may have read the pull request before it changed.
    return any(isinstance(event, PullRequestEvent) for _, event in unhandled_events(session, change, skip=1))


def _pushes(
    session: Session,
    repository: str,
    default_branch: str,
    *,
    before: Mapping[str, Mapping[str, str]],
    now: Mapping[str, Mapping[str, str]],
) -> Iterator[tuple[str, Event]]:
    # The first poll of a pattern only records the tips, or every old release branch would be tested.
    moved = {
        branch: tip
        for pattern in now.keys() & before.keys()
        for branch, tip in now[pattern].items()
        if before[pattern].get(branch) != tip
    }
    for branch, tip in sorted(moved.items()):
        stored = find_change(session, repository, "branch", branch)
        if stored is None or stored.head != tip:
            yield (
                f"poll:{uuid.uuid4()}",
                PushEvent(repository=repository, branch=branch, default_branch=default_branch),
            )
