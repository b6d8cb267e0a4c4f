"""Moves a pipeline on from what is stored. It touches only the database, and is safe to repeat."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Sequence
from dataclasses import replace

from sqlalchemy import select
from sqlalchemy.orm import Session

from bot.replies import stages
from bot.service import endings
from bot.service.context import Context
from bot.service.launching import new_job_id
from bot.store.changes import live_jobs, running_pipeline
from bot.store.models import Change, Job, Need, Pipeline, Result, Shard
from bot.views import StopReason
from pipelines.planning.gate import (
    BROKEN,
    UNFINISHED,
    ShardState,
    pipeline_state,
    proves_nothing,
    shard_state,
)
from pipelines.worker.protocol import EntryOutcome


def reconcile(context: Context, change_id: int) -> bool:
    """Advance the change's pipeline if one of its jobs has moved, and say whether one had."""
    with context.database.read() as session:
        if not session.scalar(select(Change.dirty).filter_by(id=change_id)):
            return False
    with context.database.write() as session:
        change = session.get_one(Change, change_id)
        change.dirty = False
        if pipeline := running_pipeline(session, change):
            advance(context, session, pipeline)
    return True


def advance(context: Context, session: Session, pipeline: Pipeline) -> None:
    _take_results(context, session, pipeline, may_retry=True)
    _judge(pipeline)
    if pipeline.fail_fast and any(s.state in BROKEN and not s.infrastructure for s in pipeline.shards):
        _give_up(context, pipeline, stages.FAIL_FAST)
    _release_next_phase(context, pipeline)

    state = pipeline_state([shard.state for shard in pipeline.shards])
    if state == "running":
        endings.report_progress(context, session, pipeline)
    else:
        endings.finish(context, session, pipeline, state)


def stop_work(
    context: Context,
    session: Session,
    change: Change,
    *,
    reason: StopReason,
    by: str = "",
    keep: Collection[str] = (),
) -> Pipeline | None:
    """End the change's running pipeline as aborted, stop its jobs but those in `keep`, and give it."""
    pipeline = running_pipeline(session, change)
    if pipeline is not None:
        _take_results(context, session, pipeline, may_retry=False)
        _judge(pipeline)
        for shard in pipeline.shards:
            if shard.state in UNFINISHED:
                shard.state, shard.note = "aborted", stages.STOPPED
        pipeline.notes = replace(pipeline.notes, stop_reason=reason, stopped_by=by)
        endings.finish(context, session, pipeline, "aborted")
    stop_jobs(context, (job for job in live_jobs(session, change) if job.id not in keep))
    return pipeline


def stop_jobs(context: Context, jobs: Iterable[Job]) -> None:
    for job in jobs:
        job.stop_requested_at = job.stop_requested_at or context.now()
        # A job that is ready may be on its way to the executor, so only the dispatcher can end it.
        if job.state == "blocked":
            job.state, job.ended_at = "ended", context.now()


def _take_results(context: Context, session: Session, pipeline: Pipeline, *, may_retry: bool) -> None:
    """Attach ended jobs' results to the needs that waited for them, and try again where that may help."""
    waiting: dict[Job, list[Need]] = defaultdict(list)
    for shard in pipeline.shards:
        for need in shard.needs if shard.state in UNFINISHED else ():
            if need.result is None and need.job is not None and need.job.state == "ended":
                waiting[need.job].append(need)

    for job, needs in waiting.items():
        results = {r.fingerprint: r for r in session.scalars(select(Result).filter_by(job_id=job.id))}
        unanswered, doubted = [], []
        for need in needs:
            result = results.get(need.fingerprint)
            if result is None:
                unanswered.append(need)
            elif may_retry and need.audited_id and result.outcome == "failed" and not need.rechecked:
                # One failure may be a flake, and a miss accuses the input rules.
                need.rechecked = True
                doubted.append(need)
            else:
                need.result = result
        retry = may_retry and job.infrastructure and job.stop_requested_at is None
        if unanswered and retry and job.attempt <= context.settings.infrastructure_retries:
            _run_again(context, session, pipeline, job, [*unanswered, *doubted], attempt=job.attempt + 1)
        elif doubted:
            _run_again(context, session, pipeline, job, doubted, attempt=job.attempt)


