"""Parses a block's `condition`, and rejects mistakes that would silently keep it from matching."""

import re
from fnmatch import fnmatchcase
from operator import eq, ge, gt, le, lt
from typing import Literal

from pipelines.catalog.findings import quoted
from pipelines.catalog.formats.yaml_nodes import YamlNode, as_number
from pipelines.catalog.model import Source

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


def read_values(condition: YamlNode, part: Literal["terms", "wildcards"]) -> ValuesByKey:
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


def read_ranges(condition: YamlNode) -> dict[str, dict[str, float]]:
    """Return the bounds of each key, such as {"sm": {"gte": 90}}."""
    found = {}
    for key, value in _by_key(condition, "ranges").items():
        limits = {bound: limit.number(bound) for bound, limit in value.mapping("a range", _BOUNDS).items()}
        if key in _TEXT_KEYS:
            raise value.invalid(f"{key} is not a number, so it belongs under `terms`")
        lowest = max((limits[bound] for bound in ("gte", "gt", "eq") if bound in limits), default=None)
        highest = min((limits[bound] for bound in ("lte", "lt", "eq") if bound in limits), default=None)
        if lowest is not None and highest is not None and not in_range((lowest + highest) / 2, limits):
            raise value.invalid(f"no number is in the range of {key}; are its bounds swapped?")
        found[key] = limits
    return found


def in_range(value: str | float, limits: dict[str, float]) -> bool:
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
