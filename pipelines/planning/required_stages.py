"""Decides which stages apply to a pull request, which cannot weaken its own stage table.

`base` is the tip of the base branch, and `head` is the pull request. Comparing each with the merge base
separates the pull request's edits from those made on the base since.
"""

from dataclasses import dataclass, field, replace

from pipelines.catalog.model import Stage, StageTable
from pipelines.catalog.stage_contents import Catalog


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
    # The parts of the table, such as "inputs" or a stage's name, whose edits apply only after the merge.
    deferred: tuple[str, ...] = ()


def merge_stage_tables(
    *, base: StageTable, merge_base: StageTable | None, head: StageTable | None
) -> RequiredStages:
    """Return the base's table, plus the stages, models and multi-GPU paths that the head adds."""
    if head is None:
        return RequiredStages(table=base, deferred=("stages",) if merge_base else ())
    merge_base = merge_base or base
    existing = {stage.name for stage in (*base.stages, *merge_base.stages)}
    added = [
        replace(stage, platform=base.platforms.get(stage.platform.name, stage.platform))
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
        stages=(*base.stages, *added),
        models={**models, **base.models},
        multi_gpu_paths=(*base.multi_gpu_paths, *paths),
    )
    return RequiredStages(
        table=table,
        added=frozenset(stage.name for stage in added),
        on_unknown_platform=frozenset(one.name for one in added if one.platform.name not in base.platforms),
        deferred=_deferred(table, merge_base, head),
    )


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
