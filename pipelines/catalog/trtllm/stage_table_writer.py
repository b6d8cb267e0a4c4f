"""Writes the platforms and stages of an imported table as `stages.yml`."""

import textwrap
from collections.abc import Sequence

import yaml

from pipelines.catalog.formats.stage_table import TABLE_VERSION
from pipelines.catalog.model import Platform, Stage, StageTable
from pipelines.catalog.stage_names import implied_stage

_NEVER_WRAP = 10_000
_COMMENT_WIDTH = 110


def table_text(table: StageTable, leftovers: Sequence[str] = ()) -> str:
    """Return the YAML: one line for each platform and stage, without what a stage's name implies."""
    lines = ["# Not carried over from the Jenkins pipeline:"] if leftovers else []
    for leftover in leftovers:
        text = "".join(character if character.isprintable() else " " for character in leftover)
        lines += textwrap.wrap(
            text, _COMMENT_WIDTH, initial_indent="# - ", subsequent_indent="#   ", break_on_hyphens=False
        )
    lines += [f"version: {TABLE_VERSION}", f"tests_root: {table.tests_root}", "platforms:"]
    for name, platform in table.platforms.items():
        lines.append(f"  {_flow({name: _platform_keys(platform)})[1:-1]}")
    lines += ["stages:", *(f"  - {_flow(_stage_keys(stage))}" for stage in table.stages)]
    return "\n".join(lines) + "\n"


def _flow(keys: dict[str, object]) -> str:
    return yaml.safe_dump(keys, default_flow_style=True, sort_keys=False, width=_NEVER_WRAP).strip()


def _platform_keys(platform: Platform) -> dict[str, object]:
    keys = {"gpu": platform.gpu, "sm": platform.sm, "label": platform.label, **platform.facts}
    return {key: value for key, value in keys.items() if value is not None}


def _stage_keys(stage: Stage) -> dict[str, object]:
    implied = implied_stage(stage.name, stage.platform)
    keys: dict[str, object] = {"name": stage.name, "platform": stage.platform.name}
    for key in ("kind", "list", "shards", "numbered", "gpus", "nodes"):
        if getattr(stage, key) != getattr(implied, key):
            keys[key] = getattr(stage, key)
    return keys | {"args": list(stage.args)}
