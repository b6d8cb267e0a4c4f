"""Finds out whose fault each failure is: from stored results, or by running those tests on the merge base."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import replace

from sqlalchemy.orm import Session

from bot.service.context import Context
from bot.service.jobs import add_job
from bot.service.judging import failed
from bot.service.planning import artifacts_exist, oldest_usable
from bot.store.history import results_on_base
from bot.store.models import Job, Need, Pipeline, Result, Shard
from pipelines.triage.causes import BaseRun
from pipelines.worker.matching import containers, path_of
from pipelines.worker.protocol import Cause, TestFilter, TestReport

# Beyond this many failures in an entry, their files run on the base, which keeps the job's spec small.
_MAX_IDS = 200


def diagnose(context: Context, session: Session, pipeline: Pipeline) -> bool:
    """Give causes to the failures that lack them, and say whether some still wait for a job."""
    waiting = False
    for shard in pipeline.shards:
        doubts: dict[Need, list[str]] = {}
        for need in shard.needs:
            if not failed(need) or need.causes is not None:
                continue
            need.base_job = need.base_job or _twins_job(pipeline, need)
            if need.base_job is not None and need.base_job.state != "ended":
                waiting = True
                continue
            causes = _causes(context, session, pipeline, need)
            if None in causes.values() and need.base_job is None and need.base_fingerprint:
                doubts[need] = [test for test, cause in causes.items() if cause is None]
            else:
                need.causes = {test: cause or "unknown" for test, cause in causes.items()}
        if doubts:
            waiting |= _ask_the_base(context, session, pipeline, shard, doubts)
    return waiting


def _twins_job(pipeline: Pipeline, need: Need) -> Job | None:
    """Give the job that already asks the base about this result for another stage, if there is one."""
    others = (other for shard in pipeline.shards for other in shard.needs if other.result is need.result)
    return next((other.base_job for other in others if other.base_job), None)


def _on_base(context: Context, session: Session, pipeline: Pipeline, need: Need) -> Sequence[Result]:
    if need.base_fingerprint is None:
        return ()
    found = results_on_base(session, pipeline.change, need.base_fingerprint, since=oldest_usable(context))
    # Where the change leaves an entry's inputs alone, its own failures have this fingerprint too. Only a run
    # on the merge base itself shows whether the input rules were right about that.
    own = (
        result
        for result in found
        if result.change_id == pipeline.change_id and result.commit != pipeline.merge_base
    )
    hearsay: set[Result | None] = {result for result in own if result.outcome == "failed"}
    if failed(need):
        hearsay.add(need.result)
    return [result for result in found if result not in hearsay]


def _causes(context: Context, session: Session, pipeline: Pipeline, need: Need) -> dict[str, Cause | None]:
    assert need.result is not None
    results = _on_base(context, session, pipeline, need)
    base = BaseRun(test for result in results for test in result.tests)
    # A whole run, or one that was asked for these very tests, also shows which tests do not exist there.
    complete = any(result.vouches or result.job_id == need.base_job_id for result in results)
    added = set(pipeline.notes.tests_added)

    def cause(test: TestReport) -> Cause | None:
        if test.cause in ("timeout", "crash", "infrastructure"):
            return test.cause
        if not added.isdisjoint(containers(test.id)):
            return "this_change"
        return base.cause(test) or ("this_change" if complete else None)

    return {test.id: cause(test) for test in need.result.tests if test.outcome == "failed"}


def _ask_the_base(
    context: Context, session: Session, pipeline: Pipeline, shard: Shard, doubts: Mapping[Need, Sequence[str]]
) -> bool:
    """Run these tests on the merge base, once its builds are there. Say whether an answer can still come."""
    builds = [need for other in pipeline.shards if other.stage in shard.builds for need in other.needs]
    built = [_base_build(context, session, pipeline, need) for need in builds]
    if None in built:
        if all(
            job or (need.base_job and need.base_job.state != "ended")
            for need, job in zip(builds, built, strict=True)
        ):
            return True
        for need in doubts:
            causes = _causes(context, session, pipeline, need)
            need.causes = {test: cause or "unknown" for test, cause in causes.items()}
        return False

    by_job: dict[str, dict[Need, Sequence[str]]] = defaultdict(dict)
    for need, tests in doubts.items():
        assert need.result is not None
        # Alone, a test that needs an earlier one would fail on the base too, and so be let through.
        by_job[need.result.job_id][need] = _after_earlier(need.result, tests) if pipeline.tolerant else tests
    for asked in by_job.values():
        _start(context, session, pipeline, asked, builds=tuple(filter(None, built)))
    return True


def _after_earlier(result: Result, tests: Sequence[str]) -> list[str]:
    """Give these tests, with those that ran before them in their files."""
    wanted = set(tests)
    last = {path_of(test.id): place for place, test in enumerate(result.tests) if test.id in wanted}
    return [test.id for place, test in enumerate(result.tests) if place <= last.get(path_of(test.id), -1)]


def _base_build(context: Context, session: Session, pipeline: Pipeline, need: Need) -> str | None:
    """Give the job that holds a build's artifacts for the merge base; start one if none has been tried."""
    for result in reversed(_on_base(context, session, pipeline, need)):
        job = session.get_one(Job, result.job_id)
        if result.outcome == "passed" and artifacts_exist(context, job.id, job.artifacts):
            return job.id
    if need.base_job is None and need.result is not None and need.base_fingerprint:
        _start(context, session, pipeline, {need: ()}, builds=())
    return None


def _start(
    context: Context,
    session: Session,
    pipeline: Pipeline,
    asked: Mapping[Need, Sequence[str]],
    *,
    builds: tuple[str, ...],
) -> None:
    """Start, on the merge base, a job like the one that these needs' results came from."""
    result = next(iter(asked)).result
    assert result is not None and pipeline.merge_base is not None
    model = session.get_one(Job, result.job_id)
    by_entry = {need.entry: tests for need, tests in asked.items()}
    # An entry keeps its `repeat`: one pass on the base would blame the change for an old flake.
    entries = tuple(
        replace(entry, only=None if model.spec.run else _only(by_entry[entry.text]))
        for entry in model.spec.entries
        if entry.text in by_entry
    )
    spec = replace(
        model.spec,
        commit=pipeline.merge_base,
        entries=entries,
        needs=builds,
        retry_seconds=0,
        debug_seconds=0,
    )
    fingerprints = {need.entry: need.base_fingerprint or "" for need in asked}
    job = add_job(
        session, pipeline, spec, fingerprints, position=model.position, now=context.now(), purpose="cause"
    )
    job.state = "ready"
    for need in asked:
        need.base_job = job


def _only(tests: Sequence[str]) -> TestFilter:
    ids = tests if len(tests) <= _MAX_IDS else map(path_of, tests)
    return TestFilter(ids=tuple(dict.fromkeys(ids)))
