"""The stage table, the lists' entries and the waivers, as data."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from datetime import date
from typing import Literal

from pipelines.worker.protocol.model import Marker

StageKind = Literal["build", "sanity", "test"]

ENTRY_TIMEOUT_MINUTES = 60


@dataclass(frozen=True)
class Source:
    """A line of a file, named from the repository's root."""

    path: str
    line: int

    def __str__(self) -> str:
        return f"{self.path}:{self.line}"


@dataclass(frozen=True, kw_only=True)
class Platform:
    """A kind of machine. One without `gpu` and `sm` has only CPUs."""

    name: str
    gpu: str | None = None
    sm: int | None = None
    label: str | None = None
    image: str | None = None
    # Any text that changes when the platform's software does, such as an image digest.
    environment: str | None = None
    optional: bool = False
    # The platform's further keys, which the conditions of lists can test.
    facts: Mapping[str, str | int | float | bool] = field(default_factory=dict, hash=False)


@dataclass(frozen=True, kw_only=True)
class Stage:
    """A stage with all its shards. It has either a `list` of entries or a command to `run`."""

    name: str
    kind: StageKind = "test"
    platform: Platform
    list: str | None = None
    run: str | None = None
    shards: int = 1
    # False for a stage that goes by its bare name, as every stage that runs a command does.
    numbered: bool = True
    # In all, over `nodes`; 0 on a CPU platform, unless the stage's name or the table gives a count.
    gpus: int = 0
    nodes: int = 1
    post_merge: bool = False
    # Runs only when it is named.
    on_demand: bool = False
    # In lower case.
    backend: str | None = None
    # Gitignore-style patterns: a change to one of these files adds the stage to a plain run.
    trigger_paths: tuple[str, ...] = ()
    setup: str | None = None
    python: str | None = None
    # Patterns of the git-ignored files that a job in a terminal takes from the working tree.
    borrow: tuple[str, ...] = ()
    artifacts: tuple[str, ...] = ()
    timeout_minutes: float = 24 * 60
    source: Source = field(default=Source("", 0), compare=False)

    @property
    def multi_gpu(self) -> bool:
        return self.gpus > 1

    @property
    def real_gpus(self) -> int:
        """How many GPUs its jobs take; a CPU platform may stand in for several with processes."""
        return self.gpus if self.platform.gpu or self.platform.sm else 0

    def shard_name(self, shard: int) -> str:
        """Name a shard, counted from 1."""
        return f"{self.name}-{shard}" if self.numbered else self.name

    @property
    def shard_names(self) -> tuple[str, ...]:
        return tuple(self.shard_name(shard) for shard in range(1, self.shards + 1))


@dataclass(frozen=True, kw_only=True)
class InputRule:
    """The files that match `paths` affect only the test files that match `affects`."""

    paths: tuple[str, ...]
    affects: tuple[str, ...]
    source: Source = field(default=Source("", 0), compare=False)


@dataclass(frozen=True, kw_only=True)
class StageTable:
    tests_root: str = "tests"
    platforms: Mapping[str, Platform]
    stages: tuple[Stage, ...]
    models: Mapping[str, tuple[str, ...]] = field(default_factory=dict)
    multi_gpu_paths: tuple[str, ...] = ()
    inputs: tuple[InputRule, ...] = ()
    model_sources: Mapping[str, Source] = field(default_factory=dict, compare=False)
    multi_gpu_source: Source = field(default=Source("", 0), compare=False)


@dataclass(frozen=True, kw_only=True)
class Entry:
    """One line of a test list."""

    # The entry's identity: its line without TIMEOUT and ISOLATION.
    text: str
    # Files, folders or node ids, relative to the tests root.
    targets: tuple[str, ...] = ()
    options: tuple[str, ...] = ()
    timeout_minutes: float = ENTRY_TIMEOUT_MINUTES
    isolated: bool = False
    # The entry with its TIMEOUT and ISOLATION, as `stagebot map` prints it.
    written: str = field(default="", compare=False)
    source: Source = field(default=Source("", 0), compare=False)


@dataclass(frozen=True, kw_only=True)
class Waiver:
    """One line of the waiver file. Two are equal when they excuse the same thing in the same way."""

    entry: str
    marker: Marker = "SKIP"
    # A GPU name or a stage name.
    scope: str | None = None
    # The lowest and the highest SM, inclusive.
    sms: tuple[int, int] | None = None
    model: str | None = None
    error: str | None = None
    reason: str = field(default="", compare=False)
    owner: str | None = field(default=None, compare=False)
    expires: date | None = field(default=None, compare=False)
    # The line as written, without its comment.
    text: str = field(default="", compare=False)
    source: Source = field(default=Source("", 0), compare=False)

    @property
    def skips(self) -> bool:
        """Whether its tests are not run at all, rather than run and excused."""
        return self.marker == "SKIP" and self.error is None

    def overdue(self, today: date) -> bool:
        return self.expires is not None and self.expires < today


@dataclass(frozen=True, kw_only=True)
class Finding:
    """Something wrong with the catalog. Only an error blocks a run."""

    severity: Literal["error", "warning", "note"]
    source: Source
    message: str

    def __str__(self) -> str:
        return f"{self.source}: {self.severity}: {self.message}"
