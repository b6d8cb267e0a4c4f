"""Parses the stage table, `stages.yml`."""

import posixpath
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import islice
from typing import Any

from pipelines.catalog.findings import CatalogError, did_you_mean, error, quoted
from pipelines.catalog.formats.job_settings import parse_args, parse_env, parse_mounts
from pipelines.catalog.formats.yaml_nodes import YamlNode, as_number, parse_yaml
from pipelines.catalog.gpu_names import sm_of
from pipelines.catalog.model import EXECUTORS, ExecutorName, Finding, InputRule, Platform, Stage, StageTable
from pipelines.catalog.stage_names import MAX_SHARDS, NAME, NAME_RULE, implied_stage, runs_on_demand

TABLE_VERSION = 1
MAX_JOBS = 100_000

_REQUIRED = ("version", "platforms", "stages")
_DEFAULTS = ("setup", "python", "borrow")
_TABLE_KEYS = (*_REQUIRED, *_DEFAULTS, "tests_root", "models", "multi_gpu_paths", "inputs")
_KINDS = ("test", "build", "sanity")
_MAX_GPUS = 9999


def parse_table(text: str, path: str) -> StageTable:
    """Parse the table. Raise CatalogError, listing up to 20 invalid stages rather than only the first."""
    root = parse_yaml(text, path)
    # Check the version first, because a later version may have keys that this one would reject.
    version = root.mapping("the stage table").get("version")
    if version is not None and as_number(version.value) != TABLE_VERSION:
        raise version.invalid(f"this stagebot reads only `version: {TABLE_VERSION}` of the stage table")
    keys = root.mapping("the stage table", _TABLE_KEYS)
    _require(root, "the stage table", *_REQUIRED)
    platforms = {name: _platform(name, node) for name, node in keys["platforms"].mapping("platforms").items()}
    defaults = {key: keys[key] for key in _DEFAULTS if key in keys}
    models, multi_gpu_paths = root.child("models"), root.child("multi_gpu_paths")
    return StageTable(
        tests_root=_tests_root(keys["tests_root"]) if "tests_root" in keys else "tests",
        platforms=platforms,
        stages=_stages(keys["stages"], platforms, defaults),
        models=_models(models),
        multi_gpu_paths=multi_gpu_paths.texts("multi_gpu_paths"),
        inputs=tuple(map(_input_rule, root.child("inputs").sequence("inputs"))),
        model_sources={name: node.source for name, node in models.mapping("models").items()},
        multi_gpu_source=multi_gpu_paths.source,
    )


def _require(node: YamlNode, what: str, *keys: str) -> None:
    for key in keys:
        if key not in node.mapping(what):
            raise node.invalid(f"{what} needs the key `{key}`")


def _tests_root(node: YamlNode) -> str:
    folder = posixpath.normpath(node.text("tests_root"))
    if folder.partition("/")[0] in ("", ".."):
        raise node.invalid("tests_root must be a folder inside the repository, such as `tests`")
    return folder


def _platform(name: str, node: YamlNode) -> Platform:
    fields: dict[str, Any] = {}
    facts: dict[str, str | int | float | bool] = {}
    unread = []
    for key, value in node.mapping(f"the platform {quoted(name)}").items():
        if key in ("gpu", "label", "image", "environment"):
            fields[key] = value.text(key)
        elif key == "optional":
            fields[key] = value.boolean(key)
        elif key == "sm":
            digits = YamlNode(value.text(key).lower().removeprefix("sm"), value.source)
            fields[key] = digits.integer("sm, as in `sm: 90`,", 10, 999)
        elif isinstance(value.value, str):
            # Any other key is allowed. Only single values are kept, since a condition can test nothing else.
            facts[key] = value.value
        elif value.value is not None and key != "mounts":
            unread.append(key)
    if "gpu" in fields and "sm" not in fields:
        fields["sm"] = sm_of(fields["gpu"])
    return Platform(
        name=name,
        executor=_executor(node.child("executor")),
        mounts=_mounts(node.child("mounts")),
        facts=facts,
        unread_keys=tuple(unread),
        source=node.source,
        **fields,
    )


