"""Looks up stages by name, and suggests the nearest stage or test when nothing matches."""

import re
from collections.abc import Sequence

from pipelines.catalog.model import Stage
from pipelines.catalog.stage_contents import Catalog
from pipelines.suggest import nearest
from pipelines.worker.protocol.matching import wildcard_match


def stages_named(stages: Sequence[Stage], name: str) -> list[Stage]:
    """Return the stages that match a stage's name, a shard's name, or a pattern with `*`."""
    name = name.replace("\\", "").strip()
    return [
        stage
        for stage in stages
        if any(wildcard_match(name, one) for one in (stage.name, *stage.shard_names))
    ]


def nearest_stage(stages: Sequence[Stage], name: str) -> str | None:
    return nearest(name, (shard for stage in stages for shard in stage.shard_names))


def nearest_test(catalog: Catalog, pattern: str, known_ids: Sequence[str]) -> str | None:
    """Return the listed entry, or the part of an entry or test id, that is most like the pattern."""
    ids = {entry.text for stage in catalog.table.stages if stage.list for entry in catalog.entries(stage)}
    ids.update(known_ids)
    whole = "::" in pattern or "/" in pattern
    choices = {one.partition("[")[0] for one in ids} | ids if whole else set()
    choices.update(part for one in ids for part in re.split(r"::|[\[\] ]", one))
    choices.update([part for one in choices if not whole for part in one.removesuffix(".py").split("/")])
    return nearest(pattern, choices - {pattern}, cutoff=0.6)
