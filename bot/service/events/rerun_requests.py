"""Turns a click on a check run into the comment that it stands for, so that the same rights apply."""

import hashlib

from bot.forges.base import CommentEvent, RerunRequest
from bot.service.context import StoreContext
from bot.store.inbox import command_of, pipeline_to_rerun


def as_comment(context: StoreContext, request: RerunRequest, delivery: str) -> CommentEvent | None:
    """Return None unless the click is on a pull request's check."""
    with context.database.read() as session:
        pipeline = pipeline_to_rerun(session, request)
        if pipeline is None:
            return None
        number = pipeline.change.name
        # A plain run reuses what has passed and keeps added stages. Only a partial run needs its flags.
        partial = None if pipeline.decides else command_of(session, pipeline)
    return CommentEvent(
        repository=request.repository,
        number=number,
        # A click has no id, but a redelivery keeps that of its delivery.
        comment_id=f"{hashlib.sha256(delivery.encode()).hexdigest()[:16]}-click",
        author=request.sender,
        body=partial.body if partial else "/bot run",
        # Comments have whole seconds, and one that follows within this second must not seem older.
        created_at=context.now().replace(microsecond=0),
        url=request.url,
        from_app=request.from_app,
        reviewed=request.commit,
        clicked=True,
    )
