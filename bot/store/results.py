"""Stores results, and reads them back for people."""

from collections.abc import Sequence
from datetime import datetime
from functools import cache
from itertools import chain

from sqlalchemy import insert, select, update
from sqlalchemy.orm import Session

from bot.store.changes import ensure_change
from bot.store.database import upsert
from bot.store.models import (
    Change,
    Duration,
    Flake,
    Job,
    LatestResult,
    Pipeline,
    Result,
    Shard,
    ShardEntry,
    TestRun,
)
from bot.views import EntryView, PipelineView, ShardView
from pipelines.triage.causes import with_blame
from pipelines.worker.protocol.model import EntryReport, TestReport
from pipelines.worker.protocol.signatures import signature


def record_results(session: Session, job: Job, reports: Sequence[EntryReport], *, now: datetime) -> None:
    owner = session.get_one(Change, job.change_id)
    if job.purpose != "verdict":
        # What the merge base did serves all of its branch's pull requests.
        branch = session.get_one(Pipeline, job.pipeline_id).base_branch
        owner = ensure_change(session, owner.repository, "branch", branch)
    results = [
        Result(
            change_id=owner.id,
            pipeline_id=job.pipeline_id,
            job_id=job.id,
            commit=job.commit,
            platform=job.platform,
            entry=report.entry,
            fingerprint=job.fingerprints[report.entry],
            outcome=report.outcome,
            vouches=job.purpose == "verdict",
            message=report.message,
            seconds=report.seconds,
            tests=report.tests,
            created_at=now,
        )
        for report in reports
        # An entry that the job only imported has no fingerprint.
        if report.entry in job.fingerprints
    ]
    session.add_all(results)
    session.flush()
    if job.purpose != "verdict":
        return

    # A run of some of an entry's tests says nothing about the entry.
    narrowed = {entry.text for entry in job.spec.entries if entry.is_narrowed}
    whole = [result for result in results if result.entry not in narrowed]
    repository = owner.repository
    latest = [
        {"change_id": job.change_id, "platform": job.platform, "entry": result.entry, "result_id": result.id}
        for result in whole
    ]
    durations = [
        {"repository": repository, "platform": job.platform, "entry": result.entry, "seconds": result.seconds}
        for result in whole
        if result.outcome == "passed"
    ]
    upsert(session, LatestResult, latest, replace="result_id")
    upsert(session, Duration, durations, replace="seconds")
    _record_tests(session, job, results, repository=repository, now=now)


def _record_tests(
    session: Session, job: Job, results: Sequence[Result], *, repository: str, now: datetime
) -> None:
    # A test that two entries hold has run once.
    tests = {test.id: (result, test) for result in results for test in result.tests}
    rows = [
        {
            "result_id": result.id,
            "repository": repository,
            "test": test.id,
            "sm": _sm(job),
            "outcome": test.outcome,
            "seconds": test.seconds,
            "signature": signature(test) if test.outcome == "flaky" else None,
        }
        for result, test in tests.values()
    ]
    if rows:
        session.execute(insert(TestRun), rows)
    for _, test in tests.values():
        if test.outcome == "flaky":
            _count_flake(session, job, repository, test.id, now=now)


def amend_result(session: Session, result: Result, report: EntryReport, *, now: datetime) -> None:
    """Store a result again after its trial on the merge base, which may have shown a failure to be flaky."""
    job, repository = (
        session.get_one(Job, result.job_id),
        session.get_one(Change, result.change_id).repository,
    )
    for before, test in zip(result.tests, report.tests, strict=True):
        if before.outcome != test.outcome:
            run = update(TestRun).filter_by(result_id=result.id, test=test.id)
            # A test that two entries hold has one row, and is counted once.
            if session.scalar(run.values(outcome="flaky", signature=signature(test)).returning(TestRun.id)):
                _count_flake(session, job, repository, test.id, now=now)
    result.outcome, result.message, result.tests = report.outcome, report.message, report.tests


def _count_flake(session: Session, job: Job, repository: str, test: str, *, now: datetime) -> None:
    earlier = session.get(Flake, (repository, test, _sm(job)))
    count = earlier.count + 1 if earlier else 1
    session.merge(
        Flake(
            repository=repository,
            test=test,
            sm=_sm(job),
            count=count,
            last_at=now,
            last_pipeline_id=job.pipeline_id,
        )
    )


