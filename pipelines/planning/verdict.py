"""Every rule that decides whether a commit is green, as pure functions.

The rules build on each other, and the file follows their order:

1. An entry's outcome must be backed by its tests.
2. Entries decide a shard's state, and shards decide the pipeline's.
3. Tests that ran on the merge base must not silently stop running.
4. The gate is green if the pipeline passed and nothing holds it.

Missing information never counts as a pass. One rule lives elsewhere: the worker decides whether a failure is
a flake while it retries the test (`pipelines/worker/supervisor/flake_rules.py`).
"""

from collections import Counter
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Literal, NamedTuple

from pipelines.worker.protocol.compare_errors import same_error
from pipelines.worker.protocol.matching import containers, function_of, path_of
from pipelines.worker.protocol.spec_and_report import (
    Cause,
    EntryOutcome,
    EntryReport,
    TestOutcome,
    TestReport,
)

ShardState = Literal["planned", "running", "passed", "failed", "error", "aborted", "not_run"]
# `incomplete` means that nothing failed, but a stage could not run.
PipelineState = Literal["running", "success", "failure", "incomplete", "aborted"]
GateState = Literal["success", "pending", "failure"]
# Why the gate stays pending although the pipeline passed. `voided` means that a result which the pipeline
# relied on was invalidated later. `hold` explains the others.
Hold = Literal["voided", "behind", "lost_tests", "not_compared", "needs_override"]
GateReason = Literal["untested", "pipeline", "override", "retargeted", "group_unproven", Hold]

UNFINISHED: tuple[ShardState, ...] = ("planned", "running")
BROKEN: tuple[ShardState, ...] = ("failed", "error")
# `skipped` is not reusable: an entry whose tests all skipped has proven nothing.
REUSABLE: tuple[EntryOutcome, ...] = ("passed", "waived", "deselected")
# `failed` counts as having run. Otherwise, dropping a test that fails on the base would be a silent waiver.
_RAN: tuple[TestOutcome, ...] = ("passed", "flaky", "failed")


# 1. Entries


def verify_outcome(entry: EntryReport, *, is_command: bool, narrowed: bool) -> EntryReport:
    """Return the entry with an outcome that its tests support, whatever the job reported.

    A failed test fails the entry, and a claim without tests to back it becomes an error. `is_command` means
    that the stage runs a command, which has no tests. `narrowed` means that it may have no test to run.
    """
    outcomes = {test.outcome for test in entry.tests} - {"deselected"}
    if "failed" in outcomes:
        return replace(entry, outcome="failed")
    is_supported = {
        "passed": is_command or bool(outcomes & {"passed", "flaky"}),
        "waived": outcomes == {"waived"},
        "deselected": narrowed,
    }
    if is_supported.get(entry.outcome, True):
        return entry
    message = f"reported as {entry.outcome}, with no test to show for it"
    return replace(entry, outcome="error", message=message)


def has_own_error(message: str, tests: Iterable[TestReport]) -> bool:
    """Return whether a failed entry has an error of pytest's own, on top of its failed tests.

    Normally the entry's message repeats that of one of its tests.
    """
    return bool(message) and all(test.message != message for test in tests)


def base_may_excuse(failure: TestReport, *, edited: Collection[str]) -> bool:
    """Return whether the failure would be excused if the test were flaky on the merge base.

    The test must have passed a full retry here, and must not be in an `edited` file, class or function.
    """
    return failure.trial.ever_passed and not any(name in edited for name in containers(failure.id))


def excuse_base_flakes(
    entry: EntryReport, on_base: Mapping[str, TestReport | None], *, edited: Collection[str]
) -> EntryReport:
    """Mark as flaky each failure that flakes on the merge base with the same error.

    If no failure is left, the entry passes, unless it has an error of its own. `on_base` is keyed by the
    tests' ids in this commit.
    """

    def excuse(test: TestReport) -> TestReport:
        base = on_base.get(test.id)
        flakes_on_base = base is not None and base.outcome == "flaky" and same_error(base, test)
        if test.outcome == "failed" and flakes_on_base and base_may_excuse(test, edited=edited):
            return replace(test, outcome="flaky", cause=None)
        return test

    tests = tuple(map(excuse, entry.tests))
    if tests == entry.tests or any(test.outcome == "failed" for test in tests):
        return replace(entry, tests=tests)
    if has_own_error(entry.message, entry.tests):
        return replace(entry, tests=tests, outcome="error")
    return replace(entry, tests=tests, outcome="passed", message="")


