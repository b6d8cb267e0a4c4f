"""Handles a change to a pull request's merge group. Webhooks come out of order, so it asks the forge."""

from bot.forges.base import MergeGroupEvent
from bot.service.handlers.event_context import EventContext


def handle_merge_group(ctx: EventContext, event: MergeGroupEvent) -> None:
    groups = ctx.service.host.merge_groups(ctx.change.repository)
    group = next((group for group in groups if group.number == event.number), None)
    with ctx.transaction() as (_, change):
        change.open = group is not None
        if group is not None:
            change.head, change.base_branch = group.commit, group.base_branch
