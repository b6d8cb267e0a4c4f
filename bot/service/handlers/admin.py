"""`stagebot admin kill` and `rerun`. They take their turn among a change's other events."""

from dataclasses import replace

from bot.commands.mistakes import Mistake
from bot.commands.model import RunCommand
from bot.commands.parsing import parse_comment
from bot.forges.base import Commented
from bot.replies import admin, refusals
from bot.service.context import Refusal
from bot.service.handlers import branches, pull_requests, runs
from bot.service.handlers.event_context import CommandContext, EventContext, reply_key
from bot.service.outbox import messages
from bot.service.progress.reconciler import stop_work
from bot.store.changes import running_pipeline
from bot.store.models import AdminCommand, Change, InboxEvent, Pipeline


def handle_admin_order(turn: EventContext, order: AdminCommand) -> None:
    if order.action == "kill":
        with turn.deciding() as (session, change):
            running = running_pipeline(session, change)
            # It may have ended since the order was given, and the next one was not meant.
            if running is not None and running.id == order.pipeline:
                stop_work(turn.context, session, change, reason="killed", by=order.who)
    elif turn.change.kind == "branch":
        branches.handle_push(turn, again=True)
    else:
        try:
            _rerun(turn, order)
        except Refusal as refusal:
            turn.reply(
                admin.not_rerun(turn.context.style, order.pipeline, who=order.who, reason=str(refusal))
            )


def _rerun(turn: EventContext, order: AdminCommand) -> None:
    """Give the pipeline's command again, on its commit, and with the rights of the one who gave it."""
    context = turn.context
    pull_request, change = pull_requests.refresh(turn)
    with context.database.read() as session:
        pipeline = session.get_one(Pipeline, order.pipeline)
        running = running_pipeline(session, change)
        source = session.get(InboxEvent, pipeline.event_id) if pipeline.event_id else None
        # A rerun of a rerun leads back to the comment.
        while source is not None and isinstance(source.event, AdminCommand):
            source = session.get(InboxEvent, session.get_one(Pipeline, source.event.pipeline).event_id)
    if not pull_request.open:
        raise Refusal(refusals.closed())
    if running is not None and running.id != pipeline.id:
        raise Refusal(admin.another_runs(context.style, running.id))
    if source is None or not isinstance(source.event, Commented):
        raise Refusal(admin.COMMAND_GONE)
    try:
        command = parse_comment(source.event.body)
    except Mistake as mistake:
        raise Refusal(refusals.mistake(context.style, mistake)) from None
    if not isinstance(command, RunCommand):
        raise Refusal(admin.COMMAND_GONE)
    again = CommandContext(
        context=context,
        change=change,
        event_id=turn.event_id,
        comment=source.event,
        pull_request=pull_request,
    )
    answer = runs.run(again, replace(command, commit=pipeline.commit))
    assert answer.pipeline is not None
    with context.database.write() as session:
        body = admin.rerun(context.style, pipeline.id, who=order.who, new=answer.pipeline)
        messages.say(
            context, session, session.get_one(Change, change.id), key=reply_key(turn.event_id), body=body
        )
