"""Handles `stagebot admin kill` and `rerun`, which are queued with a change's other events."""

from dataclasses import replace

from bot.commands.errors import CommandError
from bot.commands.model import RunCommand
from bot.commands.parsing import parse_comment
from bot.forges.base import CommentEvent
from bot.replies import admin_rerun, refusals
from bot.service.context import Refusal
from bot.service.handlers import branch_pushes, pull_requests, runs
from bot.service.handlers.event_context import CommandContext, EventContext
from bot.service.progress.reconciler import stop_work
from bot.store.models import AdminCommand, InboxEvent, Pipeline
from bot.store.pipelines import running_pipeline


def handle_admin_command(ctx: EventContext, admin_command: AdminCommand) -> None:
    if admin_command.action == "kill":
        with ctx.transaction() as (session, change):
            running = running_pipeline(session, change)
            # The pipeline may have ended since the command was given, and the next one must not be killed.
            if running is not None and running.id == admin_command.pipeline:
                stop_work(ctx.service, session, change, reason="killed", by=admin_command.who)
    elif ctx.change.kind == "branch":
        branch_pushes.handle_push(ctx, again=True)
    else:
        try:
            _rerun(ctx, admin_command)
        except Refusal as refusal:
            number, who = admin_command.pipeline, admin_command.who
            ctx.reply(admin_rerun.not_rerun(ctx.service.style, number, who=who, reason=str(refusal)))


def _rerun(ctx: EventContext, admin_command: AdminCommand) -> None:
    """Repeat the pipeline's command on its commit, with the rights of its original author."""
    service = ctx.service
    pull_request, change = pull_requests.refresh(ctx)
    with service.database.read() as session:
        pipeline = session.get_one(Pipeline, admin_command.pipeline)
        running = running_pipeline(session, change)
        source = session.get(InboxEvent, pipeline.event_id) if pipeline.event_id else None
        # A rerun of a rerun leads back to the comment.
        while source is not None and isinstance(source.event, AdminCommand):
            source = session.get(InboxEvent, session.get_one(Pipeline, source.event.pipeline).event_id)
    if not pull_request.open:
        raise Refusal(refusals.closed())
    if running is not None and running.id != pipeline.id:
        raise Refusal(admin_rerun.another_runs(service.style, running.id))
    if source is None or not isinstance(source.event, CommentEvent):
        raise Refusal(admin_rerun.COMMAND_GONE)
    try:
        command = parse_comment(source.event.body)
    except CommandError as mistake:
        raise Refusal(refusals.mistake(service.style, mistake)) from None
    if not isinstance(command, RunCommand):
        raise Refusal(admin_rerun.COMMAND_GONE)
    again = CommandContext(service, change, ctx.event_id, source.event, pull_request)
    result = runs.run(again, replace(command, commit=pipeline.commit))
    assert result.pipeline is not None
    with service.database.write() as session:
        body = admin_rerun.rerun(service.style, pipeline.id, who=admin_command.who, new=result.pipeline)
        ctx.queue_reply(session, body)
