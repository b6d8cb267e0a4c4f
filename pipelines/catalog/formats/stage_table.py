"""Reads the stage table, `stages.yml`."""

import posixpath
from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import Any

from pipelines.catalog.findings import CatalogError, did_you_mean, quoted
from pipelines.catalog.formats.yaml_nodes import Node, as_number, parse_yaml
from pipelines.catalog.gpus import sm_of
from pipelines.catalog.model import Finding, InputRule, Platform, Stage, StageTable
from pipelines.catalog.stage_names import MAX_SHARDS, NAME, NAME_RULE, implied_stage, runs_on_demand

TABLE_VERSION = 1
MAX_JOBS = 100_000

_REQUIRED = ("version", "platforms", "stages")
_DEFAULTS = ("setup", "python", "borrow")
_TABLE_KEYS = (*_REQUIRED, *_DEFAULTS, "tests_root", "models", "multi_gpu_paths", "inputs")
_KINDS = ("test", "build", "sanity")
_MAX_GPUS = 9999


def parse_table(text: str, path: str) -> StageTable:
    """Raises CatalogError, with every wrong stage rather than only the first."""
    root = parse_yaml(text, path)
    # A later version may have other keys, so its number is the thing to complain of.
    version = root.mapping("the stage table").get("version")
    if version is not None and as_number(version.value) != TABLE_VERSION:
        raise version.wrong(f"this stagebot reads only `version: {TABLE_VERSION}` of the stage table")
    keys = root.mapping("the stage table", _TABLE_KEYS)
    _require(root, "the stage table", *_REQUIRED)
    absent = Node(None, root.path, root.line)
    platforms = {name: _platform(name, node) for name, node in keys["platforms"].mapping("platforms").items()}
    defaults = {key: keys[key] for key in _DEFAULTS if key in keys}
    models = keys.get("models", absent)
    return StageTable(
        tests_root=_tests_root(keys["tests_root"]) if "tests_root" in keys else "tests",
        platforms=platforms,
        stages=_stages(keys["stages"], platforms, defaults),
        models=_models(models),
        multi_gpu_paths=keys.get("multi_gpu_paths", absent).texts("multi_gpu_paths"),
        inputs=tuple(_input_rule(node) for node in keys.get("inputs", absent).sequence("inputs")),
        model_sources={name: node.source for name, node in models.mapping("models").items()},
        multi_gpu_source=keys.get("multi_gpu_paths", absent).source,
    )


def _require(node: Node, what: str, *keys: str) -> None:
    for key in keys:
        if key not in node.mapping(what):
            raise node.wrong(f"{what} needs the key `{key}`")


def _tests_root(node: Node) -> str:
    folder = posixpath.normpath(node.text("tests_root"))
    if folder.partition("/")[0] in ("", ".."):
        raise node.wrong("tests_root must be a folder inside the repository, such as `tests`")
    return folder


def _platform(name: str, node: Node) -> Platform:
    fields: dict[str, Any] = {}
    facts: dict[str, str | int | float | bool] = {}
    for key, value in node.mapping(f"the platform {quoted(name)}").items():
        if key in ("gpu", "label", "image", "environment"):
            fields[key] = value.text(key)
        elif key == "optional":
            fields[key] = value.boolean(key)
        elif key == "sm":
            digits = Node(value.text(key).lower().removeprefix("sm"), value.path, value.line)
            fields[key] = digits.integer("sm, as in `sm: 90`,", 10, 999)
        elif isinstance(value.value, str):
            # Any further key is allowed, but a list's condition can test only a single value.
            facts[key] = value.value
    if "gpu" in fields and "sm" not in fields:
        fields["sm"] = sm_of(fields["gpu"])
    return Platform(name=name, facts=facts, **fields)


def _kind(node: Node, what: str) -> str:
    kind = node.text(what).lower()
    if kind not in _KINDS:
        raise node.wrong(f"kind must be test, build or sanity{did_you_mean(kind, _KINDS)}")
    return kind


def _minutes(node: Node, what: str) -> float:
    if (minutes := as_number(node.value)) is None or minutes <= 0:
        raise node.wrong(f"{what} must be a number of minutes above 0")
    return minutes


def _optional_text(node: Node, what: str) -> str | None:
    return node.text(what) if node.value not in (None, "") else None


def _inner_patterns(node: Node, what: str) -> tuple[str, ...]:
    patterns = node.texts(what)
    for pattern in patterns:
        parts = pattern.split("/")
        if not parts[0] or ".." in parts or posixpath.normpath(pattern) == ".":
            raise node.wrong(f"{what}: {quoted(pattern)} must name files inside the repository")
        if any("**" in part and part != "**" for part in parts):
            raise node.wrong(f"{what}: in {quoted(pattern)}, `**` must stand alone between slashes")
    return patterns


