"""Builds a stage table from TensorRT-LLM's Jenkins pipeline, which is parsed and never executed."""

import re
from dataclasses import replace

from pipelines.catalog.files import Files
from pipelines.catalog.findings import CatalogError, error, warning
from pipelines.catalog.formats.text import read_text
from pipelines.catalog.gpu_names import has_arm_host, sm_of
from pipelines.catalog.load import UPSTREAM_PIPELINE
from pipelines.catalog.model import Finding, Platform, Source, Stage, StageTable
from pipelines.catalog.stage_names import gpu_word, implied_stage
from pipelines.catalog.trtllm.stage_rows import StageRow, read_rows
from pipelines.worker.protocol.tests_root import UPSTREAM_TESTS_ROOT

_SHARD = re.compile(r"(.+)-[1-9]\d*(?:_of_\d+)?")


def load_upstream_table(files: Files) -> tuple[StageTable, list[Finding]] | None:
    """Return the table and a warning for each stage left out, or None if there is no pipeline file."""
    text = read_text(files, UPSTREAM_PIPELINE)
    if text is None:
        return None
    rows, findings = read_rows(text, UPSTREAM_PIPELINE)
    if not rows:
        problem = error(Source(UPSTREAM_PIPELINE, 1), "no stage definition was found in this file")
        raise CatalogError(problem, *findings)
    platforms: dict[str, Platform] = {}
    by_stage = _rows_by_stage(_last_of_each_name(rows, findings), findings)
    stages = tuple(_stage(name, shards, _platform(shards[0], platforms)) for name, shards in by_stage.items())
    return StageTable(tests_root=UPSTREAM_TESTS_ROOT, platforms=platforms, stages=stages), findings


def _last_of_each_name(rows: list[StageRow], findings: list[Finding]) -> dict[str, StageRow]:
    by_name: dict[str, StageRow] = {}
    for row in rows:
        if earlier := by_name.get(row.name):
            findings.append(warning(earlier.source, f"{row.name} is defined again on line {row.source.line}"))
        by_name[row.name] = row
    return by_name


def _rows_by_stage(rows: dict[str, StageRow], findings: list[Finding]) -> dict[str, list[StageRow]]:
    """Group rows by stage. Rows that are not shards 1 to n of one stage each become their own stage."""
    groups: dict[str, list[StageRow]] = {}
    for name, row in rows.items():
        numbered = _SHARD.fullmatch(name)
        groups.setdefault(numbered[1] if numbered else name, []).append(row)
    by_stage: dict[str, list[StageRow]] = {}
    for name, group in groups.items():
        first = group[0]
        in_order = {row.name for row in group} == {f"{name}-{shard + 1}" for shard in range(len(group))}
        alike = len({(row.list, row.gpus or 1, row.nodes or 1) for row in group}) == 1
        is_one_stage = in_order and alike and name not in rows
        by_stage |= {name: group} if is_one_stage else {row.name: [row] for row in group}
        if alike and (live := len({row.shard for row in group})) < first.shards:
            problem = f"only {live} of the {first.shards} shards of {name} are live"
            findings.append(warning(first.source, f"{problem}, so upstream runs only a part of its entries"))
    return by_stage


def _platform(row: StageRow, platforms: dict[str, Platform]) -> Platform:
    word = gpu_word(row.name)
    gpu = None if word == "CPU" else word
    label = row.platform.removeprefix("auto:")
    arm = row.arm or has_arm_host(word)
    platform = Platform(
        name=label, gpu=gpu, sm=sm_of(word), label=label, facts={"cpu": "aarch64" if arm else "x86_64"}
    )
    # Stages with different GPU names can share one Jenkins label, so each gets its own platform name.
    number = 1
    while platforms.setdefault(platform.name, platform) != platform:
        number += 1
        platform = replace(platform, name=f"{label}-{word.lower()}" if number == 2 else f"{label}-{number}")
    return platform


def _stage(name: str, shard_rows: list[StageRow], platform: Platform) -> Stage:
    row = shard_rows[0]
    stage = implied_stage(name, platform)
    return replace(
        stage,
        kind="sanity" if "-PackageSanityCheck-" in name else "test",
        list=row.list,
        shards=len(shard_rows),
        numbered=name != row.name,
        gpus=(row.gpus or stage.gpus) if platform.gpu else 0,
        nodes=row.nodes or stage.nodes,
        source=row.source,
    )
