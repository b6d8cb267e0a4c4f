"""Asks the forge for what lost webhooks would have told: comments, reviews, pull requests and pushes."""

import logging
import uuid
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from datetime import datetime, timedelta

from sqlalchemy import select
from sqlalchemy.orm import Session

from bot.forges.base import (
    BranchPushed,
    Commented,
    Event,
    ForgeError,
    HostedForge,
    PullRequest,
    PullRequestChanged,
)
from bot.service import logs, metrics
from bot.service.context import ServiceContext
from bot.service.events.inbox import Intake
from bot.service.events.repair import repair
from bot.service.handlers.pull_requests import differs
from bot.service.outbox import messages
from bot.store.changes import find_change
from bot.store.models import Change, Cursor, InboxEvent
from pipelines.worker.protocol.matching import wildcard_match

log = logging.getLogger(__name__)

# Covers the skew between our clock and the forge's, and what was still being written down there.
_OVERLAP = timedelta(minutes=5)
_SETTLED = timedelta(seconds=2)


def poll(context: ServiceContext, repository: str) -> None:
    """Store the events that never came, then repair what the forge shows. A failure is stored and raised."""
    forge, now = context.forge, context.now()
    assert isinstance(forge, HostedForge)
    with context.database.write() as session:
        cursor = session.get(Cursor, repository)
        if first := cursor is None:
            session.add(cursor := Cursor(repository=repository, first_start=now, polled_at=now, tips={}))
    assert cursor is not None
    try:
        _catch_up(context, forge, cursor, first=first)
    except ForgeError as error:
        with context.database.write() as session:
            session.get_one(Cursor, repository).error = messages.describe(context, error)
        raise
    finally:
        repair(context, forge, repository)


def _catch_up(context: ServiceContext, forge: HostedForge, cursor: Cursor, *, first: bool) -> None:
    """No comment from before the first start counts."""
    now, repository = context.now(), cursor.repository
    # The forge's clock has whole seconds.
    since = max(cursor.polled_at - _OVERLAP, cursor.first_start).replace(microsecond=0)

    name = forge.current_name(repository)
    tips = {pattern: _tips(context, repository, pattern) for pattern in context.settings.post_merge_branches}
    pull_requests = () if first else forge.pull_requests_since(repository, since)
    reviews, reviews_read, failure = _reviews(forge, cursor, pull_requests, since=since, now=now)
    comments = () if first else forge.comments_since(repository, since)

    intake = Intake(context)
    # Comments go first: a head that is learned of in the same second must not count as known before them.
    events: list[tuple[str, Event]] = [
        (key, _judged_by_age(context, comment))
        for comment in sorted([*comments, *reviews], key=lambda comment: comment.created_at)
        if (key := intake.key(comment, ""))
    ]
    with context.database.read() as session:
        events += _changed_pull_requests(session, repository, pull_requests)
        events += _pushes(session, repository, before=cursor.tips, now=tips)
    for (key, _), new in zip(events, intake.keep(events), strict=True):
        if new:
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
    forge: HostedForge, cursor: Cursor, listed: Sequence[PullRequest], *, since: datetime, now: datetime
) -> tuple[list[Commented], dict[str, datetime], ForgeError | None]:
    """Read the reviews of the pull requests that changed since they were last read.

    Give them, the new `reviews_read`, and the failure that left the rest unread, if there was one.
    """
    reviews: list[Commented] = []
    read = {
        one.number: one.updated_at for one in listed if cursor.reviews_read.get(one.number) == one.updated_at
    }
    for one in (one for one in listed if one.open and one.number not in read):
        try:
            reviews += forge.reviews_since(one.repository, one.number, since)
        except ForgeError as error:
            if error.status != 404:
                return reviews, read, error
            # One that has vanished must not hold the poll back. It is tried again while it is listed.
            continue
        # Otherwise a review in the same second could follow without changing `updated_at`.
        if one.updated_at < now - _SETTLED:
            read[one.number] = one.updated_at
    return reviews, read, None


def _judged_by_age(context: ServiceContext, comment: Commented) -> Commented:
    oldest = (context.now() - timedelta(minutes=context.settings.catch_up_minutes)).replace(microsecond=0)
    too_old = comment.objection is None and comment.created_at < oldest
    return replace(comment, objection="too_old") if too_old else comment


def _tips(context: ServiceContext, repository: str, pattern: str) -> dict[str, str]:
    tips = context.forge.branch_tips(repository, pattern.partition("*")[0])
    return {branch: tip for branch, tip in tips.items() if wildcard_match(pattern, branch)}


def _changed_pull_requests(
    session: Session, repository: str, listed: Sequence[PullRequest]
) -> Iterator[tuple[str, Event]]:
    for now in listed:
        known = find_change(session, repository, "pull_request", now.number)
        if known is None and not now.open:
            continue
        event = PullRequestChanged(
            repository=repository, number=now.number, head=now.head, updated_at=now.updated_at
        )
        if now.merged:
            # We store no difference between closed and merged, and only a merge leaves a debt.
            yield f"merged:{repository}:{now.number}", event
        elif known is None or (differs(known, now) and not _will_look(session, known)):
            yield f"poll:{uuid.uuid4()}", event


def _will_look(session: Session, change: Change) -> bool:
    """Say whether an event that makes us read the pull request is waiting behind another."""
    waiting = select(InboxEvent.event).filter_by(change_id=change.id, handled_at=None)
    # The first may be in its handler, which has already read what is now out of date.
    later = session.scalars(waiting.order_by(InboxEvent.id).offset(1))
    return any(isinstance(event, PullRequestChanged) for event in later)


def _pushes(
    session: Session,
    repository: str,
    *,
    before: Mapping[str, Mapping[str, str]],
    now: Mapping[str, Mapping[str, str]],
) -> Iterator[tuple[str, Event]]:
    # A pattern's first poll only takes note, or every old release branch would be tested.
    moved = {
        branch: tip
        for pattern in now.keys() & before.keys()
        for branch, tip in now[pattern].items()
        if before[pattern].get(branch) != tip
    }
    for branch, tip in sorted(moved.items()):
        known = find_change(session, repository, "branch", branch)
        if known is None or known.head != tip:
            yield f"poll:{uuid.uuid4()}", BranchPushed(repository=repository, branch=branch)
