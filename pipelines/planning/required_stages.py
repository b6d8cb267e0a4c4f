"""Decides which stages apply to a pull request, which cannot weaken its own stage table unnoticed.

`base` is the tip of the base branch, and `head` is the pull request. Comparing each with the merge base
separates the pull request's edits from those made on the base since.
"""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace

from pipelines.catalog.model import Platform, Stage, StageTable
from pipelines.catalog.stage_contents import Catalog

# A pull request's edits to these keys apply at once, since they only decide what happens inside a job.
_STAGE_KEYS = ("setup", "run", "python", "env", "args", "artifacts", "needs")
_PLATFORM_KEYS = ("image", "environment")


@dataclass(frozen=True, kw_only=True)
class JobSettings:
    """The fields of a job's spec that a pull request can edit. Pipelines store this, so keep the names."""

    setup: str | None = None
    run: str | None = None
    image: str | None = None
    python: str | None = None
    env: dict[str, str] = field(default_factory=dict)
    args: tuple[str, ...] = ()
    artifacts: tuple[str, ...] = ()

    @classmethod
    def of(cls, stage: Stage) -> "JobSettings":
        return cls(
            setup=stage.setup,
            run=stage.run,
            image=stage.platform.image,
            python=stage.python,
            env=dict(stage.env),
            args=stage.args,
            artifacts=stage.artifacts,
        )


@dataclass(frozen=True, kw_only=True)
class RequiredStages:
    """The stage table in force, and how it differs from the head's own."""

    table: StageTable
    # The stages that the head adds.
    added: frozenset[str] = frozenset()
    # The added stages whose platforms are not in the base's table. They cannot run.
    on_unknown_platform: frozenset[str] = frozenset()
    # The head's edits that `table` includes, as (stage, key), and those stages as the base has them.
    edits: tuple[tuple[str, str], ...] = ()
    unedited: Mapping[str, Stage] = field(default_factory=dict)
    # The parts of the table, such as "inputs" or a stage's name, whose edits apply only after the merge.
    deferred: tuple[str, ...] = ()


def merge_stage_tables(
    *, base: StageTable, merge_base: StageTable | None, head: StageTable | None
) -> RequiredStages:
    """Return the base's table, with the head's edits to how stages run and all that the head adds to it."""
    if head is None:
        return RequiredStages(table=base, deferred=("stages",) if merge_base else ())
    merge_base = merge_base or base
    existing = {stage.name for stage in (*base.stages, *merge_base.stages)}
    platforms = {
        name: _edited_platform(platform, merge_base.platforms.get(name), head.platforms.get(name))
        for name, platform in base.platforms.items()
    }
    before, after = ({stage.name: stage for stage in of.stages} for of in (merge_base, head))
    stages = [
        replace(
            _edited_stage(stage, before.get(stage.name), after.get(stage.name)),
            platform=platforms[stage.platform.name],
        )
        for stage in base.stages
    ]
    edited = [(old, new) for old, new in zip(base.stages, stages, strict=True) if old != new]
    added = [
        replace(stage, platform=platforms.get(stage.platform.name, stage.platform))
        for stage in head.stages
        if stage.name not in existing
    ]
    models = {name: ids for name, ids in head.models.items() if name not in merge_base.models}
    paths = [
        path
        for path in head.multi_gpu_paths
        # A negation would take paths away from the base's list.
        if path not in (*merge_base.multi_gpu_paths, *base.multi_gpu_paths) and not path.startswith("!")
    ]
    table = replace(
        base,
        platforms=platforms,
        stages=(*stages, *added),
        models={**models, **base.models},
        multi_gpu_paths=(*base.multi_gpu_paths, *paths),
    )
    return RequiredStages(
        table=table,
        added=frozenset(stage.name for stage in added),
        on_unknown_platform=frozenset(one.name for one in added if one.platform.name not in base.platforms),
        edits=tuple((old.name, key) for old, new in edited for key in _edited_keys(old, new)),
        unedited={old.name: old for old, _ in edited},
        deferred=_deferred(table, merge_base, head),
    )


def _edited_stage(stage: Stage, before: Stage | None, after: Stage | None) -> Stage:
    if before is None or after is None:
        return stage
    edits = {key: getattr(after, key) for key in _differences(before, after, _STAGE_KEYS)}
    # Swapping a list for a command, or the reverse, changes which tests are required.
    if None in (stage.run, after.run):
        edits.pop("run", None)
    return replace(stage, **edits)


def _edited_platform(platform: Platform, before: Platform | None, after: Platform | None) -> Platform:
    if before is None or after is None:
        return platform
    edits = {key: getattr(after, key) for key in _differences(before, after, _PLATFORM_KEYS)}
    # Without an image, a job would leave its container.
    if after.image is None:
        edits.pop("image", None)
    return replace(platform, **edits)


def _edited_keys(old: Stage, new: Stage) -> list[str]:
    return [*_differences(old, new, _STAGE_KEYS), *_differences(old.platform, new.platform, _PLATFORM_KEYS)]


def _differences(one: object, other: object, keys: tuple[str, ...]) -> list[str]:
    return [key for key in keys if getattr(one, key) != getattr(other, key)]


def _deferred(table: StageTable, merge_base: StageTable, head: StageTable) -> tuple[str, ...]:
    def parts(of: StageTable) -> dict[str, object]:
        return {
            "tests_root": of.tests_root,
            "platforms": dict(of.platforms),
            "models": dict(of.models),
            "multi_gpu_paths": of.multi_gpu_paths,
            "inputs": of.inputs,
            **{stage.name: stage for stage in of.stages},
        }

    used, before, after = parts(table), parts(merge_base), parts(head)
    return tuple(name for name in before | after if after.get(name) not in (before.get(name), used.get(name)))


def removed_entries(*, merge_base: Catalog, head: Catalog) -> list[tuple[str, str]]:
    """List the (stage, entry) pairs that the head removes from its lists.

    An entry that moves to another stage on the same GPUs is not removed, unless that stage runs less often.
    """

    def rarity(stage: Stage) -> int:
        return 2 if stage.on_demand else int(stage.post_merge)

    kept: dict[tuple[str, int, str], int] = {}
    for stage in sorted(head.table.stages, key=rarity, reverse=True):
        for entry in head.entries(stage):
            kept[stage.platform.name, stage.gpus, entry.text] = rarity(stage)
    return [
        (stage.name, entry.text)
        for stage in merge_base.table.stages
        for entry in merge_base.entries(stage)
        if kept.get((stage.platform.name, stage.gpus, entry.text), 3) > rarity(stage)
    ]
