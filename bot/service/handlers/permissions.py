"""Who may give which command, and on which commit."""

import re
from collections.abc import Collection, Sequence

from sqlalchemy import select

from bot.commands.model import RunCommand
from bot.forges.base import Commented, Fetched
from bot.replies import refusals
from bot.service.context import Refusal, ServiceContext
from bot.service.handlers.event_context import CommandContext
from bot.store.models import SeenHead
from pipelines.git import Git
from pipelines.planning.planner import StageRequest


def from_a_terminal(comment: Commented) -> bool:
    """Say whether it comes from someone with a shell on our machine, to whom no limit could apply."""
    return comment.arguments is not None


def may_command(context: ServiceContext, comment: Commented) -> bool:
    allowed = from_a_terminal(comment) or comment.author.lower() in context.settings.allowed_users
    return allowed or context.forge.can_write(comment.repository, comment.author)


def may_override(order: CommandContext) -> bool:
    return _among(order, order.context.settings.policy(order.pull_request.base_branch).override_users)


def check_override(order: CommandContext) -> None:
    if not may_override(order):
        raise Refusal(refusals.restricted(order.comment.author, "overrides on this branch", "override_users"))


def check_run(order: CommandContext, run: RunCommand, requests: Sequence[StageRequest]) -> None:
    """Refuse what is limited to others. Stages are checked, not flags, so that `*` is no way round."""
    settings = order.context.settings
    stages = [request.choice.stage for request in requests]
    post_merge = run.selection.post_merge or any(stage.post_merge for stage in stages)
    for wanted, what, setting in (
        (run.debug, "`--debug`", "debug_users"),
        (run.high_priority, "`--high-priority`", "high_priority_users"),
        (post_merge, "`--post-merge` or its stages", "post_merge_users"),
        (any(stage.multi_gpu for stage in stages), "multi-GPU stages", "multi_gpu_users"),
    ):
        if wanted and not _among(order, getattr(settings, setting)):
            raise Refusal(refusals.restricted(order.comment.author, what, setting))


def from_outsider(order: CommandContext) -> bool:
    author = order.pull_request.author
    return author is None or not order.context.forge.can_write(order.pull_request.repository, author)


def check_outsider_may_run(order: CommandContext) -> None:
    settings = order.context.settings
    # Only Jenkins runs a job as another user than the bot's, away from its home.
    if settings.executor != "jenkins" and not settings.run_outsiders:
        raise Refusal(refusals.outsider_code())


def pin_commit(
    order: CommandContext,
    fetched: Fetched,
    command: str,
    named: str | None,
    *,
    outsider: bool,
    vouches: bool = False,
) -> str:
    """Give the commit that the commenter meant.

    A comment names no commit, and an outsider can push between a maintainer's review and our look. So their
    head counts only if we knew of it before the comment. A command that `vouches` for a commit, as an
    override does, is not passed on to anyone's later push.
    """
    head = order.pull_request.head
    if named is not None and order.context.terminal:
        commit = Git(fetched.path).resolve(named)
        if commit is None:
            raise Refusal(refusals.unknown_commit(named, head))
        return commit
    if named is None and order.context.terminal:
        return head

    with order.context.database.read() as session:
        query = select(SeenHead).filter_by(change_id=order.change.id).order_by(SeenHead.at, SeenHead.id)
        sightings = session.scalars(query).all()
    before = [
        s.commit for s in sightings if s.after_event < order.event_id and s.at <= order.comment.created_at
    ]
    if named is None:
        known = before[-1] if before else None
        first_seen = min((s.at for s in sightings if s.commit == head), default=None)
        pushed_since = (
            known not in (None, head) and first_seen is not None and first_seen > order.comment.created_at
        )
        # A review can be submitted after a push that its author has not seen.
        if order.comment.reviewed not in (None, head):
            known, pushed_since = order.comment.reviewed, True
        if (outsider and known != head) or (vouches and pushed_since):
            raise Refusal(
                refusals.head_moved(order.context.style, command, known=known, head=head, outsider=outsider)
            )
        return head

    git = Git(fetched.path)
    own = {
        head,
        *git.commits(reachable_from=head, but_not_from=fetched.branch_tip),
        *(s.commit for s in sightings),
    }
    matches = [commit for commit in own if commit.startswith(named.lower())]
    if not re.fullmatch("[0-9a-fA-F]{7,64}", named) or len(matches) != 1 or git.resolve(matches[0]) is None:
        raise Refusal(refusals.unknown_commit(named, head))
    if outsider and len(named) < len(head) and matches[0] not in before:
        raise Refusal(refusals.needs_full_sha(named))
    return matches[0]


def _among(order: CommandContext, users: Collection[str]) -> bool:
    return from_a_terminal(order.comment) or not users or order.comment.author.lower() in users
