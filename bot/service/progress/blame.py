"""Finds out whose fault each failure is, by giving it the same trial on the merge base."""

from collections import defaultdict
from collections.abc import Collection, Sequence
from dataclasses import replace

from sqlalchemy import select
from sqlalchemy.orm import Session

from bot.service.context import ServiceContext
from bot.service.progress import base_jobs
from bot.service.progress.shard_states import failed, failures_of
from bot.store.models import Job, Pipeline, Result, Shard, ShardEntry
from bot.store.results import amend_result
from pipelines.planning import verdict
from pipelines.triage.causes import BaseTrial, id_on_base
from pipelines.worker.protocol.matching import containers, path_of
from pipelines.worker.protocol.model import Cause, EntryReport, EntrySpec, JobSpec, KnownFlake, TestReport
from pipelines.worker.protocol.signatures import same_error, signature

# Beyond this many failures a job's spec names their files, which keeps it small enough for Jenkins.
_MAX_IDS = 200


def find_causes(context: ServiceContext, session: Session, pipeline: Pipeline) -> bool:
    """Give causes to the failures that lack them, and say whether some still wait for the merge base."""
    # A job's failures share one trial, even if several stages wait for that job.
    by_job: dict[str, dict[ShardEntry, Shard]] = defaultdict(dict)
    for shard in pipeline.shards:
        for need in shard.needs:
            if need.result is not None and failed(need) and need.causes is None:
                by_job[need.result.job_id][need] = shard

    waiting = False
    for job_id, needs in by_job.items():
        job = session.get_one(Job, job_id)
        trial = next((need.base_job for need in needs if need.base_job), None)
        trial = trial or _earlier_trial(session, pipeline, needs)
        if trial is None and _worth_asking(pipeline, needs):
            shard = next(iter(needs.values()))
            builds = base_jobs.base_builds(context, session, pipeline, shard, "cause")
            if builds == "waiting":
                waiting = True
                continue
            if isinstance(builds, tuple):
                spec = _trial_spec(pipeline, shard, base_jobs.spec_on_base(pipeline, job, builds), needs)
                # Only a build is looked up again. The other results are of a part of their entries.
                kept = {need.entry: need.base_fingerprint or "" for need in needs if not shard.phase}
                fingerprints = {entry.text: kept.get(entry.text, "") for entry in spec.entries}
                trial = base_jobs.start(context, session, pipeline, spec, fingerprints, "cause")
        for need in needs:
            need.base_job = trial
        if trial is not None and trial.state != "ended":
            waiting = True
        else:
            _conclude(context, session, pipeline, job, trial, needs)
    return waiting


def _earlier_trial(session: Session, pipeline: Pipeline, needs: Collection[ShardEntry]) -> Job | None:
    """Give the trial that has already shown these very failures to be the change's, if there is one.

    It was made when they first failed, so it still holds. An outage that the base shared may be over.
    """
    trials = set()
    for need in needs:
        query = (
            select(ShardEntry)
            .join(Result, ShardEntry.result_id == Result.id)
            .join(Job, ShardEntry.base_job_id == Job.id)
            .where(Result.change_id == pipeline.change_id, Result.fingerprint == need.fingerprint)
            .where(Job.commit == pipeline.merge_base, Result.voided_at.is_(None))
        )
        earlier = session.scalar(query.order_by(ShardEntry.id.desc()).limit(1))
        if earlier is None or set((earlier.causes or {}).values()) != {"this_change"}:
            return None
        before = {test.id: test for test in failures_of(earlier)}
        for test in failures_of(need):
            old = before.get(test.id)
            if (
                old is None
                or not same_error(old, test)
                or test.attempts > old.attempts
                or test.trial.ever_passed
            ):
                return None
        trials.add(earlier.base_job)
    return trials.pop() if len(trials) == 1 else None


def _is_added(pipeline: Pipeline, test: TestReport) -> bool:
    return any(name in pipeline.notes.tests_added for name in containers(test.id))


def _worth_asking(pipeline: Pipeline, needs: dict[ShardEntry, Shard]) -> bool:
    notes = pipeline.notes
    if pipeline.merge_base is None or any(
        shard.stage in notes.stages_without_base for shard in needs.values()
    ):
        return False
    # A test that the change adds may be one that it removes, under another name, or meet an old fixture.
    failures = (test for need in needs for test in failures_of(need))
    return bool(notes.tests_removed) or any(t.in_fixture or not _is_added(pipeline, t) for t in failures)