def _sm(job: Job) -> int:
    return (job.spec.sm or 0) if job.gpus else 0


def flake_counts(session: Session, repository: str, view: PipelineView) -> dict[str, int]:
    """Give, for each of a pipeline's flaky tests, how often it has been flaky on that SM."""
    flaky = [
        (test.id, shard.sm or 0) for shard in view.shards for test in shard.tests if test.outcome == "flaky"
    ]
    found = (session.get(Flake, (repository, *key)) for key in flaky)
    return {flake.test: flake.count for flake in found if flake}


def pipeline_view(session: Session, pipeline: Pipeline) -> PipelineView:
    query = select(Result.id, Result.tests).join(ShardEntry, ShardEntry.result_id == Result.id).join(Shard)
    rows = session.execute(query.where(Shard.pipeline_id == pipeline.id))
    tests = {row.id: row.tests for row in rows}

    @cache
    def ran_with(job: str) -> tuple[str, ...]:
        entries = session.get_one(Job, job).spec.entries
        patterns = (
            entry.only.patterns if entry.only and entry.only.patterns else [entry.text] for entry in entries
        )
        return tuple(dict.fromkeys(chain.from_iterable(patterns)))

    def entry_view(need: ShardEntry, shard: Shard) -> EntryView:
        adopted = need.job is not None and need.job.pipeline_id != pipeline.id
        if need.result is None:
            waived = need.action == "waived"
            return EntryView(
                entry=need.entry,
                action=need.action,
                why=need.why,
                outcome="waived" if waived else None,
                adopted=adopted,
                tests=_stand_in(need, shard),
            )
        return EntryView(
            entry=need.entry,
            action=need.action,
            why=need.why,
            outcome=need.result.outcome,
            message=need.result.message,
            seconds=need.result.seconds,
            source=need.result.pipeline_id if need.action == "reused" else None,
            adopted=adopted,
            tests=[with_blame(t, need.causes) for t in tests[need.result.id]]
            if need.causes
            else tests[need.result.id],
            ran_with=ran_with(need.result.job_id) if need.result.outcome == "failed" else (),
        )

    def shard_view(shard: Shard) -> ShardView:
        jobs = list(dict.fromkeys(need.job for need in shard.needs if need.job and need.job.submitted_at))
        return ShardView(
            name=shard.name,
            stage=shard.stage,
            platform=shard.platform,
            sm=shard.sm,
            phase=shard.phase,
            gpus=shard.gpus,
            state=shard.state,
            note=shard.note,
            entries=[entry_view(need, shard) for need in shard.needs],
            jobs=[job.id for job in jobs],
            debug_command=next((job.debug_command for job in jobs if job.debug_command), None),
        )

    return PipelineView(
        number=pipeline.id,
        command=pipeline.command,
        commit=pipeline.commit,
        base_branch=pipeline.base_branch,
        state=pipeline.state,
        requested_by=pipeline.requested_by,
        invocation_url=pipeline.invocation_url,
        gpu_seconds_spent=pipeline.gpu_seconds_spent,
        gpu_seconds_saved=pipeline.gpu_seconds_saved,
        shards=[shard_view(shard) for shard in pipeline.shards],
        notes=pipeline.notes,
    )


def _stand_in(need: ShardEntry, shard: Shard) -> list[TestReport]:
    """Let an entry from which nothing was collected stand for its tests."""
    if need.action == "waived":
        return [TestReport(id=need.entry, outcome="waived")]
    if shard.infrastructure:
        return [TestReport(id=need.entry, outcome="failed", cause="infrastructure", message=shard.note)]
    return []


def has_moved(session: Session, pipeline: Pipeline, view: PipelineView) -> bool:
    """Say whether a state differs from the view's, which is much cheaper than making a new view."""
    states = session.scalars(select(Shard.state).filter_by(pipeline_id=pipeline.id).order_by(Shard.id)).all()
    return (pipeline.state, states) != (view.state, [shard.state for shard in view.shards])
