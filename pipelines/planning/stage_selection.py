"""Selects a run's stages from its flags, by the same rules as TensorRT-LLM's bot."""

import re
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass

from pipelines.catalog.model import Stage, StageTable
from pipelines.catalog.path_patterns import matching_paths
from pipelines.catalog.stage_names import BACKENDS, gpu_word
from pipelines.errors import InputError
from pipelines.suggest import nearest
from pipelines.worker.protocol.matching import wildcard_match

_ROTATION = re.compile(r"-(\d{1,4})_of_([1-9]\d{0,3})(?:-|$)")


@dataclass(frozen=True, kw_only=True)
class Selection:
    """The flags of `run` that choose what to run."""

    stage_list: tuple[str, ...] = ()
    extra_stages: tuple[str, ...] = ()
    gpu_types: tuple[str, ...] = ()
    backends: tuple[str, ...] = ()
    skip_test: bool = False
    only_multi_gpu: bool = False
    disable_multi_gpu: bool = False
    add_multi_gpu: bool = False
    post_merge: bool = False
    tests: tuple[str, ...] = ()
    models: tuple[str, ...] = ()

    @property
    def narrows_tests(self) -> bool:
        return bool(self.tests or self.models)


@dataclass(frozen=True)
class SelectedStage:
    """A selected stage, and which of its shards run."""

    stage: Stage
    shards: frozenset[int]
    # It was asked for by name or GPU type, so it is an error if it cannot run.
    asked: bool = False

    @property
    def whole(self) -> bool:
        return len(self.shards) == self.stage.shards

    @property
    def names(self) -> list[str]:
        """The names that would select the same shards with `--extra-stage`."""
        return [self.stage.name] if self.whole else [self.stage.shard_name(n) for n in sorted(self.shards)]


class UnknownName(InputError):
    """A flag names a stage, GPU type or backend that the table does not have."""

    def __init__(self, kind: str, word: str, choices: Iterable[str]) -> None:
        super().__init__(f"unknown {kind}: {word}")
        self.kind = kind
        self.word = word
        self.nearest = nearest(word, choices, cutoff=0)


class EmptySelection(InputError):
    """The flags leave nothing to run."""


def select(
    table: StageTable,
    selection: Selection,
    *,
    changed: Sequence[str] = (),
    touched: Collection[str] = (),
    required: Collection[str] = (),
) -> list[SelectedStage]:
    """Return the selected stages in table order, with the builds that they need.

    - `changed`: the files that the pull request changes.
    - `touched`: the stages that run the tests that it adds or edits.
    - `required`: more stages or shards, from an earlier `SelectedStage.names`. Unknown ones are ignored.
    """
    _check_names(table, selection)
    by_flags = [] if selection.stage_list else _stages_by_flags(table, selection, changed, touched)
    shards = {stage.name: _all_shards(stage) for stage in by_flags}
    asked = {stage.name for stage in by_flags if gpu_word(stage.name) in selection.gpu_types}

    for pattern in (*selection.stage_list, *selection.extra_stages):
        found = _shards_named(table, pattern)
        if not found:
            names = (name for stage in table.stages for name in (stage.name, *stage.shard_names))
            raise UnknownName("stage", pattern, names)
        for name, numbers in found.items():
            shards.setdefault(name, set()).update(numbers)
            asked.add(name)

    tests_exist = any(stage.kind == "test" for stage in table.stages)
    has_tests = any(stage.kind == "test" or stage.name in asked for stage in by_flags)
    if not asked and not has_tests and tests_exist and not selection.skip_test:
        raise EmptySelection

    for pattern in required:
        for name, numbers in _shards_named(table, pattern).items():
            shards.setdefault(name, set()).update(numbers)
    chosen = [stage for stage in table.stages if stage.name in shards]
    shards |= {build.name: _all_shards(build) for stage in chosen for build in table.builds_for(stage)}
    if not shards:
        raise EmptySelection
    return [
        SelectedStage(stage, frozenset(shards[stage.name]), stage.name in asked)
        for stage in table.stages
        if stage.name in shards
    ]


def post_merge_stages(table: StageTable, *, number: int) -> list[str]:
    """Return the names of the stages for a branch's post-merge pipeline. `number` counts those from 1.

    Unlike `--post-merge` on a pull request, this includes the PerfSanity stages. A stage with `-k_of_N` in
    its name runs only in the k-th of every N pipelines.
    """

    def due(stage: Stage) -> bool:
        rotation = _ROTATION.search(stage.name)
        if rotation and (number - int(rotation[1])) % int(rotation[2]):
            return False
        return not stage.on_demand or ("PerfSanity" in stage.name and "-OnDemand" not in stage.name)

    return [stage.name for stage in table.stages if not stage.platform.optional and due(stage)]


def _all_shards(stage: Stage) -> set[int]:
    return set(range(1, stage.shards + 1))


def _check_names(table: StageTable, selection: Selection) -> None:
    gpu_types = {gpu_word(stage.name) for stage in table.stages}
    backends = {*map(str.lower, BACKENDS), *(stage.backend for stage in table.stages if stage.backend)}
    if unknown := [word for word in selection.gpu_types if word not in gpu_types]:
        raise UnknownName("GPU type", unknown[0], gpu_types)
    if unknown := [word for word in selection.backends if word not in backends]:
        raise UnknownName("backend", unknown[0], backends)


def _stages_by_flags(
    table: StageTable, selection: Selection, changed: Sequence[str], touched: Collection[str]
) -> list[Stage]:
    # `--test` and `--model` search the post-merge and multi-GPU stages too.
    post_merge = selection.post_merge or selection.narrows_tests
    multi_gpu = post_merge or bool(matching_paths(table.multi_gpu_paths, changed))

    def chosen(stage: Stage) -> bool:
        pre_merge_multi_gpu = stage.multi_gpu and not stage.post_merge
        if selection.disable_multi_gpu and pre_merge_multi_gpu:
            return False
        if selection.only_multi_gpu:
            return stage.multi_gpu and stage.post_merge == selection.post_merge
        if selection.add_multi_gpu and pre_merge_multi_gpu:
            return True
        if selection.skip_test and stage.kind == "test":
            return False
        usual = post_merge if stage.post_merge else multi_gpu or not stage.multi_gpu
        return usual or stage.name in touched or bool(matching_paths(stage.trigger_paths, changed))

    def passes_filters(stage: Stage) -> bool:
        gpu_types = selection.gpu_types
        on_gpu = gpu_word(stage.name) in gpu_types if gpu_types else not stage.platform.optional
        return on_gpu and (not selection.backends or stage.backend in (None, *selection.backends))

    return [
        stage for stage in table.stages if not stage.on_demand and chosen(stage) and passes_filters(stage)
    ]


def _shards_named(table: StageTable, pattern: str) -> dict[str, set[int]]:
    """Return the shard numbers that a name or a pattern selects, by stage name."""
    found = {}
    for stage in table.stages:
        if wildcard_match(pattern, stage.name):
            found[stage.name] = _all_shards(stage)
        elif numbers := {n for n in _all_shards(stage) if wildcard_match(pattern, stage.shard_name(n))}:
            found[stage.name] = numbers
    return found
