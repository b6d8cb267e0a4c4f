"""Compares each stage's tests with the merge base's, to find those that no longer run."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from functools import cache

from bot.service.context import ServiceContext
from bot.service.progress.base_tests import Outcomes, run_on_base, stored_outcomes
from bot.service.progress.observed_inputs import ObservedInputs
from bot.store.database import Session
from bot.store.models import Job, Pipeline, Result, Shard
from bot.store.sandbox_history import SandboxHistory, is_sandboxed
from pipelines.planning import verdict
from pipelines.planning.model import BaseEntry
from pipelines.planning.verdict import LostTests
from pipelines.triage.blame_rules import id_on_base
from pipelines.worker.protocol.matching import function_of

_OutcomesOnBase = Mapping[BaseEntry, Outcomes | None]


def find_lost_tests(
    context: ServiceContext, session: Session, pipeline: Pipeline, *, may_start_jobs: bool
) -> bool:
    """Note what the ended stages have lost, or return True if the answer waits for a job on the merge base.

    Without `may_start_jobs`, use only stored results.
    """
    by_stage: dict[str, list[Shard]] = defaultdict(list)
    for shard in pipeline.shards if pipeline.merge_base else ():
        by_stage[shard.stage].append(shard)
    stages = [shards for shards in by_stage.values() if _is_complete(shards)]
    lost, states, observed = LostTests(), {}, ObservedInputs(session, pipeline)
    for shards in stages:
        entries = _changed_entries(session, shards, observed)
        on_base = {entry: stored_outcomes(context, session, pipeline, entry) for entry in entries}
        if not on_base:
            continue
        here = _outcomes_with_moved_tests(pipeline, shards, stages)
        found = _lost(pipeline, on_base if may_start_jobs else _only_tests_that_ran(on_base), here)
        lost |= found
        if may_start_jobs and (wanted := _tests_to_run_on_base(on_base, here, found)):
            job = session.get_one(Job, _results(shards)[0].job_id)
            states[shards[0].stage] = run_on_base(context, session, pipeline, shards[0], wanted, like=job)
    if "waiting" in states.values():
        return True
    skips = (test for shards in stages for test in _skipped_in_sandbox(session, pipeline, shards))
    # A skip that the merge base does not have is the change's doing.
    named = {*lost.unexplained, *lost.skipped}
    hidden = tuple(test for test in dict.fromkeys(skips) if test not in named)
    pipeline.notes = replace(
        pipeline.notes,
        lost=lost | LostTests(unexplained=hidden),
        skipped_in_sandbox=hidden,
        now_skipped=lost.skipped,
        base_unavailable=tuple(name for name, state in states.items() if state == "unavailable"),
        base_broken=tuple(name for name, state in states.items() if state == "broken"),
    )
    return False


def _skipped_in_sandbox(session: Session, pipeline: Pipeline, shards: Sequence[Shard]) -> list[str]:
    """List a stage's skipped tests that last passed in a job without a sandbox."""
    job = session.get_one(Job, _results(shards)[0].job_id)
    if not is_sandboxed(job):
        return []
    tests = [test for result in _results(shards) for test in result.tests]
    ran = {test.id for test in tests if test.outcome != "skipped"}
    history = SandboxHistory(session, pipeline, shards[0].stage, job)
    return [test.id for test in tests if test.id not in ran and history.passed_only_outside(test.id)]


def _is_complete(shards: Sequence[Shard]) -> bool:
    """Return whether the stage runs tests, and each of its entries has a result that lists them."""
    entries = [entry for shard in shards for entry in shard.entries if entry.action != "waived"]
    return bool(entries) and all(
        entry.result and entry.result.outcome != "error" and entry.entry != shards[0].stage
        for entry in entries
    )


def _results(shards: Sequence[Shard]) -> list[Result]:
    return [entry.result for shard in shards for entry in shard.entries if entry.result]