_STAGE_FIELDS: dict[str, Callable[[Node, str], object]] = {
    "kind": _kind,
    "list": Node.text,
    "run": Node.text,
    "shards": lambda node, what: node.integer(what, 1, MAX_SHARDS),
    "numbered": Node.boolean,
    "gpus": lambda node, what: node.integer(what, 0, _MAX_GPUS),
    "nodes": lambda node, what: node.integer(what, 1, _MAX_GPUS),
    "post_merge": Node.boolean,
    "on_demand": Node.boolean,
    "backend": lambda node, what: (_optional_text(node, what) or "").lower() or None,
    "trigger_paths": Node.texts,
    "setup": _optional_text,
    "python": _optional_text,
    "borrow": _inner_patterns,
    "artifacts": Node.texts,
    "timeout": _minutes,
}
_STAGE_KEYS = ("name", "platform", *_STAGE_FIELDS)
_MAX_WRONG_STAGES = 20


def _stages(node: Node, platforms: Mapping[str, Platform], defaults: dict[str, Node]) -> tuple[Stage, ...]:
    stages = []
    wrong: list[Finding] = []
    taken: dict[str, Stage] = {}
    for item in node.sequence("stages"):
        try:
            stage = _stage(item, platforms, defaults)
            for name in (stage.name, *stage.shard_names):
                if (owner := taken.setdefault(name, stage)) is not stage:
                    raise item.wrong(f"the name {quoted(name)} is taken by line {owner.source.line}")
            stages.append(stage)
        except CatalogError as problem:
            wrong += problem.findings
            if len(wrong) >= _MAX_WRONG_STAGES:
                break
        if len(taken) > MAX_JOBS:
            raise item.wrong(f"the table has more than {MAX_JOBS:,} stages and shards")
    if wrong:
        raise CatalogError(*wrong)
    return tuple(stages)


def _stage(node: Node, platforms: Mapping[str, Platform], defaults: dict[str, Node]) -> Stage:
    keys = defaults | node.mapping("a stage", _STAGE_KEYS)
    _require(node, "a stage", "name", "platform")
    name, platform = keys["name"].text("name"), keys["platform"].text("platform")
    if not NAME.fullmatch(name):
        raise keys["name"].wrong(f"{quoted(name)} cannot be used: {NAME_RULE}")
    if platform not in platforms:
        fix = did_you_mean(platform, platforms) or "; add it under `platforms`"
        raise keys["platform"].wrong(f"unknown platform {quoted(platform)}{fix}")
    fields: dict[str, Any] = {
        "timeout_minutes" if key == "timeout" else key: _STAGE_FIELDS[key](value, key)
        for key, value in keys.items()
        if key in _STAGE_FIELDS
    }
    fields.setdefault("numbered", "run" not in fields)
    if "post_merge" in fields:
        fields.setdefault("on_demand", runs_on_demand(name, post_merge=fields["post_merge"]))
    stage = replace(implied_stage(name, platforms[platform]), source=node.source, **fields)
    if problem := _contradiction(stage):
        raise node.wrong(f"the stage {quoted(name)} {problem}")
    return stage


def _contradiction(stage: Stage) -> str | None:
    if (stage.list is None) == (stage.run is None):
        return "needs either `list` or `run`, and not both"
    if stage.kind == "build" and stage.run is None:
        return "is a build, so it needs `run` instead of `list`"
    if stage.run is not None and (stage.shards > 1 or stage.numbered):
        return "runs a command, which has no shards to number"
    if stage.shards > 1 and not stage.numbered:
        return "has several shards, so they must be numbered"
    if stage.gpus % stage.nodes:
        return f"cannot spread {stage.gpus} GPUs evenly over {stage.nodes} nodes; `gpus` is the total"
    return None


def _models(node: Node) -> dict[str, tuple[str, ...]]:
    models = {}
    seen = set()
    for name, value in node.mapping("models").items():
        what = f"the model {quoted(name)}"
        if "/" in name or len(name.split()) > 1:
            raise value.wrong(f"{what} could not be named in a waiver; use no `/` and no blank")
        if name.lower() in seen:
            raise value.wrong(f"{what} is repeated in another letter case; keep one")
        seen.add(name.lower())
        models[name] = value.texts(what)
        if not models[name]:
            raise value.wrong(f'{what} needs at least one pattern of test ids, such as "*llama*"')
    return models


def _input_rule(node: Node) -> InputRule:
    what = "a rule under `inputs`"
    keys = node.mapping(what, ("paths", "affects"))
    _require(node, what, "paths", "affects")
    # An empty list lets every result stand, which is too much to infer from a value left out.
    if keys["affects"].value is None:
        raise keys["affects"].wrong("affects needs a list of patterns; write `[]` for no tests")
    paths, affects = keys["paths"].texts("paths"), keys["affects"].texts("affects")
    return InputRule(paths=paths, affects=affects, source=node.source)
