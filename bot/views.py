"""What there is to say about a pipeline or a plan, as plain data for replies and JSON."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import Literal, NamedTuple

from pipelines.catalog.load import OUR_WAIVERS
from pipelines.planning.plan import Action, Why
from pipelines.planning.verdict import (
    BROKEN,
    GateReason,
    GateState,
    LostTests,
    PipelineState,
    ShardState,
    has_own_error,
)
from pipelines.worker.protocol.model import EntryOutcome, TestReport

CommandName = Literal["run", "post-merge", "kill", "skip", "reuse-pipeline"]
StopReason = Literal["superseded", "killed", "overridden", "closed", "pushed"]


class Gate(NamedTuple):
    state: GateState
    reason: GateReason
    # The one line that the commit status shows.
    description: str
    url: str | None = None


class StageEntry(NamedTuple):
    """An entry of a stage."""

    stage: str
    entry: str


class PauseNote(NamedTuple):
    platform: str
    who: str
    reason: str
    until: str


@dataclass(frozen=True, kw_only=True)
class AuditTrail:
    """What changed since a reusable result's commit, and the input rules that said it did not matter."""

    files: tuple[str, ...]
    rules: tuple[str, ...]


@dataclass(frozen=True, kw_only=True)
class Miss:
    """A result that was reusable although its entry now fails."""

    entry: StageEntry
    since: str
    trail: AuditTrail


@dataclass(frozen=True, kw_only=True)
class LeftOut:
    """Tests that a change touches, a stage that holds them, and why the run does not have that stage."""

    tests: tuple[str, ...] = ()
    stage: str = ""
    reason: Literal["post_merge", "on_request", "restricted", "no_machine"] = "on_request"
    # What the executor lacks, for `no_machine`.
    obstacle: str = ""


@dataclass(frozen=True, kw_only=True)
class Notes:
    """What a pipeline's replies mention beside its stages. It is stored, so a new field needs a default."""

    partial_flags: tuple[str, ...] = ()
    # The full pipeline that this partial one ended.
    ended_full: int | None = None
    # After this partial run, a plain one would reuse everything.
    nothing_left: bool = False
    behind: int = 0
    deferred: tuple[str, ...] = ()
    # The waiver file that is read, from the repository's root.
    waiver_file: str = OUR_WAIVERS
    waivers_added: tuple[str, ...] = ()
    waivers_lifted: tuple[str, ...] = ()
    waivers_overdue: tuple[str, ...] = ()
    entries_removed: tuple[StageEntry, ...] = ()
    # The test files that the pull request edits, relative to the tests root.
    edited_files: tuple[str, ...] = ()
    # The test files that it deletes. One that it moves is not among them.
    deleted_files: tuple[str, ...] = ()
    # For each test file that it moves, the path on the merge base.
    moved_tests: dict[str, str] = field(default_factory=dict)
    # The tests, classes and files that it adds, and those that it edits.
    tests_added: tuple[str, ...] = ()
    tests_edited: tuple[str, ...] = ()
    # Those that it removes, by their ids on the merge base.
    tests_removed: tuple[str, ...] = ()
    # The stages whose failures the merge base cannot be asked about.
    stages_without_base: tuple[str, ...] = ()
    lost: LostTests = field(default_factory=LostTests)
    # Who gave `--accept-lost-tests`.
    lost_accepted_by: str = ""
    # The stages whose tests were not compared with the merge base's: its machine failed, or it cannot run.
    base_unavailable: tuple[str, ...] = ()
    base_broken: tuple[str, ...] = ()
    tolerated: tuple[str, ...] = ()
    pauses: tuple[PauseNote, ...] = ()
    # For each test that passed only on a retry here, how often it has done so on that SM.
    flakes: dict[str, int] = field(default_factory=dict)
    models: dict[str, tuple[str, ...]] = field(default_factory=dict)
    # On a branch, the commits since its last pipeline, each with its subject.
    suspects: tuple[str, ...] = ()
    # The tests that skip in a file that it edits, and that run on the merge base.
    now_skipped: tuple[str, ...] = ()
    # The tests that it adds, edits, unwaives or newly lists, and that no stage of the run holds.
    tests_left_out: tuple[LeftOut, ...] = ()
    # Those that a stage of the run holds, with another stage that does, if any. The results show if they ran.
    tests_to_confirm: tuple[LeftOut, ...] = ()
    # Those that a waiver from before the change excuses, and these waivers.
    tests_waived: tuple[str, ...] = ()
    excusing_waivers: tuple[str, ...] = ()
    new_tests_nowhere: tuple[str, ...] = ()
    edited_tests_nowhere: tuple[str, ...] = ()
    # The entries that no stage selects, each after its file and line.
    entries_nowhere: tuple[str, ...] = ()
    # Only in pipelines that were stored before `tests_left_out` existed.
    new_tests_after_merge: tuple[str, ...] = ()
    # By the commit of the audited result.
    audit_trails: dict[str, AuditTrail] = field(default_factory=dict)
    misses: tuple[Miss, ...] = ()
    stop_reason: StopReason | None = None
    # The pipeline that stopped it, or the commit that was pushed.
    stopped_by: str = ""

    @property
    def given_up(self) -> list[str]:
        """The coverage that the pull request gives up, which only an override can accept."""
        removed = (f"{stage}: {entry}" for stage, entry in self.entries_removed)
        return [*self.waivers_added, *removed, *self.now_skipped, *self.tolerated]


