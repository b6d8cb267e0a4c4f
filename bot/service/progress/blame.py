"""Finds the cause of each failure, by running the same trial on the merge base."""

from collections import defaultdict
from collections.abc import Collection, Sequence
from dataclasses import replace

from bot.service.context import ServiceContext
from bot.service.progress import base_jobs
from bot.service.progress.observed_inputs import ObservedInputs
from bot.service.progress.shard_states import added_or_edited_tests, failed, failures_of
from bot.store.database import Session
from bot.store.models import Job, Pipeline, Shard, ShardEntry
from bot.store.result_history import last_entry_with_base_trial, results_of_job
from bot.store.results import amend_result
from pipelines.planning import verdict
from pipelines.triage.blame_rules import BaseTrial, id_on_base
from pipelines.worker.protocol.compare_errors import same_error, signature
from pipelines.worker.protocol.matching import containers, path_of
from pipelines.worker.protocol.spec_and_report import (
    Cause,
    EntryReport,
    EntrySpec,
    JobSpec,
    KnownFlake,
    TestReport,
)

# Beyond this many failures a job's spec names their files, which keeps it small enough for Jenkins.
_MAX_IDS = 200


def find_causes(context: ServiceContext, session: Session, pipeline: Pipeline) -> bool:
    """Set the causes of the failures that have none. Return whether some still wait for the merge base."""
    # A job's failures share one trial, even if several stages wait for that job.
    by_job: dict[str, dict[ShardEntry, Shard]] = defaultdict(dict)
    for shard in pipeline.shards:
        for entry in shard.entries:
            if entry.result is not None and failed(entry) and entry.causes is None:
                by_job[entry.result.job_id][entry] = shard

    waiting = False
    for job_id, entries in by_job.items():
        job = session.get_one(Job, job_id)
        trial = next((entry.base_job for entry in entries if entry.base_job), None)
        if _ran_ahead_in_queue(session, pipeline, job, entries):
            # The job itself is the trial without this change. Its own group may yet find a flake in it.
            owner = session.get_one(Pipeline, job.pipeline_id)
            if owner.notes.group and owner.state == "running":
                waiting = True
                continue
            trial = job
        trial = trial or _earlier_trial(session, pipeline, entries)
        if trial is None and _needs_base_trial(pipeline, entries):
            shard = next(iter(entries.values()))
            builds = base_jobs.base_builds(context, session, pipeline, shard, "cause")
            if builds == "waiting":
                waiting = True
                continue
            if isinstance(builds, tuple):
                spec = _trial_spec(pipeline, shard, base_jobs.spec_on_base(pipeline, job, builds), entries)
                # Only a build gets a fingerprint for later look-up, since the other entries run only in part.
                kept = {entry.entry: entry.base_fingerprint or "" for entry in entries if shard.is_build}
                fingerprints = {entry.text: kept.get(entry.text, "") for entry in spec.entries}
                trial = base_jobs.start(context, session, pipeline, spec, fingerprints, "cause")
        for entry in entries:
            entry.base_job = trial
        if trial is not None and trial.state != "ended":
            waiting = True
        else:
            _store_causes(context, session, pipeline, job, trial, entries)
    return waiting


def _ran_ahead_in_queue(
    session: Session, pipeline: Pipeline, job: Job, entries: Collection[ShardEntry]
) -> bool:
    """Return whether a group shares this job with one ahead or the base, and alters none of its inputs."""
    observed = ObservedInputs(session, pipeline)
    altered = (observed.is_altered(entry, entry.base_fingerprint) for entry in entries)
    return job.change_id != pipeline.change_id and not any(altered)


def _earlier_trial(session: Session, pipeline: Pipeline, entries: Collection[ShardEntry]) -> Job | None:
    """Return an earlier trial that blamed the change for these same failures, if there is one.

    Other verdicts are not reused: a failure that the base shared may have been an outage that is over.
    """
    trials = set()
    for entry in entries:
        earlier = last_entry_with_base_trial(session, pipeline, entry.fingerprint)
        if earlier is None or set((earlier.causes or {}).values()) != {"this_change"}:
            return None
        before = {test.id: test for test in failures_of(earlier)}
        for test in failures_of(entry):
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


def _is_among(test: TestReport, names: Collection[str]) -> bool:
    """Return whether `names` has the test, or the function, class or file that holds it."""
    return any(name in names for name in containers(test.id))