def _changed_entries(
    session: Session, shards: Sequence[Shard], observed: ObservedInputs
) -> Iterator[BaseEntry]:
    """Yield the merge base's entries whose inputs the change alters, except those that it waives."""
    here = {entry.entry: entry for shard in shards for entry in shard.entries}
    listed = [entry for shard in shards for entry in shard.base_entries or ()]
    if shards[0].base_entries is None:
        specs_of = cache(lambda job: {spec.text: spec for spec in session.get_one(Job, job).spec.entries})
        for text, entry in here.items():
            if entry.result and entry.base_fingerprint and observed.is_altered(entry, entry.base_fingerprint):
                spec = replace(specs_of(entry.result.job_id)[text], audited=False)
                listed.append(BaseEntry(spec=spec, fingerprint=entry.base_fingerprint))
    for base_entry in dict.fromkeys(listed):
        own = here.get(base_entry.spec.text)
        if own is None or (own.action != "waived" and observed.is_altered(own, base_entry.fingerprint)):
            yield base_entry


def _outcomes(pipeline: Pipeline, shards: Sequence[Shard]) -> Outcomes:
    """Return a stage's tests, by their ids on the merge base."""
    tests = [test for result in _results(shards) for test in result.tests]
    # A test in two entries has run if either ran it.
    tests.sort(key=lambda test: test.outcome != "skipped")
    return {id_on_base(test.id, pipeline.notes.moved_tests): test.outcome for test in tests}


def _outcomes_with_moved_tests(
    pipeline: Pipeline, shards: Sequence[Shard], stages: Sequence[Sequence[Shard]]
) -> Outcomes:
    """Add the tests that ran in other stages on the same kind of machine: one that moved is not lost."""
    elsewhere = {
        test: outcome
        for other in stages
        if other is not shards and (other[0].platform, other[0].gpus) == (shards[0].platform, shards[0].gpus)
        for test, outcome in _outcomes(pipeline, other).items()
        if outcome != "skipped"
    }
    return {**elsewhere, **_outcomes(pipeline, shards)}


def _only_tests_that_ran(on_base: _OutcomesOnBase) -> _OutcomesOnBase:
    return {
        entry: {test: outcome for test, outcome in (tests or {}).items() if outcome != "deselected"}
        for entry, tests in on_base.items()
    }


def _lost(pipeline: Pipeline, on_base: _OutcomesOnBase, here: Outcomes) -> LostTests:
    notes = pipeline.notes
    edited = (id_on_base(path, notes.moved_tests) for path in notes.edited_files)
    tests = [
        (entry, test, outcome) for entry, found in on_base.items() for test, outcome in (found or {}).items()
    ]
    tests.sort(key=lambda row: row[2] != "deselected")
    return verdict.lost_tests(
        {test: outcome for _, test, outcome in tests},
        here,
        touched_files={*edited, *notes.moved_tests.values()},
        removed={
            *notes.tests_removed,
            *notes.deleted_files,
            *(id_on_base(name, notes.moved_tests) for name in notes.tests_edited),
            *(test for entry, test, _ in tests if entry.unlisted),
        },
    )


def _tests_to_run_on_base(
    on_base: _OutcomesOnBase, here: Outcomes, lost: LostTests
) -> dict[BaseEntry, list[str]]:
    """Return, by entry, the tests that are skipped or missing here and have not run on the merge base."""
    doubtful = {*lost.unexplained, *lost.skipped}
    wanted = {}
    for entry, tests in on_base.items():
        if tests is None:
            wanted[entry] = [test for test in here if here[test] == "skipped"]
        elif not_run := [test for test in tests if test in doubtful and tests[test] == "deselected"]:
            # If the ids of a test's cases change from run to run, only its function can be named.
            changed = {function_of(test) for test in here if test not in tests}
            wanted[entry] = [function_of(test) if function_of(test) in changed else test for test in not_run]
    return wanted
