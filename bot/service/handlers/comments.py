"""A comment's way to its handler: parse, authorize, look the pull request up."""

from sqlalchemy import select

from bot.commands.mistakes import Mistake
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
from bot.forges.base import Commented, HostedForge, Thread
from bot.replies import refusals
from bot.replies.help import comment_help
from bot.service.context import Refusal
from bot.service.events.inbox import comment_key
from bot.service.handlers import overrides, permissions, pull_requests, runs
from bot.service.handlers.event_context import CommandContext, CommandResult, EventContext
from bot.store.changes import forgotten_replies, last_obeyed_comment
from bot.store.models import InboxEvent


def handle_comment(turn: EventContext, comment: Commented) -> CommandResult:
    context = turn.context
    command = _parse(comment)
    if (
        command is None
        or comment.author.lower() == context.forge.login().lower()
        or _repeats_itself(turn, comment)
    ):
        turn.ignore()
        return CommandResult()
    if not permissions.may_command(context, comment):
        # The key makes this one comment however often they try, so that nobody can make the bot flood.
        turn.reply(refusals.no_rights(comment.author), key=f"no-rights:{turn.change.id}:{comment.author}")
        return CommandResult(refused=True)
    answered = _answered_but_forgotten(turn, comment)
    if comment.comment_id in answered:
        turn.ignore()
        return CommandResult()
    try:
        if comment.objection is not None:
            raise Refusal(refusals.objection(comment.objection, comment.url))
        if isinstance(
            command, RunCommand | SkipCommand | ReusePipelineCommand | KillCommand
        ) and _is_overtaken(turn, comment, answered):
            raise Refusal(refusals.overtaken(comment.url))
        if isinstance(command, Mistake):
            raise Refusal(refusals.mistake(context.style, command))
        if isinstance(command, HelpCommand):
            turn.reply(comment_help(context.style, command.topic))
            return CommandResult()
        # A webhook may have been lost, so the pull request is brought up to date first.
        pull_request, change = pull_requests.refresh(turn)
        order = CommandContext(
            context=context,
            change=change,
            event_id=turn.event_id,
            answers=turn.answers,
            comment=comment,
            pull_request=pull_request,
        )
        return _obey(order, command)
    except Refusal as refusal:
        turn.reply(refusals.refused(str(refusal)))
        return CommandResult(refused=True)


def _parse(comment: Commented) -> Command | Mistake | None:
    try:
        return (
            parse_comment(comment.body)
            if comment.arguments is None
            else parse_arguments(comment.arguments)[0]
        )
    except Mistake as mistake:
        return mistake


def _repeats_itself(turn: EventContext, comment: Commented) -> bool:
    """Say whether this is an edit that leaves a command as it was when we saw it earlier."""
    if comment.objection is None:
        return False
    key = comment_key(comment)
    earlier = select(InboxEvent.event).where(
        InboxEvent.change_id == turn.change.id,
        InboxEvent.id != turn.event_id,
        (InboxEvent.key == key)
        | (InboxEvent.key.startswith(f"{key}:", autoescape=True) & (InboxEvent.id < turn.event_id)),
    )
    with turn.context.database.read() as session:
        versions = session.scalars(earlier).all()
    # A mistake is an exception, and two of those are never equal.
    command = repr(_parse(comment))
    return any(isinstance(version, Commented) and repr(_parse(version)) == command for version in versions)


def _answered_but_forgotten(turn: EventContext, comment: Commented) -> set[str]:
    """Give the comments that the bot answered after this one was made, although the database does not know.

    That happens after a restore from a backup.
    """
    forge = turn.context.forge
    if not isinstance(forge, HostedForge):
        return set()
    thread = Thread(repository=comment.repository, number=comment.number)
    replies = forge.replies(thread, since=comment.created_at)
    with turn.context.database.read() as session:
        forgotten = forgotten_replies(session, turn.change, replies)
    return {reply.marker.answers for reply in forgotten if reply.marker.answers}


def _is_overtaken(turn: EventContext, comment: Commented, answered: set[str]) -> bool:
    """Say whether a later command has been obeyed already, which this one must not undo."""
    if turn.context.terminal:
        return False
    with turn.context.database.read() as session:
        last = last_obeyed_comment(session, turn.change)
    if last is not None and last.created_at > comment.created_at:
        return True
    same_second = {last.comment_id} if last is not None and last.created_at == comment.created_at else set()
    return any(_has_later_id(other, comment.comment_id) for other in answered | same_second)


def _has_later_id(one: str, other: str) -> bool:
    """Ids of one kind of comment grow with time."""
    (kind, _, number), (other_kind, _, other_number) = one.rpartition("-"), other.rpartition("-")
    return kind == other_kind and (len(number), number) > (len(other_number), other_number)


def _obey(
    order: CommandContext,
    command: RunCommand | PlanCommand | SkipCommand | ReusePipelineCommand | KillCommand | StatusCommand,
) -> CommandResult:
    if not order.pull_request.open and not isinstance(command, StatusCommand | KillCommand):
        raise Refusal(refusals.closed())
    match command:
        case RunCommand():
            return runs.run(order, command)
        case PlanCommand():
            return runs.plan(order, command.run)
        case KillCommand():
            return runs.kill(order)
        case StatusCommand():
            return runs.status(order)
        case SkipCommand():
            return overrides.skip(order, command)
        case ReusePipelineCommand():
            return overrides.reuse_pipeline(order, command)
