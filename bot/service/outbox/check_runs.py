"""Queues each pipeline's check run, which only an App can write. The commit status stays the gate."""

from dataclasses import replace

from bot.forges.base import CheckConclusion, CheckRun, CommitStatus
from bot.forges.markers import check_run_id
from bot.links import pipeline_url
from bot.replies import check_runs, commit_status, run_comments
from bot.replies.markup import code, paragraphs
from bot.service.context import StoreContext
from bot.service.outbox.queueing import queue_check
from bot.store.database import Session
from bot.store.models import Change, Pipeline
from bot.store.outbox import find_message
from bot.store.pipeline_view import pipeline_view
from bot.store.pipelines import deciding_pipeline
from bot.views import Gate, PipelineView
from pipelines.planning.verdict import GateState


def queue_started_check(context: StoreContext, session: Session, pipeline: Pipeline) -> None:
    """Show that a pipeline runs. Progress is left to the comment, since every update costs a write."""
    if _is_on(context) and pipeline.state == "running" and find_message(session, _key(pipeline)) is None:
        summary = context.style.triggered(pipeline_view(session, pipeline, loaded=()))
        title = f"{context.style.pipeline(pipeline.id)}: {commit_status.RUNNING}"
        _queue(context, session, pipeline, _new_check(context, pipeline, title=title, summary=summary))


def queue_finished_check(
    context: StoreContext, session: Session, pipeline: Pipeline, view: PipelineView, gate: Gate | None
) -> None:
    """Report a pipeline's verdict. `gate` is None if the pipeline does not set the gate."""
    if not _is_on(context):
        return
    annotations = check_runs.annotations(view)
    too_many = len(annotations) > check_runs.MAX_ANNOTATIONS
    summary = paragraphs(
        check_runs.too_many_annotations(len(annotations)) if too_many else None,
        # The gate is left to the title, which follows it when it changes.
        run_comments.verdict(context.style, view, None, debug_seconds=context.settings.debug_minutes * 60),
    )
    title = gate.description if gate else f"{context.style.pipeline(pipeline.id)}: {pipeline.summary}"
    check = replace(
        _new_check(context, pipeline, title=title, summary=summary),
        annotations=tuple(annotations[: check_runs.MAX_ANNOTATIONS]),
    )
    _queue(context, session, pipeline, _concluded(check, pipeline, gate.state if gate else None))


def queue_refused_check(context: StoreContext, session: Session, pipeline: Pipeline, reply: str) -> None:
    """Report a pipeline that failed before it had a plan."""
    if _is_on(context):
        title = f"{context.style.pipeline(pipeline.id)}: {pipeline.summary}"
        check = _new_check(context, pipeline, title=title, summary=reply)
        _queue(context, session, pipeline, _concluded(check, pipeline, None))


def follow_gate(
    context: StoreContext, session: Session, change: Change, commit: str, status: CommitStatus
) -> None:
    """Keep a passed pipeline's check green only while the gate is. An override gets its check here."""
    pipeline = deciding_pipeline(session, change, commit) if _is_on(context) else None
    if pipeline is None or pipeline.state != "success":
        return
    message = find_message(session, _key(pipeline))
    check = message.check if message else None
    if check is None and pipeline.command in ("skip", "reuse-pipeline"):
        check = _new_check(context, pipeline, title="", summary=code(pipeline.summary))
    elif check is None or check.conclusion is None:
        # It has only just ended, and its report follows.
        return
    concluded = _concluded(check, pipeline, status.state)
    if concluded.conclusion != check.conclusion:
        _queue(context, session, pipeline, replace(concluded, title=status.description))


def _is_on(context: StoreContext) -> bool:
    return bool(context.settings.github_app_id) and not context.terminal


def _key(pipeline: Pipeline) -> str:
    return f"pipeline:{pipeline.id}:check"


def _queue(context: StoreContext, session: Session, pipeline: Pipeline, check: CheckRun) -> None:
    queue_check(context, session, pipeline.change, key=_key(pipeline), commit=pipeline.commit, check=check)


def _new_check(context: StoreContext, pipeline: Pipeline, *, title: str, summary: str) -> CheckRun:
    names = check_runs.check_names(context.settings.status_context)
    full_name = names.post_merge if pipeline.change.kind == "branch" else names.full
    return CheckRun(
        name=full_name if pipeline.decides else names.partial,
        external_id=check_run_id(pipeline.id, pipeline.created_at),
        title=title,
        summary=summary,
        url=pipeline_url(context.settings, pipeline.id),
        merge_commit=pipeline.merge_commit,
    )


def _concluded(check: CheckRun, pipeline: Pipeline, gate: GateState | None) -> CheckRun:
    conclusion: CheckConclusion = "action_required"
    if pipeline.state == "failure":
        conclusion = "failure"
    elif pipeline.state == "aborted":
        conclusion = "cancelled"
    elif pipeline.state == "success" and gate in (None, "success"):
        conclusion = "success"
    # The button stands for a comment, and no comment starts a branch's or a merge group's pipeline.
    offers_rerun = conclusion != "success" and pipeline.change.kind == "pull_request"
    return replace(check, conclusion=conclusion, offers_rerun=offers_rerun)