def _trial_spec(pipeline: Pipeline, shard: Shard, spec: JobSpec, needs: Collection[ShardEntry]) -> JobSpec:
    """Have the merge base run its own tests of the job's entries, in its order, up to the last failure."""
    if spec.run is not None:
        return spec
    moved = pipeline.notes.moved_tests
    failures = [test for need in needs for test in failures_of(need)]
    asked = [
        replace(t, id=id_on_base(t.id, moved), message="", details="")
        for t in failures
        if not _is_added(pipeline, t)
    ]
    # A file that failed to import needs no test to run.
    ends = [test.id for test in asked if "::" in test.id]
    ends += pipeline.notes.tests_removed if len(asked) < len(failures) else ()
    ends += [path_of(id_on_base(t.id, moved)) for t in failures if t.in_fixture and _is_added(pipeline, t)]
    entries = _entries_on_base(shard, spec.entries)
    if any(path_of(test.id) in moved for test in failures):
        # A filter would look for the files' new names.
        entries = [replace(entry, only=None) for entry in entries]
    return replace(
        spec,
        entries=tuple(entries),
        compared=tuple(sorted(asked, key=lambda test: (-test.attempts, "::" in test.id))[:_MAX_IDS]),
        stop_after=tuple(dict.fromkeys(ends if len(ends) <= _MAX_IDS else map(path_of, ends))),
    )


def _entries_on_base(shard: Shard, entries: Sequence[EntrySpec]) -> list[EntrySpec]:
    """Give a job's entries as the merge base lists them, with those that the change took off the list."""
    own = {entry.text: entry for entry in entries}
    listed = {}
    for there in shard.base_entries or ():
        if here := own.get(there.spec.text):
            listed[here.text] = replace(
                there.spec, only=here.only, repeat=here.repeat, run_only=here.run_only
            )
        elif there.unlisted:
            listed[there.spec.text] = there.spec
    return [*listed.values(), *(entry for entry in entries if entry.text not in listed)]


def _conclude(
    context: ServiceContext,
    session: Session,
    pipeline: Pipeline,
    job: Job,
    trial: Job | None,
    needs: Collection[ShardEntry],
) -> None:
    def tests_of(one: Job | None) -> list[TestReport]:
        stored = session.scalars(select(Result.tests).filter_by(job_id=one.id)) if one else ()
        # A test that two entries hold may be left out of one, and run in the other.
        return sorted(
            (test for tests in stored for test in tests), key=lambda test: test.outcome != "deselected"
        )

    notes = pipeline.notes
    base = BaseTrial(tests_of(trial), here=[test.id for test in tests_of(job)], moved=notes.moved_tests)

    edited = {*notes.tests_added, *notes.tests_edited}
    known_flakes = set(job.spec.known_flakes)

    def blame(test: TestReport) -> Cause:
        cause = base.blame(test, added=_is_added(pipeline, test))
        # A test that has flaked with this error elsewhere may have passed on the merge base by luck.
        lucky = KnownFlake(test=test.id, signature=signature(test)) in known_flakes
        return (
            "unknown"
            if cause == "this_change" and lucky and edited.isdisjoint(containers(test.id))
            else cause
        )

    for need in needs:
        result = need.result
        assert result is not None
        on_base = {test.id: base.counterpart(test.id) for test in failures_of(need)}
        tests = tuple(_with_scope(test, on_base.get(test.id), trial) for test in result.tests)
        report = EntryReport(entry=result.entry, outcome=result.outcome, message=result.message, tests=tests)
        amend_result(
            session, result, verdict.excuse_base_flakes(report, on_base, edited=edited), now=context.now()
        )
        need.causes = {test.id: blame(test) for test in failures_of(need)} if failed(need) else None


def _with_scope(test: TestReport, there: TestReport | None, trial: Job | None) -> TestReport:
    """Widen what reproduces a failure to what the test needs in order to pass on the merge base."""
    if there is None or trial is None or there.outcome != "passed":
        return test
    if all(asked.id != there.id for asked in trial.spec.compared):
        return test
    return replace(test, trial=replace(test.trial, scope=there.trial.scope))
