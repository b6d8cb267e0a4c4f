"""A block's `condition`: its keys, which stages meet it, and the mistakes that keep it from matching."""

import re
from collections.abc import Mapping
from fnmatch import fnmatchcase
from operator import eq, ge, gt, le, lt
from typing import Literal, NamedTuple

from pipelines.catalog.findings import quoted
from pipelines.catalog.formats.yaml_nodes import YamlNode, as_number
from pipelines.catalog.gpu_names import reported_names
from pipelines.catalog.model import Source, Stage
from pipelines.catalog.stage_names import BACKENDS, has_tag

_BOUNDS = {"gte": ge, "lte": le, "gt": gt, "lt": lt, "eq": eq}

_MAX_VALUE_LENGTH = 200
_BOOLEAN = ("true", "false")
# The keys whose values are fixed.
_CHOICES = {
    "stage": ("pre_merge", "post_merge"),
    **dict.fromkeys(("is_aarch64", "supports_fp8", "supports_tf32"), _BOOLEAN),
}
_NUMBER_KEYS = ("system_gpu_count", "sm", "compute_capability")
_TEXT_KEYS = (*_CHOICES, "backend", "orchestrator", "auto_trigger", "cpu")
# YAML has already removed real quoting, so any quote that remains is a mistake.
_QUOTE = re.compile("[\"'`\xab\xb4\xbb\u2018-\u201f\u2032\u2033]")

# The values of each key, with their lines. Keys and values are in lower case.
ValuesByKey = dict[str, dict[str, Source]]

# These backends exist only in conditions. For `--test-backend`, such a stage has no backend.
_CONDITION_BACKENDS = {"Generic": "generic", "Verl": "verl"}
_AUTO_TRIGGERS = {"DeepSeek": "deepseek", "GptOss": "gpt_oss"}

# The keys that stagebot sets, then (last row) those that only TensorRT-LLM's machines report.
CONDITION_KEYS = (
    *("stage", "backend", "system_gpu_count", "orchestrator", "auto_trigger", "gpu", "cpu", "is_aarch64"),
    *("sm", "compute_capability", "supports_fp8", "supports_tf32"),
    *("supports_int8", "gpu_memory", "linux_distribution_name", "linux_version"),
)
# The values that TensorRT-LLM uses. They are never reported as typos, even if no stage has them.
USUAL_VALUES = {
    "backend": (*map(str.lower, BACKENDS), *_CONDITION_BACKENDS.values()),
    "orchestrator": ("mpi", "ray"),
    "auto_trigger": (*_AUTO_TRIGGERS.values(), "others"),
}

# A stage's value for each condition key, in lower case. If a key has several, any of them may match.
StageFacts = Mapping[str, tuple[str, ...]]


class Condition(NamedTuple):
    """What a stage must meet to run a block's entries, in lower case."""

    terms: ValuesByKey
    wildcards: ValuesByKey
    ranges: dict[str, dict[str, float]]

    def failing_key(self, facts: StageFacts) -> str | None:
        """Return the first key that fails the condition, or None. A key that the stage lacks never fails."""
        for key, wanted in self.terms.items():
            if key in facts and not any(_equal(value, one) for value in facts[key] for one in wanted):
                return key
        for key, limits in self.ranges.items():
            if key in facts and not _in_range(facts[key][0], limits):
                return key
        for key, globs in self.wildcards.items():
            if key in facts and not any(fnmatchcase(value, glob) for value in facts[key] for glob in globs):
                return key
        return None


def _equal(value: str, wanted: str) -> bool:
    """Compare as text, or as numbers, so that `9` equals `9.0`."""
    number = as_number(value) if value[:1].isdigit() else None
    return value == wanted or (number is not None and number == as_number(wanted))