def _run_again(
    context: Context, session: Session, pipeline: Pipeline, job: Job, needs: Sequence[Need], *, attempt: int
) -> None:
    wanted = {need.fingerprint for need in needs}
    fingerprints = {entry: value for entry, value in job.fingerprints.items() if value in wanted}
    entries = tuple(entry for entry in job.spec.entries if entry.text in fingerprints)
    avoid = (*job.spec.avoid_nodes, job.node) if job.infrastructure and job.node else job.spec.avoid_nodes
    spec = replace(job.spec, id=new_job_id(), entries=entries, avoid_nodes=avoid)
    again = Job(
        id=spec.id,
        change_id=job.change_id,
        pipeline_id=pipeline.id,
        shard=job.shard,
        platform=job.platform,
        gpus=job.gpus,
        commit=job.commit,
        position=job.position,
        high_priority=job.high_priority,
        spec=spec,
        fingerprints=fingerprints,
        state="ready",
        attempt=attempt,
        created_at=context.now(),
    )
    session.add(again)
    for need in needs:
        need.job = again


def _outcome(need: Need) -> EntryOutcome | None:
    if need.action == "waived":
        return "waived"
    return need.result.outcome if need.result else None


def _jobs(shard: Shard) -> list[Job]:
    return list(dict.fromkeys(need.job for need in shard.needs if need.job is not None))


def _judge(pipeline: Pipeline) -> None:
    for shard in pipeline.shards:
        if shard.state in UNFINISHED:
            _judge_shard(shard)

    by_stage: dict[str, list[Shard]] = defaultdict(list)
    for shard in pipeline.shards:
        by_stage[shard.stage].append(shard)
    for shards in by_stage.values():
        outcomes = {_outcome(need) for shard in shards for need in shard.needs}
        all_passed = all(shard.state == "passed" for shard in shards)
        if all_passed and proves_nothing(outcomes) and outcomes != {"deselected"}:
            _mark(shards, "error", stages.NO_TEST_RAN)

    # A filter may find nothing in one stage, but not in all of them.
    testing = [shard for shard in pipeline.shards if shard.phase > 0]
    if {_outcome(need) for shard in testing for need in shard.needs} == {"deselected"}:
        _mark(testing, "error", stages.NO_TEST_MATCHED)


def _judge_shard(shard: Shard) -> None:
    jobs = _jobs(shard)
    if any(job.state != "ended" for job in jobs):
        shard.state = "running" if any(job.submitted_at for job in jobs) else "planned"
        return
    shard.state = shard_state([_outcome(need) for need in shard.needs])
    silent = [need.job for need in shard.needs if need.job is not None and _outcome(need) is None]
    if not silent:
        return
    if shard.state == "error" and all(job.stop_requested_at for job in silent):
        shard.state, shard.note = "aborted", stages.STOPPED
    else:
        shard.note = silent[0].error or stages.NO_REPORT
        shard.infrastructure = shard.state == "error" and silent[0].infrastructure


def _mark(shards: Iterable[Shard], state: ShardState, note: str) -> None:
    for shard in shards:
        shard.state, shard.note = state, note


def _give_up(context: Context, pipeline: Pipeline, note: str) -> None:
    unfinished = [shard for shard in pipeline.shards if shard.state in UNFINISHED]
    for shard in unfinished:
        shard.state, shard.note = "aborted" if shard.state == "running" else "not_run", note
    stop_jobs(context, (job for shard in unfinished for job in _jobs(shard) if job.state != "ended"))


def _release_next_phase(context: Context, pipeline: Pipeline) -> None:
    """Let the first unfinished phase start. A failure before it blocks it, with or without fail-fast."""
    phase = min((shard.phase for shard in pipeline.shards if shard.state in UNFINISHED), default=None)
    if phase is None:
        return
    earlier = [shard for shard in pipeline.shards if shard.phase < phase]
    if any(shard.state in (*BROKEN, "aborted") for shard in earlier):
        _give_up(context, pipeline, stages.EARLIER_PHASE)
        return
    built = {
        shard.stage: need.result.job_id
        for shard in earlier
        if not shard.phase
        for need in shard.needs
        if need.result
    }
    for shard in pipeline.shards:
        for job in _jobs(shard) if shard.phase == phase else ():
            if job.state == "blocked" and job.shard == shard.name:
                job.spec = replace(job.spec, needs=tuple(built[build] for build in shard.builds))
                job.state = "ready"
