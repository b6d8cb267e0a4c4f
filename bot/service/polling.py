"""Asks the forge for what lost webhooks would have told: comments, changed pull requests and pushes."""

import logging
import uuid
from collections.abc import Iterator, Mapping, Sequence
from datetime import timedelta

from sqlalchemy import select
from sqlalchemy.orm import Session

from bot.forges.base import BranchPushed, Event, PullRequest, PullRequestChanged
from bot.service import logs, metrics
from bot.service.context import Context
from bot.service.handlers.pull_requests import differs
from bot.service.inbox import Intake
from bot.store.changes import find_change
from bot.store.models import Change, Cursor, InboxEvent
from pipelines.worker.matching import wildcard_match

log = logging.getLogger(__name__)

# Covers the skew between our clock and the forge's, and what was still being written down there.
_OVERLAP = timedelta(minutes=5)


def catch_up(context: Context, repository: str) -> None:
    """Store the events that never came. No comment from before the first start, or too long ago, counts."""
    now, forge = context.now(), context.forge
    with context.database.write() as session:
        cursor = session.get(Cursor, repository)
        if first := cursor is None:
            session.add(cursor := Cursor(repository=repository, first_start=now, polled_at=now, tips={}))
    assert cursor is not None
    # The forge's clock has whole seconds.
    since = max(cursor.polled_at - _OVERLAP, cursor.first_start).replace(microsecond=0)
    fresh = max(since, now - timedelta(minutes=context.settings.catch_up_minutes)).replace(microsecond=0)

    tips = {pattern: _tips(context, repository, pattern) for pattern in context.settings.post_merge_branches}
    pull_requests = () if first else forge.pull_requests_since(repository, since)
    comments = () if first else forge.comments_since(repository, fresh)

    intake = Intake(context)
    # Comments go first: a head that is learned of in the same second must not count as known before them.
    events: list[tuple[str, Event]] = [
        (key, comment)
        for comment in comments
        if comment.created_at >= fresh and (key := intake.key(comment, ""))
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
        cursor.polled_at, cursor.tips = now, tips


def _tips(context: Context, repository: str, pattern: str) -> dict[str, str]:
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