def _executor(node: YamlNode) -> ExecutorName | None:
    """Return the executor. Another word, such as `mpi`, is only a fact, and `check` says so."""
    if node.value in (None, ""):
        return None
    word = node.text("executor").lower()
    if word not in EXECUTORS and (fix := did_you_mean(word, EXECUTORS, cutoff=0.75)):
        raise node.invalid(f"executor must be local, jenkins or slurm{fix}")
    return next((name for name in EXECUTORS if name == word), None)


def _mounts(node: YamlNode) -> tuple[str, ...]:
    """Return the folders. A word that is no path, such as `nfs`, is only a fact, and `check` says so."""
    is_fact = isinstance(node.value, str) and "/" not in node.value
    return () if is_fact else parse_mounts(node, "mounts")


def _kind(node: YamlNode, what: str) -> str:
    kind = node.text(what).lower()
    if kind not in _KINDS:
        raise node.invalid(f"kind must be test, build or sanity{did_you_mean(kind, _KINDS)}")
    return kind


def _minutes(node: YamlNode, what: str) -> float:
    if (minutes := as_number(node.value)) is None or minutes <= 0:
        raise node.invalid(f"{what} must be a number of minutes above 0")
    return minutes


def _optional_text(node: YamlNode, what: str) -> str | None:
    return node.text(what) if node.value not in (None, "") else None


def _patterns_in_repository(node: YamlNode, what: str) -> tuple[str, ...]:
    patterns = node.texts(what)
    for pattern in patterns:
        parts = pattern.split("/")
        if not parts[0] or ".." in parts or posixpath.normpath(pattern) == ".":
            raise node.invalid(f"{what}: {quoted(pattern)} must name files inside the repository")
        if any("**" in part and part != "**" for part in parts):
            raise node.invalid(f"{what}: in {quoted(pattern)}, `**` must stand alone between slashes")
    return patterns


def _needs(node: YamlNode, what: str) -> tuple[str, ...]:
    # An empty list takes every artifact away. That is too risky to infer from no value.
    if node.value is None:
        raise node.invalid(f"{what} must list build stages; write `[]` for none")
    return tuple(dict.fromkeys(node.texts(what)))


_STAGE_FIELDS: dict[str, Callable[[YamlNode, str], object]] = {
    "kind": _kind,
    "list": YamlNode.text,
    "run": YamlNode.text,
    "shards": lambda node, what: node.integer(what, 1, MAX_SHARDS),
    "numbered": YamlNode.boolean,
    "gpus": lambda node, what: node.integer(what, 0, _MAX_GPUS),
    "nodes": lambda node, what: node.integer(what, 1, _MAX_GPUS),
    "post_merge": YamlNode.boolean,
    "on_demand": YamlNode.boolean,
    "backend": lambda node, what: (_optional_text(node, what) or "").lower() or None,
    "trigger_paths": YamlNode.texts,
    "setup": _optional_text,
    "python": _optional_text,
    "env": parse_env,
    "args": parse_args,
    "needs": _needs,
    "borrow": _patterns_in_repository,
    "artifacts": YamlNode.texts,
    "timeout": _minutes,
}
_STAGE_KEYS = ("name", "platform", *_STAGE_FIELDS)
_MAX_STAGE_ERRORS = 20


