"""A pipeline or a plan as plain data. Replies, the terminal, `--json` and the pages all read this.

`bot.store.pipeline_view` loads it from the database.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import Literal, NamedTuple

from bot.pipeline_notes import Notes
from pipelines.planning.model import Action, RunReason
from pipelines.planning.verdict import BROKEN, GateReason, GateState, PipelineState, ShardState, has_own_error
from pipelines.worker.failure_location import split_location
from pipelines.worker.protocol.spec_and_report import EntryOutcome, TestReport

CommandName = Literal["run", "post-merge", "merge-group", "kill", "skip", "reuse-pipeline"]


class Gate(NamedTuple):
    state: GateState
    reason: GateReason
    # The one line that the commit status shows.
    description: str
    url: str | None = None


@dataclass(frozen=True, kw_only=True, slots=True)
class EntryView:
    entry: str
    action: Action
    why: RunReason | None = None
    # None until it has run.
    outcome: EntryOutcome | None = None
    message: str = ""
    # In a plan, the expected time.
    seconds: float | None = None
    # The number of the pipeline that a reused result comes from.
    source: int | None = None
    # True if an earlier pipeline started its job.
    adopted: bool = False
    tests: Sequence[TestReport] = ()
    # For a failed entry, the `--test` patterns that select everything in its job.
    ran_with: Sequence[str] = ()
    # A plan leaves the fields from here on empty.
    id: int = 0
    shard: str = ""
    fingerprint: str = ""
    job: str | None = None
    void_reason: str | None = None


def distinct_tests(entries: Sequence[EntryView]) -> list[TestReport]:
    """Return each test once, even if several entries contain it. A failure wins over any other outcome."""
    by_id: dict[str, TestReport] = {}
    for entry in entries:
        for test in entry.tests:
            if test.id not in by_id or test.outcome == "failed":
                by_id[test.id] = test
    return list(by_id.values())


class EntryFailure(NamedTuple):
    """A failed test, or else an error of the entry as a whole, reported under the entry's text."""

    entry: EntryView
    report: TestReport
    is_test: bool


def failures_in(entries: Sequence[EntryView]) -> list[EntryFailure]:
    """Return each failed test once for each shard, and then the errors that no failed test explains."""
    tests: dict[tuple[str, str], EntryFailure] = {}
    errors = []
    for entry in entries:
        failed = [test for test in entry.tests if test.outcome == "failed"]
        tests |= {(entry.shard, test.id): EntryFailure(entry, test, is_test=True) for test in failed}
        unexplained = entry.outcome == "failed" and (not failed or has_own_error(entry.message, failed))
        if entry.outcome == "error" or unexplained:
            message, path, line = split_location(entry.message)
            report = TestReport(id=entry.entry, outcome="failed", message=message, path=path, line=line)
            errors.append(EntryFailure(entry, report, is_test=False))
    return [*tests.values(), *errors]


@dataclass(frozen=True, kw_only=True)
class ShardView:
    name: str
    stage: str
    platform: str
    sm: int | None = None
    phase: int
    gpus: int
    state: ShardState
    # Why it did not run, or what the error was.
    note: str = ""
    entries: Sequence[EntryView] = ()
    jobs: Sequence[str] = ()
    debug_command: str | None = None

    @property
    def is_build(self) -> bool:
        return self.phase == 0

    @property
    def tests(self) -> list[TestReport]:
        return distinct_tests(self.entries)

    def problems(self) -> Iterator[TestReport]:
        """Yield the failures of the entries, and the shard's own error as a failure under its name."""
        failures = failures_in(self.entries)
        yield from (failure.report for failure in failures)
        already_told = any(failure.is_test and failure.report.message == self.note for failure in failures)
        if self.note and self.state in BROKEN and not already_told:
            yield TestReport(id=self.name, outcome="failed", message=self.note)

    def names_test(self, problem: TestReport) -> bool:
        """Say whether a problem's id is a test or a test file, and not a whole stage or the tests root."""
        return problem.id not in (self.name, self.stage, ".")

    def is_error(self, problem: TestReport) -> bool:
        """Say whether a problem is an error of an entry or of the shard, and not a failed test or command."""
        return all(problem is not test for entry in self.entries for test in entry.tests)


# A failure, with the shard in which it happened.
Problem = tuple[ShardView, TestReport]


class Estimate(NamedTuple):
    """The cost of the entries that have to run, going by their last durations."""

    entries: int
    # How many of them have no stored duration.
    unmeasured: int
    gpu_minutes: float
    # Elapsed time, if all shards of a phase run at once.
    seconds: float


@dataclass(frozen=True, kw_only=True)
class PipelineView:
    # None for a plan.
    number: int | None
    command: CommandName = "run"
    commit: str
    base_branch: str
    # True if its jobs tested a merge that differs from `commit`.
    tested_merge: bool = False
    state: PipelineState = "running"
    requested_by: str = ""
    invocation_url: str | None = None
    # The address of its page.
    url: str | None = None
    gpu_seconds_spent: float = 0
    gpu_seconds_saved: float = 0
    shards: Sequence[ShardView] = ()
    notes: Notes = field(default_factory=Notes)

    @property
    def ran_once(self) -> bool:
        """With `--once`, no failure was retried or compared with the base."""
        return "--once" in self.notes.partial_flags

    def problems(self) -> Iterator[Problem]:
        return ((shard, report) for shard in self.shards for report in shard.problems())

    def estimate(self) -> Estimate:
        times: list[float | None] = []
        gpu_seconds = 0.0
        longest: dict[int, float] = {}
        for shard in self.shards:
            if shard.state == "planned":
                own = [entry.seconds for entry in shard.entries if entry.action == "run"]
                seconds = sum(filter(None, own))
                times += own
                gpu_seconds += seconds * shard.gpus
                longest[shard.phase] = max(seconds, longest.get(shard.phase, 0))
        return Estimate(len(times), times.count(None), gpu_seconds / 60, sum(longest.values()))
