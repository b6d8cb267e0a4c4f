"""Ends a pipeline: stores its verdict and queues its replies. Also updates the progress comment."""

from dataclasses import replace

from bot.forges.base import PushEvent
from bot.links import pipeline_url
from bot.pipeline_notes import AuditMiss, StageEntry
from bot.replies import commit_status, merge_queue, run_comments
from bot.service.context import ServiceContext
from bot.service.outbox.check_runs import queue_finished_check, queue_started_check
from bot.service.outbox.queueing import queue_comment, send_edit_now
from bot.service.plan.make_plan import eligibility
from bot.service.post_merge import notifications, waiver_probes
from bot.service.progress import coverage_overrides
from bot.service.progress.gates import gate_of, publish_gate, void_results
from bot.service.progress.observed_inputs import ObservedInputs
from bot.store.database import Session
from bot.store.inbox import add_event
from bot.store.jobs import jobs_started_by
from bot.store.models import Job, Pipeline
from bot.store.pipeline_view import pipeline_view
from bot.store.result_history import newest_evidence, retire_results_before
from bot.store.results import flake_counts
from bot.store.voiding import passes_like
from bot.views import PipelineView
from pipelines.planning.fingerprints import reuse_key
from pipelines.planning.verdict import REUSABLE, PipelineState


def start_key(pipeline: int) -> str:
    return f"pipeline:{pipeline}:start"


def end_key(pipeline: int) -> str:
    return f"pipeline:{pipeline}:end"


def linked_view(context: ServiceContext, session: Session, pipeline: Pipeline) -> PipelineView:
    return replace(pipeline_view(session, pipeline), url=pipeline_url(context.settings, pipeline.id))


def report_progress(
    context: ServiceContext, session: Session, pipeline: Pipeline, view: PipelineView | None = None
) -> None:
    queue_started_check(context, session, pipeline)
    if pipeline.command == "run":
        body = run_comments.progress(context.style, view or linked_view(context, session, pipeline))
        queue_comment(context, session, pipeline.change, key=start_key(pipeline.id), body=body)


def finish(context: ServiceContext, session: Session, pipeline: Pipeline, state: PipelineState) -> None:
    """Store a run's verdict, and queue its status and replies."""
    change = pipeline.change
    pipeline.state, pipeline.ended_at = state, context.now()
    # Merge groups may be waiting for it.
    change.dirty |= pipeline.command in ("merge-group", "post-merge")
    _count_gpu_time(context, session, pipeline)
    view = linked_view(context, session, pipeline)
    if state != "aborted":
        ObservedInputs(session, pipeline).note_findings()
        pipeline.notes = replace(
            pipeline.notes,
            tolerated=coverage_overrides.tolerated(pipeline),
            pauses=coverage_overrides.pauses(session, pipeline),
            flakes=flake_counts(session, change.repository, view),
            misses=_void_failed_audits(context, session, pipeline),
            nothing_left=_nothing_left(context, session, pipeline),
        )
        view = replace(view, notes=pipeline.notes)
    pipeline.summary = commit_status.ABORTED if state == "aborted" else commit_status.summary(view)

    gate = None
    if pipeline.decides:
        if state == "success":
            coverage_overrides.hold_or_store_overrides(context, session, pipeline)
            view = replace(view, notes=pipeline.notes)
        gate = gate_of(context, session, change, pipeline.commit)
        # Nothing waits for the status of a destroyed merge group, and statuses count against the rate limit.
        if pipeline.notes.stop_reason != "destroyed":
            publish_gate(context, session, change, pipeline.commit)
    queue_finished_check(context, session, pipeline, view, gate)

    if pipeline.command == "merge-group":
        if gate and gate.state == "failure" and pipeline.notes.stop_reason != "destroyed":
            body = merge_queue.failed(context.style, view, gate)
            queue_comment(context, session, change, key=end_key(pipeline.id), body=body, urgent=True)
        return
    if pipeline.command == "run":
        report_progress(context, session, pipeline, view)
        send_edit_now(context, session, start_key(pipeline.id))
        body = run_comments.verdict(
            context.style, view, gate, debug_seconds=context.settings.debug_minutes * 60
        )
        queue_comment(context, session, change, key=end_key(pipeline.id), body=body, urgent=True)
        return
    notifications.report_new_failures(context, session, pipeline, view)
    notifications.report_overrides(context, session, pipeline, view)
    waiver_probes.release_probes(context, session, pipeline)
    if change.pushed_meanwhile:
        change.pushed_meanwhile = False
        again = PushEvent(repository=change.repository, branch=change.name)
        add_event(session, change, again, key=f"after:{pipeline.id}", now=context.now())


def _count_gpu_time(context: ServiceContext, session: Session, pipeline: Pipeline) -> None:
    def seconds(job: Job) -> float:
        if job.submitted_at and not job.ended_at:
            # It is still being stopped, so it has no report yet.
            return (context.now() - job.submitted_at).total_seconds()
        return job.seconds

    jobs = jobs_started_by(session, pipeline)
    pipeline.gpu_seconds_spent = sum(job.gpus * seconds(job) for job in jobs)
    pipeline.gpu_seconds_saved = sum(
        shard.gpus * entry.result.seconds
        for shard in pipeline.shards
        for entry in shard.entries
        if entry.action == "reused" and entry.result
    )


def _void_failed_audits(
    context: ServiceContext, session: Session, pipeline: Pipeline
) -> tuple[AuditMiss, ...]:
    """Void the reusable results that failed when they were run again as an audit, and describe them."""
    misses = []
    for shard in pipeline.shards:
        for entry in shard.entries:
            if entry.audited and entry.result and entry.result.outcome == "failed":
                audited = entry.audited
                trail = pipeline.notes.audit_trails[audited.commit]
                misses.append(
                    AuditMiss(entry=StageEntry(shard.stage, entry.entry), since=audited.commit, trail=trail)
                )
                reason = f"failed an audit in pipeline {pipeline.id}"
                void_results(context, session, passes_like(audited), reason=reason)
                # Other pull requests may have left passes with the same gap.
                retire_results_before(session, entry.result)
    return tuple(misses)


def _nothing_left(context: ServiceContext, session: Session, pipeline: Pipeline) -> bool:
    """Return whether, after this partial run, a full run could reuse everything."""
    if pipeline.lacking is None or pipeline.state != "success":
        return False
    rules = eligibility(context, pipeline.base_branch, pipeline.tested_commit)
    evidence = newest_evidence(session, pipeline.change, set(map(reuse_key, pipeline.lacking)), rules)
    newest = (results[0] for results in evidence.values())
    return {one.fingerprint for one in newest if one.eligible and one.outcome in REUSABLE} >= set(
        pipeline.lacking
    )
