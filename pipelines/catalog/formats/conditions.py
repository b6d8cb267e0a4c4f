"""Reads a block's condition, and refuses one that no stage could meet as its author meant."""

import re
from fnmatch import fnmatchcase
from operator import eq, ge, gt, le, lt

from pipelines.catalog.findings import quoted
from pipelines.catalog.formats.yaml_nodes import Node, as_number
from pipelines.catalog.model import Source

BOUNDS = {"gte": ge, "lte": le, "gt": gt, "lt": lt, "eq": eq}

_MAX_VALUE_LENGTH = 200
_BOOLEAN = ("true", "false")
# The keys whose values are fixed.
_CHOICES = {
    "stage": ("pre_merge", "post_merge"),
    **dict.fromkeys(("is_aarch64", "supports_fp8", "supports_tf32"), _BOOLEAN),
}
_NUMBER_KEYS = ("system_gpu_count", "sm", "compute_capability")
_TEXT_KEYS = (*_CHOICES, "backend", "orchestrator", "auto_trigger", "cpu")
# YAML has taken the quotes that it knows, so one that is left is part of the text.
_QUOTE = re.compile("[\"'`\xab\xb4\xbb\u2018-\u201f\u2032\u2033]")

# A key and one of its values, both in lower case.
Places = dict[tuple[str, str], Source]


def read_values(node: Node, part: str, places: Places) -> tuple[tuple[str, tuple[str, ...]], ...]:
    """Give the values of each key of `terms` or `wildcards`, and note their lines in `places`."""
    pairs = []
    for key, value in _by_key(node, part).items():
        items = [value] if isinstance(value.value, str) else value.sequence(key)
        texts = tuple(text.lower() for text in value.texts(key))
        if not texts or max(map(len, texts)) > _MAX_VALUE_LENGTH:
            raise value.wrong(f"each key of {part} needs a value of at most {_MAX_VALUE_LENGTH} characters")
        for item, text in zip(items, texts, strict=True):
            _check_value(item, key, text, is_glob=part == "wildcards")
            places[key, text] = item.source
        pairs.append((key, texts))
    return tuple(pairs)


def read_ranges(node: Node) -> tuple[tuple[str, str, float], ...]:
    """Give each bound as its key, its name and its limit."""
    found = []
    for key, value in _by_key(node, "ranges").items():
        limits = {bound: limit.number(bound) for bound, limit in value.mapping("a range", BOUNDS).items()}
        if key in _TEXT_KEYS:
            raise value.wrong(f"{key} is not a number, so it belongs under `terms`")
        lowest = max((limits[bound] for bound in ("gte", "gt", "eq") if bound in limits), default=None)
        highest = min((limits[bound] for bound in ("lte", "lt", "eq") if bound in limits), default=None)
        if lowest is not None and highest is not None:
            middle = (lowest + highest) / 2
            if not all(BOUNDS[bound](middle, limit) for bound, limit in limits.items()):
                raise value.wrong(f"no number is in the range of {key}; are its bounds swapped?")
        found += [(key, bound, limit) for bound, limit in limits.items()]
    return tuple(found)


def _check_characters(node: Node, text: str) -> None:
    """Refuse the quotes and invisible characters with which a key or a value would match nothing."""
    if quote := _QUOTE.search(text):
        kind = "quote" if quote[0].isascii() else "curly quote"
        raise node.wrong(f"the {kind} in {quoted(text)} is read as text; use a pair of plain quotes")
    if not text.isprintable():
        raise node.wrong(f"{quoted(text)} holds an invisible character; remove it")


def _by_key(node: Node, part: str) -> dict[str, Node]:
    found: dict[str, Node] = {}
    for key, value in node.mapping(part).items():
        _check_characters(value, key)
        if (first := found.setdefault(key.lower(), value)) is not value:
            raise value.wrong(f"the key {quoted(key)} is repeated from line {first.line}; keep one")
    return found


def _check_value(item: Node, key: str, text: str, *, is_glob: bool) -> None:
    if item.continuations:
        problem = f"YAML joins this line to the value on line {item.line}, giving {quoted(text)}"
        raise item.continuations[0].wrong(f"{problem}; check its dash and its indentation")
    _check_characters(item, text)
    if choices := _CHOICES.get(key):
        if not any(fnmatchcase(choice, text) if is_glob else choice == text for choice in choices):
            raise item.wrong(f"{key} must be {' or '.join(choices)}, not {quoted(text)}")
    elif key in _NUMBER_KEYS and not is_glob and as_number(text) is None:
        raise item.wrong(f"{key} must be a number, not {quoted(text)}; bounds belong under `ranges`")
