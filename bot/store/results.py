"""Stores results, and reads them back for people."""

from collections.abc import Sequence
from dataclasses import replace
from datetime import datetime

from sqlalchemy import insert, select
from sqlalchemy.orm import Session

from bot.store.changes import base_of
from bot.store.database import upsert
from bot.store.models import (
    Change,
    Duration,
    Flake,
    Job,
    LatestResult,
    Need,
    Pipeline,
    Result,
    Shard,
    TestRun,
)
from bot.views import EntryView, PipelineView, ShardView
from pipelines.worker.protocol import EntryReport, TestReport


def record_results(session: Session, job: Job, reports: Sequence[EntryReport], *, now: datetime) -> None:
    results = [
        Result(
            change_id=job.change_id,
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
    ]
    session.add_all(results)
    session.flush()
    if job.purpose != "verdict":
        return

    # A run of some of an entry's tests says nothing about the entry.
    narrowed = {entry.text for entry in job.spec.entries if entry.only is not None or entry.repeat > 1}
    whole = [result for result in results if result.entry not in narrowed]
    repository = session.get_one(Change, job.change_id).repository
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
    sm = (job.spec.sm or 0) if job.gpus else 0
    # A test that two entries hold has run once.
    tests = {test.id: (result, test) for result in results for test in result.tests}
    rows = [
        {
            "result_id": result.id,
            "repository": repository,
            "test": test.id,
            "sm": sm,
            "outcome": test.outcome,
            "seconds": test.seconds,
        }
        for result, test in tests.values()
    ]
    if rows:
        session.execute(insert(TestRun), rows)
    for _, test in tests.values():
        if test.outcome == "flaky":
            earlier = session.get(Flake, (repository, test.id, sm))
            count = earlier.count + 1 if earlier else 1
            session.merge(
                Flake(
                    repository=repository,
                    test=test.id,
                    sm=sm,
                    count=count,
                    last_at=now,
                    last_pipeline_id=job.pipeline_id,
                )
            )


def flake_counts(session: Session, repository: str, view: PipelineView) -> dict[str, int]:
    """Give, for each of a pipeline's flaky tests, how often it has been flaky on that SM."""
    flaky = [
        (test.id, shard.sm or 0) for shard in view.shards for test in shard.tests if test.outcome == "flaky"
    ]
    found = (session.get(Flake, (repository, *key)) for key in flaky)
    return {flake.test: flake.count for flake in found if flake}


def tests_on_base(session: Session, change: Change, platform: str, entry: str) -> Sequence[TestReport]:
    """Give the tests of the entry's latest result on the change's base branch."""
    base = base_of(session, change)
    latest = base and session.get(LatestResult, (base.id, platform, entry))
    return session.get_one(Result, latest.result_id).tests if latest else ()


def pipeline_view(session: Session, pipeline: Pipeline) -> PipelineView:
    query = select(Result.id, Result.tests).join(Need, Need.result_id == Result.id).join(Shard)
    rows = session.execute(query.where(Shard.pipeline_id == pipeline.id))
    tests = {row.id: row.tests for row in rows}

    def entry_view(need: Need, shard: Shard) -> EntryView:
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
            tests=[replace(t, cause=need.causes.get(t.id)) for t in tests[need.result.id]]
            if need.causes
            else tests[need.result.id],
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


def _stand_in(need: Need, shard: Shard) -> list[TestReport]:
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
