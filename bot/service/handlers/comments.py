"""A comment's way to its handler: parse, authorize, look the pull request up."""

from bot.commands.mistakes import Mistake
from bot.commands.model import Command, Help, Kill, Plan, ReusePipeline, Run, Skip, Status
from bot.commands.parsing import parse_arguments, parse_comment
from bot.forges.base import Commented
from bot.replies import refusals
from bot.replies.help import comment_help
from bot.service.context import Refusal
from bot.service.handlers import overrides, pull_requests, rights, runs
from bot.service.handlers.turn import Answer, Order, Turn


def handle_comment(turn: Turn, comment: Commented) -> Answer:
    context = turn.context
    command = _parse(comment)
    if command is None or comment.author.lower() == context.forge.login().lower():
        turn.ignore()
        return Answer()
    if not rights.may_command(context, comment):
        # The key makes this one comment however often they try, so that nobody can make the bot flood.
        turn.reply(refusals.no_rights(comment.author), key=f"no-rights:{turn.change.id}:{comment.author}")
        return Answer(refused=True)
    try:
        if isinstance(command, Mistake):
            raise Refusal(refusals.mistake(context.voice, command))
        if isinstance(command, Help):
            turn.reply(comment_help(context.voice, command.topic))
            return Answer()
        # A webhook may have been lost, so the pull request is brought up to date first.
        pull_request, change = pull_requests.refresh(turn)
        order = Order(
            context=context, change=change, event_id=turn.event_id, comment=comment, pull_request=pull_request
        )
        return _obey(order, command)
    except Refusal as refusal:
        turn.reply(refusals.refused(str(refusal)))
        return Answer(refused=True)


def _parse(comment: Commented) -> Command | Mistake | None:
    try:
        return (
            parse_comment(comment.body)
            if comment.arguments is None
            else parse_arguments(comment.arguments)[0]
        )
    except Mistake as mistake:
        return mistake


def _obey(order: Order, command: Run | Plan | Skip | ReusePipeline | Kill | Status) -> Answer:
    if not order.pull_request.open and not isinstance(command, Status | Kill):
        raise Refusal(refusals.closed())
    match command:
        case Run():
            return runs.run(order, command)
        case Plan():
            return runs.plan(order, command.run)
        case Kill():
            return runs.kill(order)
        case Status():
            return runs.status(order)
        case Skip():
            return overrides.skip(order, command)
        case ReusePipeline():
            return overrides.reuse_pipeline(order, command)
