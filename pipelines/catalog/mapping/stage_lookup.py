"""Stages by the names that people type, and the nearest names when nothing matches."""

import re
from collections.abc import Sequence

from pipelines.catalog.catalog import Catalog
from pipelines.catalog.formats.entries import split_markers
from pipelines.catalog.formats.text import likeliest
from pipelines.catalog.formats.yaml_nodes import Node, read_document
from pipelines.catalog.model import Stage
from pipelines.worker.protocol.matching import wildcard_match


def stages_named(stages: Sequence[Stage], name: str) -> list[Stage]:
    """Give the stages that a name, a shard's name or a pattern with `*` stands for."""
    name = name.replace("\\", "").strip()
    return [
        stage
        for stage in stages
        if any(wildcard_match(name, one) for one in (stage.name, *stage.shard_names))
    ]


def nearest_stage(stages: Sequence[Stage], name: str) -> str | None:
    return likeliest(name, (shard for stage in stages for shard in stage.shard_names))


def nearest_test(catalog: Catalog, pattern: str, known_ids: Sequence[str]) -> str | None:
    """Give the listed entry, or the part of an entry or test id, that is most like the pattern."""
    ids = {entry.text for stage in catalog.table.stages if stage.list for entry in catalog.entries(stage)}
    ids.update(known_ids)
    whole = "::" in pattern or "/" in pattern
    choices = {one.partition("[")[0] for one in ids} | ids if whole else set()
    choices.update(part for one in ids for part in re.split(r"::|[\[\] ]", one))
    choices.update([part for one in choices if not whole for part in one.removesuffix(".py").split("/")])
    return likeliest(pattern, choices - {pattern}, cutoff=0.6)


def patterns_in(text: str, path: str) -> list[str]:
    """Read a file of patterns: one a line, or in a YAML file, the items of its lists of tests."""
    if path.lower().endswith((".yml", ".yaml")):
        lines = read_document(text, path, lambda root: _items(root, listed=True))
    else:
        lines = [re.split(r"(?:^|\s)#", line)[0].strip() for line in text.split("\n")]
    return [split_markers(line)[0] for line in lines if line]


def _items(node: Node, *, listed: bool) -> list[str]:
    if isinstance(node.value, dict):
        children = (child for key, child in node.value.items() if key != "condition")
        return [item for child in children for item in _items(child, listed=False)]
    if isinstance(node.value, list):
        return [item for child in node.value for item in _items(child, listed=True)]
    return [node.value.strip()] if node.value and listed else []