def is_tolerated(message: str, failures: Sequence[TestReport], blame: Mapping[str, Cause] | None) -> bool:
    """Return whether a failed entry is let through, if the base branch's own failures are tolerated.

    Every failure must also occur on the merge base. Crashes and timeouts are never tolerated.
    """
    if not failures or has_own_error(message, failures):
        return False
    return all(
        test.cause not in ("crash", "timeout") and (blame or {}).get(test.id) == "fails_on_base"
        for test in failures
    )


def tolerated_outcome(tests: Iterable[TestReport], *, is_command: bool) -> EntryOutcome:
    """Return what a tolerated entry counts as: `skipped` if its files all failed to import, else `passed`."""
    return "passed" if is_command or any("::" in test.id for test in tests) else "skipped"


# 2. Shards, stages and pipelines


def shard_state(outcomes: Collection[EntryOutcome | None]) -> ShardState:
    """Return the state of a shard whose jobs have ended. An outcome of None is an entry with no result."""
    if "failed" in outcomes:
        return "failed"
    if not outcomes or None in outcomes or "error" in outcomes:
        return "error"
    return "passed"


def proves_nothing(outcomes: Collection[EntryOutcome | None]) -> bool:
    """Return whether no entry of a stage passed, although some were neither waived nor filtered out."""
    return "passed" not in outcomes and not {*outcomes} <= {"waived", "deselected"}


def matched_nothing(outcomes: Collection[EntryOutcome | None]) -> bool:
    """Return whether a filter deselected every test in the pipeline. Emptying only some stages is fine."""
    return {*outcomes} == {"deselected"}


def collects_nothing(parts: Collection[EntryOutcome | None]) -> bool:
    """Return whether an entry that is split by file has no test in any of its parts."""
    return {*parts} == {"deselected"}


def pipeline_state(
    shards: Iterable[tuple[ShardState, bool]], *, sets_gate: bool, overridden: bool = False
) -> PipelineState:
    """Return a pipeline's state, given each shard's state and whether its platform is paused.

    A run that sets the gate ignores paused shards. A partial run does not, or it could report success for a
    stage that was asked for and never ran. `overridden` means that an override took entries out of the
    pipeline, which may leave it no shard.
    """
    states = [state for state, paused in shards if not (paused and sets_gate)]
    if any(state in UNFINISHED for state in states):
        return "running"
    if any(state in BROKEN for state in states):
        return "failure"
    if "aborted" in states:
        return "aborted"
    return "success" if (states or overridden) and "not_run" not in states else "incomplete"


# 3. Lost tests


@dataclass(frozen=True, kw_only=True)
class LostTests:
    """The tests that ran on the merge base and do not run in this commit, by their ids on the merge base."""

    # The change touched neither their files nor their entries. These hold the gate.
    unexplained: tuple[str, ...] = ()
    # Skipped or missing in a file that the change edits. Like a new waiver, this needs an override.
    skipped: tuple[str, ...] = ()
    # The change deleted or renamed them, or took them off a list.
    removed: tuple[str, ...] = ()
    # Their parameter ids changed, and their function runs at least as many cases as before.
    renamed: tuple[str, ...] = ()

    def __or__(self, other: "LostTests") -> "LostTests":
        return LostTests(
            **{name: tuple(dict.fromkeys(tests + vars(other)[name])) for name, tests in vars(self).items()}
        )