@dataclass(frozen=True, kw_only=True, slots=True)
class EntryView:
    entry: str
    action: Action
    why: Why | None = None
    # None while it has not run.
    outcome: EntryOutcome | None = None
    message: str = ""
    # Measured, or in a plan expected.
    seconds: float | None = None
    # The pipeline that a reused result comes from.
    source: int | None = None
    adopted: bool = False
    tests: Sequence[TestReport] = ()
    # For a failed entry, the `--test` patterns that select all that its job held.
    ran_with: Sequence[str] = ()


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
    def tests(self) -> Iterator[TestReport]:
        """Each of its tests once, although entries may overlap."""
        by_id: dict[str, TestReport] = {}
        for entry in self.entries:
            for test in entry.tests:
                if test.id not in by_id or test.outcome == "failed":
                    by_id[test.id] = test
        return iter(by_id.values())


class Estimate(NamedTuple):
    """What the entries that have to run took last time."""

    entries: int
    unmeasured: int
    gpu_minutes: float
    # With every shard of a phase running at once.
    seconds: float


@dataclass(frozen=True, kw_only=True)
class PipelineView:
    # None for a plan.
    number: int | None
    command: CommandName = "run"
    commit: str
    base_branch: str
    state: PipelineState = "running"
    requested_by: str = ""
    invocation_url: str | None = None
    # Its page.
    url: str | None = None
    gpu_seconds_spent: float = 0
    gpu_seconds_saved: float = 0
    shards: Sequence[ShardView] = ()
    notes: Notes = field(default_factory=Notes)

    def problems(self) -> Iterator[tuple[ShardView, TestReport]]:
        """Give each failed test, and in the same form each entry and shard in error."""
        for shard in self.shards:
            failed = [test for test in shard.tests if test.outcome == "failed"]
            yield from ((shard, test) for test in failed)
            for entry in shard.entries:
                own = [test for test in entry.tests if test.outcome == "failed"]
                unexplained = entry.outcome == "failed" and (not own or has_own_error(entry.message, own))
                if entry.outcome == "error" or unexplained:
                    yield shard, TestReport(id=entry.entry, outcome="failed", message=entry.message)
            if shard.note and shard.state in BROKEN and all(test.message != shard.note for test in failed):
                yield shard, TestReport(id=shard.name, outcome="failed", message=shard.note)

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
