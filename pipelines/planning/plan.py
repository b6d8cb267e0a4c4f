"""A plan, and the history that it is made from."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Literal, NamedTuple, Protocol

from pipelines.catalog.model import Stage
from pipelines.worker.protocol.model import EntryOutcome, EntrySpec, TestReport

Action = Literal["run", "reused", "waived"]
WhyKind = Literal[
    "new",
    "failed",
    "predecessor",
    "skipped",
    "file",
    "waivers",
    "setting",
    "ineligible",
    "artifacts",
    "asked",
    "audit",
]

# From a stage's name to the shard that each of its entries was last dealt to.
Layout = Mapping[str, Mapping[str, int]]


class Why(NamedTuple):
    """Why an entry has to run."""

    kind: WhyKind
    # For `file`, a changed file that affects it; for `failed`, the pipeline's number; for `predecessor`, the
    # entry that failed after it.
    detail: str = ""


class Evidence(NamedTuple):
    """The newest eligible result with some fingerprint."""

    result: int
    pipeline: int
    job: str
    commit: str
    outcome: EntryOutcome
    seconds: float


class LastRun(NamedTuple):
    """An entry's latest result on a platform, whatever its fingerprint. It explains, and proves nothing."""

    fingerprint: str
    pipeline: int
    commit: str
    outcome: EntryOutcome


class OpenFailure(NamedTuple):
    """An entry has failed for this change, and has not passed since."""

    pipeline: int
    # The tests whose trial goes on, because the entry's files are unchanged since they failed.
    tests: tuple[TestReport, ...]
    # The entry's newest result on those files.
    newest_result: int | None
    # The entries that its jobs held before it and after it.
    before: tuple[str, ...]
    after: tuple[str, ...]


@dataclass(frozen=True, kw_only=True)
class BaseEntry:
    """An entry as the merge base lists it, with its fingerprint there."""

    spec: EntrySpec
    fingerprint: str
    # The change takes it off the stage's list.
    unlisted: bool = False


class RunningJob(NamedTuple):
    id: str
    shard: str


class History(Protocol):
    """What earlier pipelines left behind. Keys that are pairs are a platform's name and an entry's text."""

    def evidence(self, fingerprints: Collection[str]) -> Mapping[str, Evidence]: ...

    def last_runs(self) -> Mapping[tuple[str, str], LastRun]: ...

    def open_failure(
        self, stage: Stage, entry: EntrySpec, fingerprint: str, listed: Collection[str]
    ) -> OpenFailure | None:
        """`listed` names the stage's entries. The failures of one that is gone stay with its files."""

    def durations(self) -> Mapping[tuple[str, str], float]: ...

    def running(self) -> Mapping[str, RunningJob]:
        """Give, by fingerprint, the jobs that may be adopted."""

    def layout(self) -> Layout: ...

    def changed_since(self, commit: str) -> Sequence[str] | None:
        """List the paths that differ between that commit and the planned one; None if it is gone."""

    def has_artifacts(self, job: str) -> bool: ...


@dataclass(kw_only=True, slots=True)
class PlannedEntry:
    spec: EntrySpec
    fingerprint: str
    # Its fingerprint on the merge base, if there is a merge base.
    base_fingerprint: str | None = None
    action: Action = "run"
    why: Why | None = None
    # The result that is reused, or that an audit puts to the test.
    evidence: Evidence | None = None
    # The running job that already answers this question.
    adopted: RunningJob | None = None
    # Another stage of this plan asks the same question, and its job answers both.
    twin: bool = False
    # It must run in its own shard's job, because it failed after other entries or preceded one that failed.
    grouped: bool = False
    earlier_failures: tuple[TestReport, ...] = ()
    # The entries that its job must import, because the job in which it failed did.
    imports: tuple[EntrySpec, ...] = ()
    # How long it took when it last ran on this platform.
    seconds: float | None = None

    @property
    def needs_job(self) -> bool:
        return self.action == "run" and self.adopted is None and not self.twin


@dataclass(frozen=True, kw_only=True)
class PlannedShard:
    name: str
    stage: Stage
    # In the order to run them.
    entries: Sequence[PlannedEntry]
    # Its stage was asked for by name or GPU type.
    asked: bool = False
    # The build stages whose artifacts it gets.
    builds: tuple[str, ...] = ()
    # The digest of how and where its stage runs.
    setting: str = ""
    # The merge base's entries for it, if the change edits its stage's list or waivers.
    base_entries: tuple[BaseEntry, ...] | None = None
    # Why it cannot run here. That keeps the gate pending.
    obstacle: str | None = None
    # Why it cannot pass anywhere.
    error: str | None = None

    @property
    def phase(self) -> int:
        """Builds run first, then what needs at most one GPU, then the rest."""
        if self.stage.kind == "build":
            return 0
        return 2 if self.stage.multi_gpu else 1

    @property
    def is_build(self) -> bool:
        return self.phase == 0

    @property
    def gpus(self) -> int:
        return self.stage.real_gpus


@dataclass(frozen=True, kw_only=True)
class Plan:
    shards: Sequence[PlannedShard]
    layout: Layout = field(default_factory=dict)

    @property
    def wanted(self) -> set[str]:
        """The fingerprints that still need an answer."""
        return {
            entry.fingerprint for shard in self.shards for entry in shard.entries if entry.action == "run"
        }
