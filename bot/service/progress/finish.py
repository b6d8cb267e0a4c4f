"""What is stored and said as a pipeline moves and when it ends."""

from dataclasses import replace

from sqlalchemy import and_, select
from sqlalchemy.orm import Session

from bot.forges.base import BranchPushed
from bot.links import pipeline_url
from bot.replies import pipelines, statuses
from bot.service.context import ServiceContext
from bot.service.events import inbox
from bot.service.outbox import messages
from bot.service.plan.make_plan import eligibility
from bot.service.post_merge import notifications, waiver_probes
from bot.service.progress import coverage_overrides
from bot.service.progress.gates import gate_of, publish_gate, void_results
from bot.store.history import newest_evidence
from bot.store.models import Job, Pipeline, Result
from bot.store.results import flake_counts, pipeline_view
from bot.views import Miss, PipelineView, StageEntry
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
    if pipeline.command == "run":
        body = pipelines.progress(context.style, view or linked_view(context, session, pipeline))
        messages.say(context, session, pipeline.change, key=start_key(pipeline.id), body=body)


def finish(context: ServiceContext, session: Session, pipeline: Pipeline, state: PipelineState) -> None:
    """Store a run's verdict, and queue all that follows from it."""
    change = pipeline.change
    pipeline.state, pipeline.ended_at = state, context.now()
    _count_gpu_time(context, session, pipeline)
    view = linked_view(context, session, pipeline)
    if state != "aborted":
        pipeline.notes = replace(
            pipeline.notes,
            tolerated=coverage_overrides.tolerated(pipeline),
            pauses=coverage_overrides.pauses(session, pipeline),
            flakes=flake_counts(session, change.repository, view),
            misses=_void_misses(context, session, pipeline),
            nothing_left=_nothing_left(context, session, pipeline),
        )
        view = replace(view, notes=pipeline.notes)
    pipeline.summary = statuses.ABORTED if state == "aborted" else statuses.summary(view)

    gate = None
    if pipeline.decides:
        if state == "success":
            coverage_overrides.hold_or_store_overrides(context, session, pipeline)
            view = replace(view, notes=pipeline.notes)
        gate = gate_of(context, session, change, pipeline.commit)
        publish_gate(context, session, change, pipeline.commit)

    if pipeline.command == "run":
        report_progress(context, session, pipeline, view)
        messages.hurry(context, session, start_key(pipeline.id))
        body = pipelines.verdict(context.style, view, gate, debug_seconds=context.settings.debug_minutes * 60)
        messages.say(context, session, change, key=end_key(pipeline.id), body=body, urgent=True)
        return
    notifications.report_new_failures(context, session, pipeline, view)
    notifications.report_debts(context, session, pipeline, view)
    waiver_probes.release(context, session, pipeline)
    if change.pushed_meanwhile:
        change.pushed_meanwhile = False
        again = BranchPushed(repository=change.repository, branch=change.name)
        inbox.store(session, change, again, key=f"after:{pipeline.id}", now=context.now())


def _count_gpu_time(context: ServiceContext, session: Session, pipeline: Pipeline) -> None:
    def seconds(job: Job) -> float:
        # One that is still being stopped has no report yet.
        return (
            job.seconds
            if job.ended_at or not job.submitted_at
            else (context.now() - job.submitted_at).total_seconds()
        )

    jobs = session.scalars(select(Job).filter_by(pipeline_id=pipeline.id))
    pipeline.gpu_seconds_spent = sum(job.gpus * seconds(job) for job in jobs)
    pipeline.gpu_seconds_saved = sum(
        shard.gpus * need.result.seconds
        for shard in pipeline.shards
        for need in shard.needs
        if need.action == "reused" and need.result
    )


def _void_misses(context: ServiceContext, session: Session, pipeline: Pipeline) -> tuple[Miss, ...]:
    misses = []
    for shard in pipeline.shards:
        for need in shard.needs:
            if need.audited and need.result and need.result.outcome == "failed":
                audited = need.audited
                trail = pipeline.notes.audit_trails[audited.commit]
                misses.append(
                    Miss(entry=StageEntry(shard.stage, need.entry), since=audited.commit, trail=trail)
                )
                same_claim = and_(
                    Result.change_id == audited.change_id,
                    Result.fingerprint == audited.fingerprint,
                    Result.outcome.in_(REUSABLE),
                )
                void_results(
                    context, session, same_claim, reason=f"failed an audit in pipeline {pipeline.id}"
                )
    return tuple(misses)


def _nothing_left(context: ServiceContext, session: Session, pipeline: Pipeline) -> bool:
    if pipeline.lacking is None or pipeline.state != "success":
        return False
    rules = eligibility(context, pipeline.base_branch, pipeline.commit)
    evidence = newest_evidence(session, pipeline.change, pipeline.lacking, rules)
    return all(key in evidence and evidence[key].outcome in REUSABLE for key in pipeline.lacking)