def lost_tests(
    on_base: Mapping[str, TestOutcome],
    here: Mapping[str, TestOutcome],
    *,
    touched_files: Collection[str],
    removed: Collection[str],
) -> LostTests:
    """Compare one stage's test outcomes in this commit (`here`) with those on the merge base.

    `removed` names the tests, classes and files whose source or entries the change removes or rewrites.
    A test that was only collected on the merge base is `deselected` there, and counts as having run.
    """
    # A file that failed to import is reported under its own path. If it has tests here, it is not lost.
    has_tests_here = {node for test in here for node in containers(test)[:-1]}
    ran_on_base = [
        test for test in on_base if on_base[test] in (*_RAN, "deselected") and test not in has_tests_here
    ]
    cases_on_base = Counter(map(function_of, ran_on_base))
    cases_here = Counter(function_of(test) for test in here if here[test] in (*_RAN, "waived"))
    lost: dict[str, list[str]] = {"unexplained": [], "skipped": [], "removed": [], "renamed": []}
    for test in ran_on_base:
        # If a file fails or skips on import, all its tests take its outcome.
        outcome = next((here[node] for node in reversed(containers(test)) if node in here), None)
        is_removed = any(node in removed for node in containers(test))
        if outcome is None and cases_here[function_of(test)] >= cases_on_base[function_of(test)]:
            lost["renamed"].append(test)
        elif outcome is None and is_removed:
            lost["removed"].append(test)
        elif outcome in (None, "skipped"):
            lost["skipped" if is_removed or path_of(test) in touched_files else "unexplained"].append(test)
    return LostTests(**{kind: tuple(tests) for kind, tests in lost.items()})


# 4. The gate


def hold(
    *,
    behind: bool,
    lost: LostTests,
    compared: bool,
    accepted: bool,
    gives_up_coverage: bool,
    may_override: bool,
) -> Hold | None:
    """Return why a pipeline that passed still leaves the gate pending, or None if it does not.

    - `behind`: the results must hold for the base's tip, and they are not known to.
    - `compared`: the merge base's tests were available, so `lost` is complete.
    - `accepted`: the run had `--accept-lost-tests`.
    - `gives_up_coverage`: the change tests less than its base, as by adding a waiver, or edits a stage.
    - `may_override`: the person who asked for the run has the right to approve that.
    """
    if behind:
        return "behind"
    if not compared and not accepted:
        return "not_compared"
    if lost.unexplained and not accepted:
        return "lost_tests"
    if gives_up_coverage and not may_override:
        return "needs_override"
    return None


class DecidingPipeline(NamedTuple):
    """The pipeline that decides a commit's gate: its newest full run or override."""

    state: PipelineState
    is_override: bool
    # The pull request's base branch has changed since the pipeline ran.
    retargeted: bool
    rests_on_voided_result: bool
    hold: Hold | None


def overridden_in_group(
    unproven: Iterable[tuple[str, str, str]], *, covered: Collection[tuple[str, str]], ahead: Collection[str]
) -> set[str]:
    """Return the fingerprints that a merge group need not prove, among its (stage, entry, fingerprint).

    The override of the group's own pull request excuses the entries that it `covered`. One further `ahead`
    excuses only the same fingerprints, so a pull request that changes their inputs must prove them itself.
    """
    return {key for stage, entry, key in unproven if (stage, entry) in covered or key in ahead}


def group_gate(pipeline: DecidingPipeline | None) -> tuple[GateState, GateReason]:
    """Return a merge group's gate. Nobody can run a group again, so pending would only stall the queue."""
    state, reason = gate(pipeline)
    ended = pipeline is not None and pipeline.state != "running"
    return ("failure", "group_unproven") if ended and state == "pending" else (state, reason)


def gate(pipeline: DecidingPipeline | None) -> tuple[GateState, GateReason]:
    """Return a commit's gate and the reason for it. Only the last line makes it green."""
    if pipeline is None:
        return "pending", "untested"
    if pipeline.retargeted:
        return "pending", "retargeted"
    reason: GateReason = "override" if pipeline.is_override else "pipeline"
    if pipeline.state == "failure":
        return "failure", reason
    if pipeline.state != "success":
        return "pending", reason
    if pipeline.rests_on_voided_result:
        return "pending", "voided"
    if pipeline.hold:
        return "pending", pipeline.hold
    return "success", reason


def worst_gate(gates: Iterable[GateState]) -> GateState:
    """Combine the gates of all the pull requests that share a commit. No gate at all is pending."""
    worst_first: tuple[GateState, ...] = ("failure", "pending", "success")
    return min(gates, key=worst_first.index, default="pending")
