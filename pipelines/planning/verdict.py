"""Every rule for green, as pure functions: from a job's report up to a commit's gate.

Nothing passes for lack of news. The one rule applied elsewhere is how many fair passes excuse a failure: the
worker counts those as it retries (`pipelines/worker/supervisor/trials.py`).
"""

from collections import Counter
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Literal, NamedTuple

from pipelines.worker.protocol.matching import containers, function_of, path_of
from pipelines.worker.protocol.model import Cause, EntryOutcome, EntryReport, TestOutcome, TestReport
from pipelines.worker.protocol.signatures import same_error

ShardState = Literal["planned", "running", "passed", "failed", "error", "aborted", "not_run"]
# `incomplete`: nothing failed, but a stage could not run.
PipelineState = Literal["running", "success", "failure", "incomplete", "aborted"]
GateState = Literal["success", "pending", "failure"]
# What keeps the gate pending although the pipeline passed.
Hold = Literal["voided", "behind", "lost_tests", "not_compared", "needs_override"]
GateReason = Literal["untested", "pipeline", "override", "retargeted", Hold]

UNFINISHED: tuple[ShardState, ...] = ("planned", "running")
BROKEN: tuple[ShardState, ...] = ("failed", "error")
# An entry whose tests all skipped has proven nothing, so it is not here.
REUSABLE: tuple[EntryOutcome, ...] = ("passed", "waived")
# Losing a test that fails on the base gives up as much as waiving it.
_RAN: tuple[TestOutcome, ...] = ("passed", "flaky", "failed")


# Entries


def supported(entry: EntryReport, *, is_command: bool, narrowed: bool) -> EntryReport:
    """Give the entry the outcome that its tests support, whatever the job claims."""
    outcomes = {test.outcome for test in entry.tests} - {"deselected"}
    if "failed" in outcomes:
        return replace(entry, outcome="failed")
    shown = {
        "passed": is_command or bool(outcomes & {"passed", "flaky"}),
        "waived": outcomes == {"waived"},
        "deselected": narrowed,
    }
    if shown.get(entry.outcome, True):
        return entry
    return replace(
        entry, outcome="error", message=f"reported as {entry.outcome}, with no test to show for it"
    )


def has_own_error(message: str, tests: Iterable[TestReport]) -> bool:
    """Say whether pytest failed for more than a failed entry's tests. Its message is then no test's."""
    return bool(message) and all(test.message != message for test in tests)


def base_may_excuse(failure: TestReport, *, edited: Collection[str]) -> bool:
    """Say whether a flake on the merge base would excuse the failure. It must have passed a fair try."""
    return failure.trial.ever_passed and not any(name in edited for name in containers(failure.id))


def excuse_base_flakes(
    entry: EntryReport, on_base: Mapping[str, TestReport | None], *, edited: Collection[str]
) -> EntryReport:
    """Excuse the failures that flake on the merge base with the same error. `on_base` has the ids of here."""

    def judged(test: TestReport) -> TestReport:
        there = on_base.get(test.id)
        flakes_there = there is not None and there.outcome == "flaky" and same_error(there, test)
        if test.outcome == "failed" and flakes_there and base_may_excuse(test, edited=edited):
            return replace(test, outcome="flaky", cause=None)
        return test

    tests = tuple(map(judged, entry.tests))
    if tests == entry.tests or any(test.outcome == "failed" for test in tests):
        return replace(entry, tests=tests)
    if has_own_error(entry.message, entry.tests):
        return replace(entry, tests=tests, outcome="error")
    return replace(entry, tests=tests, outcome="passed", message="")


def is_tolerated(message: str, failures: Sequence[TestReport], blame: Mapping[str, Cause] | None) -> bool:
    """Say whether a branch that tolerates its own failures lets an entry with these through."""
    return (
        bool(failures)
        and not has_own_error(message, failures)
        and all(
            test.cause not in ("crash", "timeout") and (blame or {}).get(test.id) == "fails_on_base"
            for test in failures
        )
    )


def tolerated_outcome(tests: Iterable[TestReport], *, is_command: bool) -> EntryOutcome:
    """Give what a tolerated entry counts as. If none of its files could be imported, no test has run."""
    return "passed" if is_command or any("::" in test.id for test in tests) else "skipped"


# Shards, stages and pipelines


def shard_state(outcomes: Collection[EntryOutcome | None]) -> ShardState:
    """Judge a shard whose jobs have ended. None stands for an entry that no report speaks of."""
    if "failed" in outcomes:
        return "failed"
    return "error" if not outcomes or None in outcomes or "error" in outcomes else "passed"


