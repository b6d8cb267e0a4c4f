"""Handles a comment: parses its command, checks the author's rights, and calls the command's handler."""

from bot.commands.errors import CommandError
from bot.commands.model import (
    Command,
    HelpCommand,
    KillCommand,
    PlanCommand,
    ReusePipelineCommand,
    RunCommand,
    SkipCommand,
    StatusCommand,
)
from bot.commands.parsing import parse_arguments, parse_comment
from bot.forges.base import CommentEvent
from bot.replies import refusals
from bot.replies.check_runs import outdated_check
from bot.replies.help import comment_help
from bot.service.context import Refusal
from bot.service.handlers import overrides, permissions, pull_requests, runs
from bot.service.handlers.event_context import CommandContext, CommandResult, EventContext
from bot.service.outbox.sending import forgotten_replies
from bot.store.inbox import other_versions
from bot.store.pipelines import last_obeyed_comment


def handle_comment(ctx: EventContext, comment: CommentEvent) -> CommandResult:
    service = ctx.service
    command = _parse(comment)
    if (
        command is None
        or (not service.terminal and comment.author.lower() == service.host.login().lower())
        or _is_edit_of_same_command(ctx, comment)
    ):
        ctx.ignore()
        return CommandResult()
    if not permissions.may_command(service, comment):
        # With this key there is one reply however often they try, so that a stranger cannot flood the thread.
        ctx.reply(refusals.no_rights(comment.author), key=f"no-rights:{ctx.change.id}:{comment.author}")
        return CommandResult(refused=True)
    answered = _answered_since_backup(ctx, comment)
    if comment.comment_id in answered:
        ctx.ignore()
        return CommandResult()
    try:
        if comment.objection is not None:
            raise Refusal(refusals.objection(comment.objection, comment.url))
        changes_state = isinstance(command, RunCommand | SkipCommand | ReusePipelineCommand | KillCommand)
        if changes_state and _is_overtaken(ctx, comment, answered):
            raise Refusal(refusals.overtaken(comment.url))
        if isinstance(command, CommandError):
            raise Refusal(refusals.mistake(service.style, command))
        if isinstance(command, HelpCommand):
            ctx.reply(comment_help(service.style, command.topic))
            return CommandResult()
        # A webhook may have been lost, so the pull request is brought up to date first.
        pull_request, change = pull_requests.refresh(ctx)
        if comment.clicked and comment.reviewed and comment.reviewed != pull_request.head:
            raise Refusal(outdated_check(service.style, checked=comment.reviewed, head=pull_request.head))
        ctx = CommandContext(service, change, ctx.event_id, comment, pull_request, answers=ctx.answers)
        return _obey(ctx, command)
    except Refusal as refusal:
        ctx.reply(refusals.refused(str(refusal)))
        return CommandResult(refused=True)


def _parse(comment: CommentEvent) -> Command | CommandError | None:
    try:
        if comment.arguments is None:
            return parse_comment(comment.body)
        return parse_arguments(comment.arguments)[0]
    except CommandError as mistake:
        return mistake


def _is_edit_of_same_command(ctx: EventContext, comment: CommentEvent) -> bool:
    """Return whether this is an edit that leaves the command as we saw it earlier."""
    if comment.objection is None:
        return False
    with ctx.service.database.read() as session:
        versions = other_versions(session, comment, ctx.change, ctx.event_id)
    # Compare by repr, since a `CommandError` is an exception and two exceptions are never equal.
    command = repr(_parse(comment))
    return any(repr(_parse(version)) == command for version in versions)


def _answered_since_backup(ctx: EventContext, comment: CommentEvent) -> set[str]:
    """Return the ids of the comments that the bot has answered since this one, unknown to the database.

    That happens after a restore from a backup.
    """
    if ctx.service.terminal:
        return set()
    forgotten = forgotten_replies(ctx.service, ctx.change, since=comment.created_at)
    return {reply.marker.answers for reply in forgotten if reply.marker.answers}


def _is_overtaken(ctx: EventContext, comment: CommentEvent, answered: set[str]) -> bool:
    """Return whether a later command has already been obeyed, which this one must not undo."""
    if ctx.service.terminal:
        return False
    with ctx.service.database.read() as session:
        last = last_obeyed_comment(session, ctx.change)
    if last is not None and last.created_at > comment.created_at:
        return True
    same_second = {last.comment_id} if last is not None and last.created_at == comment.created_at else set()
    return any(_has_later_id(other, comment.comment_id) for other in answered | same_second)


def _has_later_id(one: str, other: str) -> bool:
    """Compare two comment ids. Within one kind of comment, they grow with time."""
    (kind, _, number), (other_kind, _, other_number) = one.rpartition("-"), other.rpartition("-")
    return kind == other_kind and (len(number), number) > (len(other_number), other_number)


def _obey(
    ctx: CommandContext,
    command: RunCommand | PlanCommand | SkipCommand | ReusePipelineCommand | KillCommand | StatusCommand,
) -> CommandResult:
    if not ctx.pull_request.open and not isinstance(command, StatusCommand | KillCommand):
        raise Refusal(refusals.closed())
    match command:
        case RunCommand():
            return runs.run(ctx, command)
        case PlanCommand():
            return runs.plan(ctx, command.run)
        case KillCommand():
            return runs.kill(ctx)
        case StatusCommand():
            return runs.status(ctx)
        case SkipCommand():
            return overrides.skip(ctx, command)
        case ReusePipelineCommand():
            return overrides.reuse_pipeline(ctx, command)
