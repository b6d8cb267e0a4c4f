"""Who may give which command, and on which commit."""

import re
from collections.abc import Collection, Iterable, Sequence

from bot.commands.model import RunCommand
from bot.forges.base import CommentEvent, FetchedRepository, PullRequest
from bot.replies import refusals
from bot.service.context import Refusal, ServiceContext
from bot.service.handlers.event_context import CommandContext
from bot.store.inbox import seen_heads
from pipelines.catalog.model import Stage
from pipelines.git import Git
from pipelines.planning.planner import StageRequest


def from_a_terminal(comment: CommentEvent) -> bool:
    """Return whether it comes from someone with a shell on this machine, whom no limit could stop."""
    return comment.arguments is not None


def may_command(service: ServiceContext, comment: CommentEvent) -> bool:
    allowed = from_a_terminal(comment) or comment.author.lower() in service.settings.allowed_users
    return allowed or service.forge.can_write(comment.repository, comment.author)


def may_override(ctx: CommandContext) -> bool:
    return _is_listed(ctx, ctx.service.settings.policy(ctx.pull_request.base_branch).override_users)


def check_override(ctx: CommandContext) -> None:
    if not may_override(ctx):
        raise Refusal(refusals.restricted(ctx.comment.author, "overrides on this branch", "override_users"))


def check_run(ctx: CommandContext, run: RunCommand, requests: Sequence[StageRequest]) -> None:
    """Refuse what the commenter may not use. Stages are checked, not flags, so `*` cannot evade this."""
    settings = ctx.service.settings
    stages = [request.selected.stage for request in requests]
    post_merge = run.selection.post_merge or any(stage.post_merge for stage in stages)
    for wanted, what, setting in (
        (run.debug, "`--debug`", "debug_users"),
        (run.high_priority, "`--high-priority`", "high_priority_users"),
        (post_merge, "`--post-merge` or its stages", "post_merge_users"),
        (any(stage.multi_gpu for stage in stages), "multi-GPU stages", "multi_gpu_users"),
    ):
        if wanted and not _is_listed(ctx, getattr(settings, setting)):
            raise Refusal(refusals.restricted(ctx.comment.author, what, setting))


def from_outsider(service: ServiceContext, pull_request: PullRequest) -> bool:
    author = pull_request.author
    return author is None or not service.forge.can_write(pull_request.repository, author)


def check_outsider_may_run(service: ServiceContext, stages: Iterable[Stage]) -> None:
    """Refuse unless all stages run on Jenkins. Other jobs run as the bot's user, and share its network."""
    settings = service.settings
    executors = {stage.platform.executor or settings.executor for stage in stages}
    if executors - {"jenkins"} and not settings.run_outsiders:
        raise Refusal(refusals.outsider_code())


def pin_commit(
    ctx: CommandContext,
    fetched: FetchedRepository,
    command: str,
    named: str | None,
    *,
    outsider: bool,
    vouches: bool = False,
) -> str:
    """Return the commit that the commenter meant, or refuse if the head has moved since.

    A comment names no commit, and an outsider can push between a maintainer's review and our handling of it.
    So an outsider's head counts only if we knew of it before the comment. A command that `vouches` for a
    commit, as an override does, never applies to a later push, whoever made it.
    """
    head = ctx.pull_request.head
    if named is not None and ctx.service.terminal:
        commit = Git(fetched.path).resolve(named)
        if commit is None:
            raise Refusal(refusals.unknown_commit(named, head))
        return commit
    if named is None and ctx.service.terminal:
        return head

    with ctx.service.database.read() as session:
        heads = seen_heads(session, ctx.change)
    before = [
        seen.commit for seen in heads if seen.after_event < ctx.event_id and seen.at <= ctx.comment.created_at
    ]
    if named is None:
        head_then = before[-1] if before else None
        first_seen = min((seen.at for seen in heads if seen.commit == head), default=None)
        pushed_since = (
            head_then not in (None, head) and first_seen is not None and first_seen > ctx.comment.created_at
        )
        # A review can be submitted after a push that its author has not seen.
        if ctx.comment.reviewed not in (None, head):
            head_then, pushed_since = ctx.comment.reviewed, True
        if (outsider and head_then != head) or (vouches and pushed_since):
            raise Refusal(
                refusals.head_moved(ctx.service.style, command, known=head_then, head=head, outsider=outsider)
            )
        return head

    git = Git(fetched.path)
    own = {
        head,
        *git.commits(reachable_from=head, but_not_from=fetched.branch_tip),
        *(seen.commit for seen in heads),
    }
    matches = [commit for commit in own if commit.startswith(named.lower())]
    if not re.fullmatch("[0-9a-fA-F]{7,64}", named) or len(matches) != 1 or git.resolve(matches[0]) is None:
        raise Refusal(refusals.unknown_commit(named, head))
    if outsider and len(named) < len(head) and matches[0] not in before:
        raise Refusal(refusals.needs_full_sha(named))
    return matches[0]


def _is_listed(ctx: CommandContext, users: Collection[str]) -> bool:
    return from_a_terminal(ctx.comment) or not users or ctx.comment.author.lower() in users