def stage_facts(stage: Stage) -> StageFacts:
    """Return the stage's values for the keys that conditions can test."""
    platform = stage.platform
    triggers = (value for tag, value in _AUTO_TRIGGERS.items() if has_tag(stage.name, tag))
    facts: dict[str, object] = {
        "auto_trigger": next(triggers, "others"),
        "orchestrator": "ray" if has_tag(stage.name, "Ray") else "mpi",
    }
    if platform.sm is not None:
        facts |= {
            "sm": platform.sm,
            "compute_capability": platform.sm / 10,
            "supports_fp8": platform.sm >= 89,
            "supports_tf32": platform.sm >= 80,
        }
    if platform.cpu is not None:
        facts["is_aarch64"] = platform.cpu == "aarch64"
    facts |= platform.facts
    facts |= {"stage": "post_merge" if stage.post_merge else "pre_merge", "system_gpu_count": stage.gpus}
    backends = (value for tag, value in _CONDITION_BACKENDS.items() if has_tag(stage.name, tag))
    if backend := stage.backend or next(backends, None):
        facts["backend"] = backend
    lowered: dict[str, tuple[str, ...]] = {key.lower(): (str(value).lower(),) for key, value in facts.items()}
    if platform.cpu is not None:
        lowered["cpu"] = tuple(dict.fromkeys((*lowered["cpu"], platform.cpu)))
    if platform.gpu is not None:
        lowered["gpu"] = tuple(name.lower() for name in reported_names(platform.gpu))
    return lowered


def read_condition(node: YamlNode) -> Condition:
    node.mapping("a condition", ("terms", "ranges", "wildcards"))
    return Condition(_read_values(node, "terms"), _read_values(node, "wildcards"), _read_ranges(node))


def _read_values(condition: YamlNode, part: Literal["terms", "wildcards"]) -> ValuesByKey:
    found: ValuesByKey = {}
    for key, value in _by_key(condition, part).items():
        items = [value] if isinstance(value.value, str) else value.sequence(key)
        texts = [text.lower() for text in value.texts(key)]
        if not texts or max(map(len, texts)) > _MAX_VALUE_LENGTH:
            raise value.invalid(f"each key of {part} needs a value of at most {_MAX_VALUE_LENGTH} characters")
        for item, text in zip(items, texts, strict=True):
            _check_value(item, key, text, is_glob=part == "wildcards")
            found.setdefault(key, {})[text] = item.source
    return found


def _read_ranges(condition: YamlNode) -> dict[str, dict[str, float]]:
    """Return the bounds of each key, such as {"sm": {"gte": 90}}."""
    found = {}
    for key, value in _by_key(condition, "ranges").items():
        limits = {bound: limit.number(bound) for bound, limit in value.mapping("a range", _BOUNDS).items()}
        if key in _TEXT_KEYS:
            raise value.invalid(f"{key} is not a number, so it belongs under `terms`")
        lowest = max((limits[bound] for bound in ("gte", "gt", "eq") if bound in limits), default=None)
        highest = min((limits[bound] for bound in ("lte", "lt", "eq") if bound in limits), default=None)
        if lowest is not None and highest is not None and not _in_range((lowest + highest) / 2, limits):
            raise value.invalid(f"no number is in the range of {key}; are its bounds swapped?")
        found[key] = limits
    return found


def _in_range(value: str | float, limits: dict[str, float]) -> bool:
    number = as_number(value)
    return all(number is not None and _BOUNDS[bound](number, limit) for bound, limit in limits.items())


def _check_characters(node: YamlNode, text: str) -> None:
    """Reject stray quotes and invisible characters, which would make a key or a value match nothing."""
    if quote := _QUOTE.search(text):
        kind = "quote" if quote[0].isascii() else "curly quote"
        raise node.invalid(f"the {kind} in {quoted(text)} is read as text; use a pair of plain quotes")
    if not text.isprintable():
        raise node.invalid(f"{quoted(text)} holds an invisible character; remove it")


def _by_key(condition: YamlNode, part: str) -> dict[str, YamlNode]:
    found: dict[str, YamlNode] = {}
    for key, value in condition.child(part).mapping(part).items():
        _check_characters(value, key)
        if (first := found.setdefault(key.lower(), value)) is not value:
            raise value.invalid(f"the key {quoted(key)} is repeated from line {first.source.line}; keep one")
    return found


def _check_value(item: YamlNode, key: str, text: str, *, is_glob: bool) -> None:
    if item.continuations:
        problem = f"YAML joins this line to the value on line {item.source.line}, giving {quoted(text)}"
        raise item.continuations[0].invalid(f"{problem}; check its dash and its indentation")
    _check_characters(item, text)
    if choices := _CHOICES.get(key):
        if not any(fnmatchcase(choice, text) if is_glob else choice == text for choice in choices):
            raise item.invalid(f"{key} must be {' or '.join(choices)}, not {quoted(text)}")
    elif key in _NUMBER_KEYS and not is_glob and as_number(text) is None:
        raise item.invalid(f"{key} must be a number, not {quoted(text)}; bounds belong under `ranges`")