def proves_nothing(outcomes: Collection[EntryOutcome | None]) -> bool:
    """Say whether no test of a stage passed, although some were neither waived nor filtered out."""
    return "passed" not in outcomes and not {*outcomes} <= {"waived", "deselected"}


def matched_nothing(outcomes: Collection[EntryOutcome | None]) -> bool:
    """Say whether a filter left no test in the whole pipeline. It may leave none in a single stage."""
    return {*outcomes} == {"deselected"}


def pipeline_state(shards: Iterable[tuple[ShardState, bool]], *, sets_gate: bool) -> PipelineState:
    """Judge a pipeline from its shards' states, each with whether its platform is paused.

    A pause excuses a shard from the gate. A partial run has no gate, and must not claim to have run it.
    """
    states = [state for state, paused in shards if not (paused and sets_gate)]
    if any(state in UNFINISHED for state in states):
        return "running"
    if any(state in BROKEN for state in states):
        return "failure"
    if "aborted" in states:
        return "aborted"
    return "success" if states and "not_run" not in states else "incomplete"


# Tests that no longer run


@dataclass(frozen=True, kw_only=True)
class LostTests:
    """The tests that ran on the merge base and do not run here, by their ids on the merge base."""

    # The change touched neither their files nor their entries. These hold the gate.
    unexplained: tuple[str, ...] = ()
    # They skip, or are left out, in a file that the change edits. That gives up as much as a new waiver.
    skipped: tuple[str, ...] = ()
    # The change deleted, renamed or unlisted them.
    removed: tuple[str, ...] = ()
    # Cases of a test that runs as many cases as before, under other ids.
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
    """Compare one stage's tests with the merge base's.

    `removed` names the tests, classes and files whose source or entries the change removes or rewrites.
    A test that the merge base has only collected (`deselected`) counts as having run there.
    """
    holders = {holder for test in here for holder in containers(test)[:-1]}
    # A test that is a file on the merge base failed to import there, and now has tests of its own.
    before = [test for test in on_base if on_base[test] in (*_RAN, "deselected") and test not in holders]
    cases_before = Counter(map(function_of, before))
    cases_now = Counter(function_of(test) for test in here if here[test] in (*_RAN, "waived"))
    found: dict[str, list[str]] = {"unexplained": [], "skipped": [], "removed": [], "renamed": []}
    for test in before:
        # A file that fails or skips on import speaks for all its tests.
        now = next((here[name] for name in reversed(containers(test)) if name in here), None)
        explained = any(name in removed for name in containers(test))
        if now is None and cases_now[function_of(test)] >= cases_before[function_of(test)]:
            found["renamed"].append(test)
        elif now is None and explained:
            found["removed"].append(test)
        elif now in (None, "skipped"):
            found["skipped" if explained or path_of(test) in touched_files else "unexplained"].append(test)
    return LostTests(**{name: tuple(tests) for name, tests in found.items()})


# Gates


def hold(
    *,
    behind: bool,
    lost: LostTests,
    compared: bool,
    accepted: bool,
    gives_up_coverage: bool,
    may_override: bool,
) -> Hold | None:
    """Say what keeps a pipeline that passed from turning the gate green, if anything does."""
    if behind:
        return "behind"
    if not compared and not accepted:
        return "not_compared"
    if lost.unexplained and not accepted:
        return "lost_tests"
    return "needs_override" if gives_up_coverage and not may_override else None


class Deciding(NamedTuple):
    """A commit's newest full run or override."""

    state: PipelineState
    is_override: bool
    # The pull request has another base branch now.
    retargeted: bool
    rests_on_voided_result: bool
    hold: Hold | None


def gate(pipeline: Deciding | None) -> tuple[GateState, GateReason]:
    if pipeline is None:
        return "pending", "untested"
    if pipeline.retargeted:
        return "pending", "retargeted"
    reason: GateReason = "override" if pipeline.is_override else "pipeline"
    if pipeline.state != "success":
        return "failure" if pipeline.state == "failure" else "pending", reason
    held = "voided" if pipeline.rests_on_voided_result else pipeline.hold
    return ("pending", held) if held else ("success", reason)


def worst(gates: Iterable[GateState]) -> GateState:
    order: tuple[GateState, ...] = ("failure", "pending", "success")
    return min(gates, key=order.index, default="pending")
