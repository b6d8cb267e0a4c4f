"""Finds out which tests ran on the merge base, for `lost_tests`.

Where the merge base has no stored result, one job collects its tests and runs those that skip in the change.
A second job runs those that are missing in the change. Later runs on the same merge base reuse both results.
"""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from typing import Literal

from bot.service.context import ServiceContext
from bot.service.progress import base_jobs
from bot.store.database import Session
from bot.store.jobs import jobs_started_by
from bot.store.models import Job, Pipeline, Result, Shard
from bot.store.result_history import results_on_base
from pipelines.planning.model import BaseEntry
from pipelines.planning.reuse import oldest_reusable
from pipelines.worker.protocol.matching import containers, function_of, path_of
from pipelines.worker.protocol.spec_and_report import TestOutcome

# By test id.
Outcomes = Mapping[str, TestOutcome]
# `broken`: the merge base cannot build or set up, so no test runs there. `unavailable`: its machine failed.
BaseState = Literal["known", "waiting", "broken", "unavailable"]

# Beyond this many tests a job's spec names their functions or files, which keeps it small enough for Jenkins.
_MAX_IDS = 2_000
# One job collects, and one runs what is missing.
_MAX_JOBS = 2


def stored_outcomes(
    context: ServiceContext, session: Session, pipeline: Pipeline, entry: BaseEntry
) -> Outcomes | None:
    """Return an entry's tests on the merge base, or None. One that was only collected is `deselected`."""
    since = oldest_reusable(context.now(), context.settings.reuse_days)
    stored = results_on_base(session, pipeline.change, entry.fingerprint, since=since)
    # An earlier pipeline's incomplete result may have come from an outage, so it is not trusted.
    results = [result for result in stored if result.pipeline_id == pipeline.id or _lists_all_tests(result)]
    if not results:
        return None
    ran = {
        test.id: test.outcome for result in results for test in result.tests if test.outcome != "deselected"
    }
    return {test.id: ran.get(test.id, test.outcome) for test in results[-1].tests}


def run_on_base(
    context: ServiceContext,
    session: Session,
    pipeline: Pipeline,
    shard: Shard,
    wanted: Mapping[BaseEntry, Sequence[str]],
    *,
    like: Job,
) -> BaseState:
    """Start a job that collects these entries and runs these of their tests, unless one has been tried."""
    fingerprints = {entry.spec.text: entry.fingerprint for entry in wanted}
    # Another stage's job may cover the same entries.
    earlier = [
        job
        for job in jobs_started_by(session, pipeline)
        if job.purpose == "comparison"
        and not set(fingerprints.values()).isdisjoint(job.fingerprints.values())
    ]
    if any(job.state != "ended" for job in earlier):
        return "waiting"
    unanswered = [job for job in earlier if base_jobs.gave_no_answer(job)]
    if len(unanswered) > context.settings.infrastructure_retries or any(j.stop_requested_at for j in earlier):
        return "unavailable"
    answered = [job for job in earlier if job not in unanswered]
    if any(job.error for job in answered):
        return "broken"
    if sum(job.shard == shard.name for job in answered) >= _MAX_JOBS:
        return "known"

    builds = base_jobs.base_builds(context, session, pipeline, shard, "comparison")
    if not isinstance(builds, tuple):
        return builds
    spec = base_jobs.spec_on_base(pipeline, like, builds)
    entries = tuple(replace(entry.spec, run_only=_run_only(entry, tests)) for entry, tests in wanted.items())
    avoid = tuple(job.node for job in unanswered if job.node)
    spec = replace(spec, stage=shard.name, entries=entries, artifacts=(), avoid_nodes=avoid)
    job = base_jobs.start(context, session, pipeline, spec, fingerprints, "comparison")
    job.attempt = len(unanswered) + 1
    return "waiting"


def _lists_all_tests(result: Result) -> bool:
    failed_imports = (test for test in result.tests if test.outcome == "failed" and "::" not in test.id)
    return result.outcome != "error" and not any(failed_imports)


def _run_only(entry: BaseEntry, tests: Iterable[str]) -> tuple[str, ...]:
    """Return the tests that may be in the entry. If there are too many, return their functions or files."""
    paths = {path_of(target) for target in entry.spec.targets} or {"."}
    names = [test for test in tests if "." in paths or not paths.isdisjoint(containers(test))]
    for shorter in (function_of, path_of):
        names = names if len(names) <= _MAX_IDS else list(dict.fromkeys(map(shorter, names)))
    return tuple(dict.fromkeys(names))