def _stages(
    node: YamlNode, platforms: Mapping[str, Platform], defaults: dict[str, YamlNode]
) -> tuple[Stage, ...]:
    stages = []
    errors: list[Finding] = []
    taken: dict[str, Stage] = {}
    for item in node.sequence("stages"):
        try:
            stage = _stage(item, platforms, defaults)
            for name in (stage.name, *stage.shard_names):
                if (owner := taken.setdefault(name, stage)) is not stage:
                    raise item.invalid(f"the name {quoted(name)} is taken by line {owner.source.line}")
            stages.append(stage)
        except CatalogError as problem:
            errors += problem.findings
            if len(errors) >= _MAX_STAGE_ERRORS:
                break
        if len(taken) > MAX_JOBS:
            raise item.invalid(f"the table has more than {MAX_JOBS:,} stages and shards")
    if errors := errors or list(islice(_unknown_needs(stages), _MAX_STAGE_ERRORS)):
        raise CatalogError(*errors)
    return tuple(stages)


def _unknown_needs(stages: Sequence[Stage]) -> Iterator[Finding]:
    kinds = {stage.name: stage.kind for stage in stages}
    builds = [name for name, kind in kinds.items() if kind == "build"]
    for stage in stages:
        for name in stage.needs or ():
            problem = f"the stage {quoted(stage.name)} needs {quoted(name)}"
            if name not in kinds:
                yield error(stage.source, f"{problem}, which is no stage{did_you_mean(name, builds)}")
            elif kinds[name] != "build":
                yield error(stage.source, f"{problem}, which is not of `kind: build`")


def _stage(node: YamlNode, platforms: Mapping[str, Platform], defaults: dict[str, YamlNode]) -> Stage:
    keys = defaults | node.mapping("a stage", _STAGE_KEYS)
    _require(node, "a stage", "name", "platform")
    name, platform = keys["name"].text("name"), keys["platform"].text("platform")
    if not NAME.fullmatch(name):
        raise keys["name"].invalid(f"{quoted(name)} cannot be used: {NAME_RULE}")
    if platform not in platforms:
        fix = did_you_mean(platform, platforms) or "; add it under `platforms`"
        raise keys["platform"].invalid(f"unknown platform {quoted(platform)}{fix}")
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
        raise node.invalid(f"the stage {quoted(name)} {problem}")
    return stage


def _contradiction(stage: Stage) -> str | None:
    if (stage.list is None) == (stage.run is None):
        return "needs either `list` or `run`, and not both"
    if stage.kind == "build" and stage.run is None:
        return "is a build, so it needs `run` instead of `list`"
    if stage.run is not None and (stage.shards > 1 or stage.numbered):
        return "runs a command, which has no shards to number"
    if stage.run is not None and stage.args:
        return "runs a command, so it has no pytest to take `args`; put them in `run`"
    if stage.kind == "build" and stage.needs:
        return "is a build, so it cannot have `needs`; run both steps in one build"
    if stage.shards > 1 and not stage.numbered:
        return "has several shards, so they must be numbered"
    if stage.gpus % stage.nodes:
        return f"cannot spread {stage.gpus} GPUs evenly over {stage.nodes} nodes; `gpus` is the total"
    return None


def _models(node: YamlNode) -> dict[str, tuple[str, ...]]:
    models = {}
    seen = set()
    for name, value in node.mapping("models").items():
        what = f"the model {quoted(name)}"
        if "/" in name or len(name.split()) > 1:
            raise value.invalid(f"{what} could not be named in a waiver; use no `/` and no blank")
        if name.lower() in seen:
            raise value.invalid(f"{what} is repeated in another letter case; keep one")
        seen.add(name.lower())
        models[name] = value.texts(what)
        if not models[name]:
            raise value.invalid(f'{what} needs at least one pattern of test ids, such as "*llama*"')
    return models


def _input_rule(node: YamlNode) -> InputRule:
    what = "a rule under `inputs`"
    keys = node.mapping(what, ("paths", "affects"))
    _require(node, what, "paths", "affects")
    # An empty list means that these paths never rerun a test. That is too risky to infer from no value.
    if keys["affects"].value is None:
        raise keys["affects"].invalid("affects needs a list of patterns; write `[]` for no tests")
    paths, affects = keys["paths"].texts("paths"), keys["affects"].texts("affects")
    return InputRule(paths=paths, affects=affects, source=node.source)
