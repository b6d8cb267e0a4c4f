"""The catalog's data: platforms, stages, entries, waivers and findings."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from datetime import date
from functools import cached_property
from typing import Literal

from pipelines.worker.protocol.cpu_names import architecture
from pipelines.worker.protocol.spec_and_report import Marker

StageKind = Literal["build", "sanity", "test"]
ExecutorName = Literal["local", "jenkins", "slurm"]
EXECUTORS: tuple[ExecutorName, ...] = ("local", "jenkins", "slurm")

ENTRY_TIMEOUT_MINUTES = 60
_USUAL_CPU = "x86_64"


@dataclass(frozen=True)
class Source:
    """A line of a file. The path is relative to the repository's root."""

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
    # Where its jobs run. None means STAGEBOT_EXECUTOR.
    executor: ExecutorName | None = None
    # The folders outside the checkout that its jobs see.
    mounts: tuple[str, ...] = ()
    # The platform's other keys. The conditions in test lists can test them.
    facts: Mapping[str, str | int | float | bool] = field(default_factory=dict, hash=False)
    # Its other keys that hold a list or a mapping, and so have no effect.
    unread_keys: tuple[str, ...] = field(default=(), compare=False)
    source: Source = field(default=Source("", 0), compare=False)

    @property
    def cpu(self) -> str | None:
        """The CPU architecture that it names, as `uname -m` prints it."""
        return architecture(str(self.facts.get("cpu", ""))) or None


@dataclass(frozen=True, kw_only=True)
class Stage:
    """A stage with all its shards. It has either a `list` of entries or a command to `run`."""

    name: str
    kind: StageKind = "test"
    platform: Platform
    list: str | None = None
    run: str | None = None
    shards: int = 1
    # Whether shard names end in `-1`, `-2` and so on. Always False for a stage that runs a command.
    numbered: bool = True
    # The total over all `nodes`. On a CPU platform it is 0, unless the name or the table gives a count.
    gpus: int = 0
    nodes: int = 1
    post_merge: bool = False
    # Runs only when it is asked for by name.
    on_demand: bool = False
    # In lower case.
    backend: str | None = None
    # Gitignore-style patterns: a change to one of these files adds the stage to a plain run.
    trigger_paths: tuple[str, ...] = ()
    setup: str | None = None
    python: str | None = None
    # Variables that are set inside its jobs.
    env: Mapping[str, str] = field(default_factory=dict, hash=False)
    # Further words for pytest.
    args: tuple[str, ...] = ()
    # The build stages whose artifacts it gets. None means those of its own CPU architecture.
    needs: tuple[str, ...] | None = None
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
        """The GPUs that a job occupies: 0 on a CPU platform, where processes stand in for `gpus`."""
        return self.gpus if self.platform.gpu or self.platform.sm else 0

    def shard_name(self, shard: int) -> str:
        """Return a shard's name. Shards are numbered from 1."""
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

    @cached_property
    def builds(self) -> tuple[Stage, ...]:
        return tuple(stage for stage in self.stages if stage.kind == "build")

    def builds_for(self, stage: Stage) -> list[Stage]:
        """Return the builds that a stage needs, in table order: its `needs`, or those of its architecture."""
        if stage.kind == "build":
            return []
        if stage.needs is not None:
            return [build for build in self.builds if build.name in stage.needs]
        # Leave out builds that only some runs include, so that fingerprints do not depend on a run's flags.
        builds = [build for build in self.builds if _runs_whenever(build, stage)]
        cpu = stage.platform.cpu
        same = [build for build in builds if (build.platform.cpu or _USUAL_CPU) == (cpu or _USUAL_CPU)]
        # A table for one architecture need not name it on every platform.
        return same or [build for build in builds if None in (build.platform.cpu, cpu)]


def _runs_whenever(build: Stage, stage: Stage) -> bool:
    return (
        (not build.platform.optional or build.platform.name == stage.platform.name)
        and (not build.post_merge or stage.post_merge)
        and (not build.on_demand or stage.on_demand)
    )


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
    # These four are set on the parts of an entry that is split by file. `EntrySpec` explains the first two.
    within: tuple[str, ...] = ()
    rest: tuple[str, ...] | None = None
    # The text of the entry that a file was split from.
    named: str = ""
    # The same for any part, if the stage has all the parts. One of them must then have a test.
    whole: str | None = None
    # The entry with its TIMEOUT and ISOLATION, as `stagebot map` prints it.
    written: str = field(default="", compare=False)
    source: Source = field(default=Source("", 0), compare=False)


@dataclass(frozen=True, kw_only=True)
class Waiver:
    """One line of the waiver file. Equality ignores the reason, the owner and the expiry date."""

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
        """Whether its tests are skipped. Otherwise they run, and their failures are excused."""
        return self.marker == "SKIP" and self.error is None

    def is_for_model(self, model: str) -> bool:
        return self.model is not None and self.model.lower() == model.lower()

    def overdue(self, today: date) -> bool:
        return self.expires is not None and self.expires < today


@dataclass(frozen=True, kw_only=True)
class Finding:
    """A problem in the catalog. Only an error blocks a run."""

    severity: Literal["error", "warning", "note"]
    source: Source
    message: str

    def __str__(self) -> str:
        return f"{self.source}: {self.severity}: {self.message}"
