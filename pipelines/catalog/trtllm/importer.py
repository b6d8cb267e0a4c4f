"""Builds a stage table from TensorRT-LLM's Jenkins pipeline, which is parsed and never executed."""

import re
from collections.abc import Collection
from dataclasses import replace

from pipelines.catalog.files import Files
from pipelines.catalog.findings import CatalogError, error, warning
from pipelines.catalog.formats.text import read_text
from pipelines.catalog.gpu_names import has_arm_host, sm_of
from pipelines.catalog.load import UPSTREAM_PIPELINE
from pipelines.catalog.model import Finding, Platform, Source, Stage, StageTable
from pipelines.catalog.stage_names import gpu_word, has_tag, implied_stage
from pipelines.catalog.trtllm.stage_rows import StageRow, read_rows
from pipelines.worker.protocol.stage_args import PERF, UNITTEST_MARKS
from pipelines.worker.protocol.tests_root import UPSTREAM_TESTS_ROOT

_SHARD = re.compile(r"(.+)-[1-9]\d*(?:_of_\d+)?")
_ARM_TAGS = ("arm", "aarch64", "SBSA")
_OPTIONS_BY_TAG = {"Perf": PERF, "Ray": "--run-ray"}
# Some versions keep parts of the pipeline here.
_PARTS_FOLDER = "jenkins/pipelines/test"


def pipeline_files(files: Files) -> dict[str, str]:
    """Return the texts of the pipeline and its parts, by path; none if there is no pipeline."""
    if (text := read_text(files, UPSTREAM_PIPELINE)) is None:
        return {}
    parts = (path for path in files.under(_PARTS_FOLDER) if path.endswith(".groovy"))
    return {UPSTREAM_PIPELINE: text, **{path: read_text(files, path) or "" for path in parts}}


def load_upstream_table(files: Files) -> tuple[StageTable, list[Finding]] | None:
    """Return the table and a warning for each stage left out, or None if there is no pipeline file."""
    parsed = [read_rows(text, path) for path, text in pipeline_files(files).items()]
    if not parsed:
        return None
    rows = [row for found, _ in parsed for row in found]
    findings = [finding for _, found in parsed for finding in found]
    if not rows:
        problem = error(Source(UPSTREAM_PIPELINE, 1), "no stage definition was found in this file")
        raise CatalogError(problem, *findings)
    platforms: dict[str, Platform] = {}
    by_stage = _rows_by_stage(_last_of_each_name(rows, findings), findings)
    x86_labels = {row.platform for row in rows if not _is_arm(row)}
    pod_labels = {row.platform for row in rows if not row.on_slurm}
    stages = tuple(
        _stage(name, shards, _platform(shards[0], platforms, x86_labels, pod_labels))
        for name, shards in by_stage.items()
    )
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
        alike = len({(row.list, row.gpus or 1, row.nodes or 1, _is_arm(row)) for row in group}) == 1
        is_one_stage = in_order and alike and name not in rows
        by_stage |= {name: group} if is_one_stage else {row.name: [row] for row in group}
        if alike and (live := len({row.shard for row in group})) < first.shards:
            problem = f"only {live} of the {first.shards} shards of {name} are live"
            findings.append(warning(first.source, f"{problem}, so upstream runs only a part of its entries"))
    return by_stage


def _is_arm(row: StageRow) -> bool:
    return row.arm or has_arm_host(gpu_word(row.name)) or any(has_tag(row.name, tag) for tag in _ARM_TAGS)


def _platform(
    row: StageRow, platforms: dict[str, Platform], x86_labels: Collection[str], pod_labels: Collection[str]
) -> Platform:
    word = gpu_word(row.name)
    gpu = None if word == "CPU" else word
    cpu = "aarch64" if _is_arm(row) else "x86_64"
    label = row.platform.removeprefix("auto:")
    # Upstream asks for the architecture beside the label. Here the label alone must pick the machine.
    if cpu == "aarch64" and row.platform in x86_labels:
        label = f"{label}-{cpu}"
    # A platform has one executor, so a Slurm cluster cannot share it with pods of the same label.
    name = f"{label}-slurm" if row.on_slurm and label in pod_labels else label
    platform = Platform(name=name, gpu=gpu, sm=sm_of(word), label=label, facts={"cpu": cpu})
    # Stages with different GPU names can share one Jenkins label, so each gets its own platform name.
    number = 1
    while platforms.setdefault(platform.name, platform) != platform:
        number += 1
        platform = replace(platform, name=f"{name}-{word.lower()}" if number == 2 else f"{name}-{number}")
    return platform


def _args(name: str) -> tuple[str, ...]:
    """Return the options that upstream's pipeline gives pytest, by the stage's name."""
    marks = "cpu_only" if gpu_word(name) == "CPU" else "not cpu_only"
    by_tag = (option for tag, option in _OPTIONS_BY_TAG.items() if has_tag(name, tag))
    return (*by_tag, f"{UNITTEST_MARKS}={marks}")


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
        args=_args(name),
        source=row.source,
    )