def _needs_base_trial(pipeline: Pipeline, entries: dict[ShardEntry, Shard]) -> bool:
    notes, added = pipeline.notes, pipeline.notes.tests_added
    if pipeline.merge_base is None or any(
        shard.stage in notes.stages_without_base for shard in entries.values()
    ):
        return False
    # An added test needs no trial, unless it may be a renamed one or it failed in an existing fixture.
    failures = (test for entry in entries for test in failures_of(entry))
    return bool(notes.tests_removed) or any(t.in_fixture or not _is_among(t, added) for t in failures)


def _trial_spec(pipeline: Pipeline, shard: Shard, spec: JobSpec, entries: Collection[ShardEntry]) -> JobSpec:
    """Return a spec that runs the job's entries on the merge base, in order, up to the last failed test."""
    if spec.run is not None:
        return spec
    moved, added = pipeline.notes.moved_tests, pipeline.notes.tests_added
    failures = [test for entry in entries for test in failures_of(entry)]
    asked = [
        replace(t, id=id_on_base(t.id, moved), message="", details="")
        for t in failures
        if not _is_among(t, added)
    ]
    # A file that failed to import needs no test to run.
    ends = [test.id for test in asked if "::" in test.id]
    ends += pipeline.notes.tests_removed if len(asked) < len(failures) else ()
    ends += [path_of(id_on_base(t.id, moved)) for t in failures if t.in_fixture and _is_among(t, added)]
    specs = _entries_on_base(shard, spec.entries)
    if any(path_of(test.id) in moved for test in failures):
        # A filter would look for the files' new names.
        specs = [replace(entry, only=None) for entry in specs]
    return replace(
        spec,
        entries=tuple(specs),
        compared=tuple(sorted(asked, key=lambda test: (-test.attempts, "::" in test.id))[:_MAX_IDS]),
        stop_after=tuple(dict.fromkeys(ends if len(ends) <= _MAX_IDS else map(path_of, ends))),
    )


def _entries_on_base(shard: Shard, entries: Sequence[EntrySpec]) -> list[EntrySpec]:
    """Return a job's entries as the merge base lists them, plus those that the change unlisted."""
    own = {entry.text: entry for entry in entries}
    listed = {}
    for there in shard.base_entries or ():
        if here := own.get(there.spec.text):
            listed[here.text] = replace(
                there.spec, only=here.only, repeat=here.repeat, run_only=here.run_only, audited=here.audited
            )
        elif there.unlisted:
            listed[there.spec.text] = there.spec
    return [*listed.values(), *(entry for entry in entries if entry.text not in listed)]


def _store_causes(
    context: ServiceContext,
    session: Session,
    pipeline: Pipeline,
    job: Job,
    trial: Job | None,
    entries: Collection[ShardEntry],
) -> None:
    notes = pipeline.notes
    base = BaseTrial(
        _tests_of(session, trial), here=[test.id for test in _tests_of(session, job)], moved=notes.moved_tests
    )

    edited = added_or_edited_tests(pipeline)
    known_flakes = set(job.spec.known_flakes)

    def blame(test: TestReport) -> Cause:
        cause = base.blame(test, added=_is_among(test, notes.tests_added))
        # A test that has flaked with this error elsewhere may have passed on the merge base by luck.
        lucky = KnownFlake(test=test.id, signature=signature(test)) in known_flakes
        return "unknown" if cause == "this_change" and lucky and not _is_among(test, edited) else cause

    for entry in entries:
        result = entry.result
        assert result is not None
        on_base = {test.id: base.counterpart(test.id) for test in failures_of(entry)}
        tests = tuple(_with_scope(test, on_base.get(test.id), trial) for test in result.tests)
        report = EntryReport(entry=result.entry, outcome=result.outcome, message=result.message, tests=tests)
        amend_result(
            session, result, verdict.excuse_base_flakes(report, on_base, edited=edited), now=context.now()
        )
        entry.causes = {test.id: blame(test) for test in failures_of(entry)} if failed(entry) else None


def _tests_of(session: Session, job: Job | None) -> list[TestReport]:
    tests = [test for result in results_of_job(session, job.id) for test in result.tests] if job else []
    # A test in two entries may be deselected in one and run in the other. The run comes last, and so counts.
    return sorted(tests, key=lambda test: test.outcome != "deselected")


def _with_scope(test: TestReport, there: TestReport | None, trial: Job | None) -> TestReport:
    """Return the failure with the scope (what must run with it) in which it passed on the merge base."""
    if there is None or trial is None or there.outcome != "passed":
        return test
    if all(asked.id != there.id for asked in trial.spec.compared):
        return test
    return replace(test, trial=replace(test.trial, scope=there.trial.scope))
