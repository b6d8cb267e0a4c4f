"""Stores the results of jobs, and what follows from them: durations, test history and flake counts."""

from collections.abc import Sequence
from datetime import datetime

from sqlalchemy import insert, update
from sqlalchemy.orm import Session

from bot.store.changes import ensure_change
from bot.store.database import upsert
from bot.store.models import Change, Duration, Flake, Job, LatestResult, Pipeline, Result, TestRun
from bot.store.reusable_results import retire_old_results
from bot.store.test_names import remember_tests
from bot.views import PipelineView
from pipelines.planning.fingerprints import reuse_key
from pipelines.worker.protocol.compare_errors import signature
from pipelines.worker.protocol.spec_and_report import EntryReport


def record_results(session: Session, job: Job, reports: Sequence[EntryReport], *, now: datetime) -> None:
    owner = session.get_one(Change, job.change_id)
    if job.purpose != "verdict":
        # A result on the merge base is stored under the base branch, so that all pull requests can use it.
        # The parent of a merge group may not be on that branch yet.
        pipeline = session.get_one(Pipeline, job.pipeline_id)
        if not (pipeline.notes.group and pipeline.notes.group.parent):
            owner = ensure_change(session, owner.repository, "branch", pipeline.base_branch)
    results = [
        Result(
            change_id=owner.id,
            pipeline_id=job.pipeline_id,
            job_id=job.id,
            commit=job.commit,
            platform=job.platform,
            entry=report.entry,
            fingerprint=job.fingerprints[report.entry],
            reuse_key=reuse_key(job.fingerprints[report.entry]) if job.purpose == "verdict" else None,
            inputs=report.inputs if job.purpose == "verdict" else None,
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
    retire_old_results(
        session, Result.change_id == owner.id, {reuse_key(result.fingerprint) for result in results}
    )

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
        if result.outcome in ("passed", "deselected")
    ]
    upsert(session, LatestResult, latest, replace="result_id")
    upsert(session, Duration, durations, replace="seconds")
    _record_tests(session, job, results, repository=repository, now=now)


def _record_tests(
    session: Session, job: Job, results: Sequence[Result], *, repository: str, now: datetime
) -> None:
    # A test that belongs to two entries ran only once, so it gets one row.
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
    remember_tests(session, repository, tests)
    for _, test in tests.values():
        if test.outcome == "flaky":
            _count_flake(session, job, repository, test.id, now=now)


def amend_result(session: Session, result: Result, report: EntryReport, *, now: datetime) -> None:
    """Update a result after the run on the merge base, which may have shown a failed test to be flaky."""
    job = session.get_one(Job, result.job_id)
    repository = session.get_one(Change, result.change_id).repository
    for before, test in zip(result.tests, report.tests, strict=True):
        if before.outcome != test.outcome:
            run = update(TestRun).filter_by(result_id=result.id, test=test.id)
            # A test that belongs to two entries has a row under only one result, so it is counted once.
            if session.scalar(run.values(outcome="flaky", signature=signature(test)).returning(TestRun.id)):
                _count_flake(session, job, repository, test.id, now=now)
    result.outcome, result.message, result.tests = report.outcome, report.message, report.tests


def _count_flake(session: Session, job: Job, repository: str, test: str, *, now: datetime) -> None:
    key = {"repository": repository, "test": test, "sm": _sm(job)}
    earlier = session.get(Flake, key)
    count = earlier.count + 1 if earlier else 1
    session.merge(Flake(**key, count=count, last_at=now, last_pipeline_id=job.pipeline_id))


def _sm(job: Job) -> int:
    return (job.spec.sm or 0) if job.gpus else 0


def flake_counts(session: Session, repository: str, view: PipelineView) -> dict[str, int]:
    """Return, for each of a pipeline's flaky tests, how often it has been flaky on that SM."""
    flaky = [
        (test.id, shard.sm or 0) for shard in view.shards for test in shard.tests if test.outcome == "flaky"
    ]
    found = (session.get(Flake, (repository, *key)) for key in flaky)
    return {flake.test: flake.count for flake in found if flake}
