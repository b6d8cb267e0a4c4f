"""The planner's data: the plan that it returns, and the history that it reads."""

from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Literal, NamedTuple, Protocol

from pipelines.catalog.model import Stage
from pipelines.planning.differences import Difference
from pipelines.worker.protocol.input_records import InputRecord
from pipelines.worker.protocol.spec_and_report import EntryOutcome, EntrySpec, TestReport

Action = Literal["run", "reused", "waived"]
RunReasonKind = Literal[
    "new",
    "failed",
    "predecessor",
    "skipped",
    "file",
    "variable",
    "rule",
    "program",
    "incomplete",
    "commit",
    "waivers",
    "setting",
    "ineligible",
    "artifacts",
    "asked",
    "audit",
]

CHANGED_FILE: tuple[RunReasonKind, ...] = ("file", "rule", "program", "incomplete")
CHANGED_INPUT: tuple[RunReasonKind, ...] = (*CHANGED_FILE, "commit", "variable", "waivers", "setting")

# The ids of the records that, with their parents, hold all that a result read.
RecordIds = Sequence[str]
# The shard number that each entry last had, by stage name and entry text.
Layout = Mapping[str, Mapping[str, int]]


class RunReason(NamedTuple):
    """Why an entry has to run."""

    kind: RunReasonKind
    # The file or the variable that changed. For `failed`, the pipeline's number. For `predecessor`, the entry
    # that failed after it.
    detail: str = ""
    # Why that file counts: the wrong rule's line, the program's name, or why the record is incomplete.
    because: str = ""
    # A file may also have been "added" or "removed".
    how: str = "changed"


class Evidence(NamedTuple):
    """A result from a source that this change is allowed to use."""

    result: int
    pipeline: int
    job: str
    commit: str
    outcome: EntryOutcome
    seconds: float
    fingerprint: str
    inputs: RecordIds
    # False if it may not be reused. If it is a failure, it still hides the passes before it.
    eligible: bool = True


class LastRun(NamedTuple):
    """An entry's latest result on a platform, with any fingerprint. Used only to explain a rerun."""

    fingerprint: str
    pipeline: int
    commit: str
    outcome: EntryOutcome


class OpenFailure(NamedTuple):
    """An entry that failed for this change and has not passed since."""

    pipeline: int
    # The failed tests to keep retrying. Empty if the entry's files have changed since the failure.
    tests: tuple[TestReport, ...]
    # The id of the entry's newest result with those same files.
    newest_result: int | None
    # The entries that came before and after it in the jobs where it failed.
    before: tuple[str, ...]
    after: tuple[str, ...]
    # It failed on these same inputs, and may only lack another test file: the change edits its tests, or no
    # trial on the merge base has blamed the change.
    is_unexplained: bool = False


@dataclass(frozen=True, kw_only=True)
class BaseEntry:
    """An entry as the merge base lists it, with its fingerprint there."""

    spec: EntrySpec
    fingerprint: str
    # The change removes it from the stage's list.
    unlisted: bool = False


class RunningJob(NamedTuple):
    id: str
    shard: str
    commit: str
    # The entry's fingerprint in that job.
    fingerprint: str


# Says whether the planned commit leaves alone all that a result read, given its commit, fingerprint and
# records.
Unchanged = Callable[[str, str, RecordIds], bool]


class History(Protocol):
    """What the planner reads about earlier pipelines. A pair as a key is (platform name, entry text)."""

    def evidence(self, keys: Collection[str]) -> Mapping[str, Sequence[Evidence]]:
        """Return the latest results with each reuse key, newest first."""

    def records(self, ids: Collection[str]) -> Mapping[str, InputRecord]:
        """Return these records and all their parents."""

    def last_runs(self) -> Mapping[tuple[str, str], LastRun]: ...

    def open_failure(
        self, stage: Stage, entry: EntrySpec, fingerprint: str, listed: Collection[str], unchanged: Unchanged
    ) -> OpenFailure | None:
        """Return the entry's open failure, if it has one.

        `listed` are all the stage's entries. If a failed entry is not among them, the entries that now hold
        its files inherit the failure.
        """

    def durations(self) -> Mapping[tuple[str, str], float]: ...

    def running(self) -> Mapping[str, Sequence[RunningJob]]:
        """Return the running jobs whose results this plan may wait for, by reuse key."""

    def layout(self) -> Layout: ...

    def difference(self, commit: str) -> Difference | None:
        """Return how the planned commit differs from `commit`; None if that is gone."""

    def has_artifacts(self, job: str) -> bool: ...


@dataclass(kw_only=True, slots=True)
class PlannedEntry:
    spec: EntrySpec
    # If it is reused or adopted, the fingerprint of that result or job.
    fingerprint: str
    # The text of the entry that it is a part of, if the plan has all the parts.
    whole: str | None = None
    # What it read when it last ran, which it will probably read again.
    last_inputs: RecordIds = ()
    # Its fingerprint on the merge base, if there is a merge base.
    base_fingerprint: str | None = None
    action: Action = "run"
    why: RunReason | None = None
    # The result that is reused, or that an audit checks.
    evidence: Evidence | None = None
    # A job that is already running it, and no new job starts. Its records decide whether its result counts.
    adopted: RunningJob | None = None
    # An earlier stage in this plan runs the same fingerprint, and its job serves both.
    is_duplicate: bool = False
    # It must run in its own shard's job, together with the entries involved in an open failure.
    grouped: bool = False
    earlier_failures: tuple[TestReport, ...] = ()
    # Entries that its job must import without running, because the job in which it failed imported them.
    imports: tuple[EntrySpec, ...] = ()
    # How long it took when it last ran on this platform.
    seconds: float | None = None

    @property
    def needs_job(self) -> bool:
        return self.action == "run" and self.adopted is None and not self.is_duplicate


@dataclass(frozen=True, kw_only=True)
class PlannedShard:
    name: str
    stage: Stage
    # In the order to run them.
    entries: Sequence[PlannedEntry]
    # Its stage was asked for by name or GPU type.
    asked: bool = False
    # The build stages that it waits for, and whose artifacts it gets.
    builds: tuple[str, ...] = ()
    # The digest of how and where its stage runs.
    stage_digest: str = ""
    # The merge base's entries for it, if the change edits its stage's list or waivers.
    base_entries: tuple[BaseEntry, ...] | None = None
    # Why the executor cannot run it. This keeps the gate pending.
    obstacle: str | None = None
    # Why it cannot pass on any executor, such as a missing list.
    error: str | None = None

    @property
    def phase(self) -> int:
        """The order of running: 0 for builds, 1 for shards with at most one GPU, 2 for the rest."""
        if self.is_build:
            return 0
        return 2 if self.stage.multi_gpu else 1

    @property
    def is_build(self) -> bool:
        return self.stage.kind == "build"

    @property
    def gpus(self) -> int:
        return self.stage.real_gpus


@dataclass(frozen=True, kw_only=True)
class Plan:
    shards: Sequence[PlannedShard]
    layout: Layout = field(default_factory=dict)
    # Guesses whether an entry reads nothing that has changed since a commit.
    expects_same: Callable[[PlannedEntry, str], bool] = lambda entry, commit: False
    # By platform, the digests of the variables that its jobs get.
    variables: Mapping[str, Mapping[str, str]] = field(default_factory=dict)

    @property
    def wanted(self) -> set[str]:
        """The fingerprints that have no reusable result yet."""
        return {
            entry.fingerprint for shard in self.shards for entry in shard.entries if entry.action == "run"
        }
