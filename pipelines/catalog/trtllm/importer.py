"""Makes a stage table of a TensorRT-LLM checkout's Jenkins pipeline, which is read and never run."""

import re
from dataclasses import replace

from pipelines.catalog.files import Files
from pipelines.catalog.findings import CatalogError, error, warning
from pipelines.catalog.formats.text import read_text
from pipelines.catalog.gpus import has_arm_host, sm_of
from pipelines.catalog.load import UPSTREAM_PIPELINE
from pipelines.catalog.model import Finding, Platform, Source, Stage, StageTable
from pipelines.catalog.stage_names import gpu_word, implied_stage
from pipelines.catalog.trtllm.stage_rows import Row, read_rows
from pipelines.worker.protocol.paths import UPSTREAM_TESTS_ROOT

_SHARD = re.compile(r"(.+)-[1-9]\d*(?:_of_\d+)?")


def load_upstream_table(files: Files) -> tuple[StageTable, list[Finding]] | None:
    """Give the live stages and warnings on those left out, or None where there is no such pipeline."""
    text = read_text(files, UPSTREAM_PIPELINE)
    if text is None:
        return None
    rows, findings = read_rows(text, UPSTREAM_PIPELINE)
    if not rows:
        problem = error(Source(UPSTREAM_PIPELINE, 1), "no stage definition was found in this file")
        raise CatalogError(problem, *findings)
    platforms: dict[str, Platform] = {}
    stages = []
    for name, family in _families(_last_of_each_name(rows, findings), findings).items():
        stages.append(_stage(name, family, _platform(family[0], platforms)))
    return StageTable(tests_root=UPSTREAM_TESTS_ROOT, platforms=platforms, stages=tuple(stages)), findings


def _last_of_each_name(rows: list[Row], findings: list[Finding]) -> dict[str, Row]:
    by_name: dict[str, Row] = {}
    for row in rows:
        if earlier := by_name.get(row.name):
            findings.append(warning(earlier.source, f"{row.name} is defined again on line {row.source.line}"))
        by_name[row.name] = row
    return by_name


def _families(rows: dict[str, Row], findings: list[Finding]) -> dict[str, list[Row]]:
    """Group rows into stages. Rows that are not shards 1 to n of one thing each stay a stage of their own."""
    groups: dict[str, list[Row]] = {}
    for name, row in rows.items():
        numbered = _SHARD.fullmatch(name)
        groups.setdefault(numbered[1] if numbered else name, []).append(row)
    families: dict[str, list[Row]] = {}
    for name, group in groups.items():
        first = group[0]
        in_order = {row.name for row in group} == {f"{name}-{shard + 1}" for shard in range(len(group))}
        alike = len({(row.list, row.gpus or 1, row.nodes or 1) for row in group}) == 1
        families |= (
            {name: group} if in_order and alike and name not in rows else {row.name: [row] for row in group}
        )
        if alike and (live := len({row.shard for row in group})) < first.shards:
            problem = f"only {live} of the {first.shards} shards of {name} are live"
            findings.append(warning(first.source, f"{problem}, so upstream runs only a part of its entries"))
    return families


def _platform(row: Row, platforms: dict[str, Platform]) -> Platform:
    word = gpu_word(row.name)
    gpu = None if word == "CPU" else word
    label = row.platform.removeprefix("auto:")
    arm = row.arm or has_arm_host(word)
    platform = Platform(
        name=label, gpu=gpu, sm=sm_of(word), label=label, facts={"cpu": "aarch64" if arm else "x86_64"}
    )
    # One of upstream's machine pools can serve stages that name their GPU differently.
    number = 1
    while platforms.setdefault(platform.name, platform) != platform:
        number += 1
        platform = replace(platform, name=f"{label}-{word.lower()}" if number == 2 else f"{label}-{number}")
    return platform


def _stage(name: str, family: list[Row], platform: Platform) -> Stage:
    row = family[0]
    stage = implied_stage(name, platform)
    return replace(
        stage,
        kind="sanity" if "-PackageSanityCheck-" in name else "test",
        list=row.list,
        shards=len(family),
        numbered=name != row.name,
        gpus=(row.gpus or stage.gpus) if platform.gpu else 0,
        nodes=row.nodes or stage.nodes,
        source=row.source,
    )
