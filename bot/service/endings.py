"""What is stored and said as a pipeline moves and when it ends."""

from dataclasses import replace

from sqlalchemy import and_, select
from sqlalchemy.orm import Session

from bot.forges.base import BranchPushed
from bot.replies import pipelines, plans, statuses
from bot.service import inbox, outbox
from bot.service.context import Context
from bot.service.gates import gate_of, publish_gate, void_results
from bot.service.planning import eligibility
from bot.store.history import newest_evidence
from bot.store.models import Override, Pipeline, Result
from bot.store.results import pipeline_view, tests_on_base
from bot.views import Listed, Miss, PipelineView
from pipelines.planning.gate import PipelineState
from pipelines.planning.reuse import REUSABLE


def start_key(pipeline: int) -> str:
    return f"pipeline:{pipeline}:start"


def end_key(pipeline: int) -> str:
    return f"pipeline:{pipeline}:end"


def report_progress(
    context: Context, session: Session, pipeline: Pipeline, view: PipelineView | None = None
) -> None:
    if pipeline.command == "run":
        body = pipelines.progress(context.voice, view or pipeline_view(session, pipeline))
        outbox.say(context, session, pipeline.change, key=start_key(pipeline.id), body=body)


def finish(context: Context, session: Session, pipeline: Pipeline, state: PipelineState) -> None:
    """Store a run's verdict, and queue all that follows from it."""
    change = pipeline.change
    pipeline.state, pipeline.ended_at = state, context.now()
    view = pipeline_view(session, pipeline)
    if state != "aborted":
        pipeline.notes = replace(
            pipeline.notes,
            now_skipped=_now_skipped(session, pipeline, view),
            misses=_void_misses(context, session, pipeline),
            nothing_left=_nothing_left(context, session, pipeline),
        )
        view = replace(view, notes=pipeline.notes)
    pipeline.summary = statuses.ABORTED if state == "aborted" else statuses.summary(view)

    gate = None
    if pipeline.decides:
        if state == "success":
            _account_for_lost_coverage(context, session, pipeline)
        gate = gate_of(context, session, change, pipeline.commit)
        publish_gate(context, session, change, pipeline.commit)

    report_progress(context, session, pipeline, view)
    outbox.hurry(context, session, start_key(pipeline.id))
    if pipeline.command == "run" or state == "failure":
        body = pipelines.verdict(context.voice, view, gate, debug_seconds=context.settings.debug_minutes * 60)
        outbox.say(context, session, change, key=end_key(pipeline.id), body=body, commit=pipeline.commit)
    if pipeline.command == "post-merge":
        _report_debts(context, session, pipeline, view)
    if change.pushed_meanwhile:
        change.pushed_meanwhile = False
        again = BranchPushed(repository=change.repository, branch=change.name)
        inbox.store(session, change, again, key=f"after:{pipeline.id}", now=context.now())


def _now_skipped(session: Session, pipeline: Pipeline, view: PipelineView) -> tuple[str, ...]:
    """Find the tests that skip here and passed on the base, or of which an edited file leaves that open."""
    edited = set(pipeline.notes.edited_tests)
    found = []
    for shard in view.shards:
        for entry in shard.entries:
            skipped = [test.id for test in entry.tests if test.outcome == "skipped"]
            if not skipped:
                continue
            before = {
                t.id: t.outcome for t in tests_on_base(session, pipeline.change, shard.platform, entry.entry)
            }
            found += [
                test
                for test in skipped
                if (before[test] == "passed" if test in before else test.partition("::")[0] in edited)
            ]
    return tuple(dict.fromkeys(found))


def _account_for_lost_coverage(context: Context, session: Session, pipeline: Pipeline) -> None:
    given_up = pipeline.notes.given_up
    if not given_up:
        return
    if not pipeline.may_override:
        pipeline.hold = pipeline.hold or "needs_override"
        return
    session.add(
        Override(
            pipeline_id=pipeline.id,
            kind="coverage",
            who=pipeline.requested_by,
            reason="\n".join(given_up),
            commit=pipeline.commit,
            unproven=list(pipeline.notes.entries_removed),
            created_at=context.now(),
        )
    )


def _void_misses(context: Context, session: Session, pipeline: Pipeline) -> tuple[Miss, ...]:
    misses = []
    for shard in pipeline.shards:
        for need in shard.needs:
            if need.rechecked and need.audited and need.result and need.result.outcome == "failed":
                audited = need.audited
                trail = pipeline.notes.audit_trails[audited.commit]
                misses.append(Miss(entry=Listed(shard.stage, need.entry), since=audited.commit, trail=trail))
                same_claim = and_(
                    Result.change_id == audited.change_id,
                    Result.fingerprint == audited.fingerprint,
                    Result.outcome.in_(REUSABLE),
                )
                void_results(
                    context, session, same_claim, reason=f"failed an audit in pipeline {pipeline.id}"
                )
    return tuple(misses)


def _nothing_left(context: Context, session: Session, pipeline: Pipeline) -> bool:
    if pipeline.lacking is None or pipeline.state != "success":
        return False
    rules = eligibility(context, pipeline.base_branch, pipeline.commit)
    evidence = newest_evidence(session, pipeline.change, pipeline.lacking, rules)
    return all(key in evidence and evidence[key].outcome in REUSABLE for key in pipeline.lacking)


def _report_debts(context: Context, session: Session, pipeline: Pipeline, view: PipelineView) -> None:
    for override in session.scalars(select(Override).filter_by(paid_by_id=pipeline.id)).all():
        if view.state == "aborted":
            override.paid_by_id = None
            continue
        body = plans.debt_report(context.voice, view, override=override.pipeline_id, owed=override.unproven)
        outbox.say(context, session, override.pipeline.change, key=f"debt:{override.id}", body=body)
