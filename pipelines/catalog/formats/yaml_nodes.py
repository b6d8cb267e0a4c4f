"""Parses YAML into a tree of strings with line numbers, within limits on depth and alias expansion.

The tree is built from the C parser's events. PyYAML's own loader recurses without a limit, silently drops a
repeated key, and would turn the GPU `5090` into a number and the name `no` into false.
"""

import math
import re
from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import yaml

from pipelines.catalog.findings import CatalogError, did_you_mean, quoted
from pipelines.catalog.model import Source

MAX_DEPTH = 32
MAX_ALIASED_VALUES = 100_000
# A long string counts as one more value for every 64 characters.
_CHARACTERS_PER_VALUE = 64
_NULLS = frozenset(("", "~", "null", "Null", "NULL"))
_BOOLEANS = {"true": True, "yes": True, "on": True, "false": False, "no": False, "off": False}
# The parser rejects a tab on an otherwise blank line, although nobody can see it there.
_BLANK_LINE_WITH_TAB = re.compile(r"^ *\t[ \t]*$", re.MULTILINE)


@dataclass(eq=False)
class YamlNode:
    """A value and its line. Each accessor raises CatalogError, naming `what`, for a value of another type."""

    value: "str | list[YamlNode] | dict[str, YamlNode] | None"
    source: Source
    # For an unquoted string over several lines: the lines after the first, which YAML joined into it.
    continuations: Sequence["YamlNode"] = ()

    def invalid(self, message: str) -> CatalogError:
        return CatalogError.at(self.source, message)

    def mapping(self, what: str, keys: Collection[str] | None = None) -> "dict[str, YamlNode]":
        """Return the mapping, which may have only `keys`. A missing value counts as an empty mapping."""
        if self.value is None:
            return {}
        if not isinstance(self.value, dict):
            raise self.invalid(f"{what} must be a mapping of `key: value`")
        for key, child in self.value.items():
            if keys is not None and key not in keys:
                fix = did_you_mean(key, keys) or f"; its keys are {', '.join(keys)}"
                raise child.invalid(f"{what} has the unknown key {quoted(key)}{fix}")
        return self.value

    def child(self, key: str) -> "YamlNode":
        """Return a key's value in this mapping. For a missing key, that is a node with no value."""
        return self.mapping("this").get(key, YamlNode(None, self.source))

    def sequence(self, what: str) -> "list[YamlNode]":
        """Return the items. A missing value counts as an empty list."""
        if self.value is not None and not isinstance(self.value, list):
            raise self.invalid(f"{what} must be a list, each item after `- `")
        return self.value or []

    def text(self, what: str) -> str:
        if not isinstance(self.value, str) or not (text := self.value.strip()):
            raise self.invalid(f"{what} must be a text that is not empty; quote one that holds `: `")
        if "\0" in text:
            raise self.invalid(f"{what} cannot hold the character \\0")
        return text

    def texts(self, what: str) -> tuple[str, ...]:
        """Return a list of strings. A single string counts as a list of one."""
        items = [self] if isinstance(self.value, str) else self.sequence(what)
        return tuple(item.text(f"each item of {what}") for item in items)

    def number(self, what: str) -> float:
        number = as_number(self.value)
        if number is None:
            raise self.invalid(f"{what} must be a number")
        return number

    def integer(self, what: str, low: int, high: int) -> int:
        number = as_number(self.value)
        if number is None or not number.is_integer() or not low <= number <= high:
            raise self.invalid(f"{what} must be a whole number from {low} to {high}")
        return int(number)

    def boolean(self, what: str) -> bool:
        if not isinstance(self.value, str) or self.value.lower() not in _BOOLEANS:
            raise self.invalid(f"{what} must be true or false")
        return _BOOLEANS[self.value.lower()]


def as_number(value: object) -> float | None:
    """Return the value as a finite number, or None if it is not one."""
    try:
        number = float(str(value)) if isinstance(value, str | int | float) else math.nan
    except ValueError:
        return None
    return number if math.isfinite(number) else None


def parse_yaml(text: str, path: str) -> YamlNode:
    """Return the root of the file's only document. Raise CatalogError if it is invalid or over a limit."""
    text = _BLANK_LINE_WITH_TAB.sub("", text)
    loader = yaml.CSafeLoader(text)
    builder = _TreeBuilder(loader.get_event, text, path)
    documents = []
    try:
        while (event := loader.get_event()) is not None:
            if isinstance(event, yaml.NodeEvent) and (root := builder.node(event, 0)).value is not None:
                documents.append(root)
    except yaml.YAMLError as problem:
        raise _syntax_error(problem, text, path) from None
    if len(documents) > 1:
        raise documents[1].invalid("a second YAML document begins here; remove the `---` before it")
    return documents[0] if documents else YamlNode(None, Source(path, 1))


def _syntax_error(problem: yaml.YAMLError, text: str, path: str) -> CatalogError:
    if isinstance(problem, yaml.MarkedYAMLError) and problem.problem_mark is not None:
        line, cause = problem.problem_mark.line + 1, str(problem.problem)
        if problem.context_mark is not None and problem.context_mark.line + 1 != line:
            cause += f", {problem.context} from line {problem.context_mark.line + 1}"
        if text[problem.problem_mark.index :].startswith("\t"):
            cause = "a tab is used as indentation; replace it with spaces"
        elif "alias" in (problem.context or ""):
            cause += "; quote a text that begins with `*`"
    else:
        line = text.encode().count(b"\n", 0, getattr(problem, "position", 0)) + 1
        cause = str(problem).partition("\n")[0]
    return CatalogError.at(Source(path, line), f"this is not valid YAML: {cause}")


class _TreeBuilder:
    def __init__(self, next_event: Callable[[], Any], text: str, path: str) -> None:
        self._next = next_event
        self._lines = text.splitlines()
        self._path = path
        self._anchors: dict[str, tuple[YamlNode, int]] = {}
        # The number of values so far with all aliases expanded, and how many of them came from aliases.
        self._size = 0
        self._aliased = 0

    def node(self, event: Any, depth: int) -> YamlNode:
        node = YamlNode(None, Source(self._path, event.start_mark.line + 1))
        if isinstance(event, yaml.AliasEvent):
            return self._alias(event, node)
        size_before = self._size
        self._size += 1
        if isinstance(event, yaml.ScalarEvent):
            self._scalar(event, node)
        elif depth >= MAX_DEPTH:
            raise node.invalid(f"values are nested more than {MAX_DEPTH} deep")
        elif isinstance(event, yaml.SequenceStartEvent):
            node.value = list(self._children(depth))
        else:
            node.value = _mapping(self._children(depth))
        if event.anchor is not None:
            self._anchors[event.anchor] = (node, self._size - size_before)
        return node

    def _children(self, depth: int) -> Iterator[YamlNode]:
        """Yield a list's items, or a mapping's keys and values in turn."""
        while not isinstance(event := self._next(), yaml.CollectionEndEvent):
            yield self.node(event, depth + 1)

    def _scalar(self, event: Any, node: YamlNode) -> None:
        if event.tag is not None and not event.value:
            raise node.invalid(f"YAML reads {quoted(event.tag)} as a tag; quote a text that begins with `!`")
        self._size += len(event.value) // _CHARACTERS_PER_VALUE
        node.value = event.value if event.style or event.value not in _NULLS else None
        first, end = node.source.line, event.end_mark
        if event.value and end.line >= first and not event.style:
            texts = [*self._lines[first : end.line], self._lines[end.line][: end.column]]
            lines = enumerate(map(str.strip, texts), start=first + 1)
            node.continuations = [YamlNode(text, Source(self._path, line)) for line, text in lines if text]

    def _alias(self, event: Any, node: YamlNode) -> YamlNode:
        if event.anchor not in self._anchors:
            problem = f"the alias {quoted(event.anchor)} has no anchor"
            raise node.invalid(f"{problem}; quote a text that begins with `*`")
        anchored, size = self._anchors[event.anchor]
        self._size += size
        self._aliased += size
        if self._aliased > MAX_ALIASED_VALUES:
            raise node.invalid(f"aliases expand to more than {MAX_ALIASED_VALUES:,} values")
        return YamlNode(anchored.value, node.source)


def _mapping(children: Iterator[YamlNode]) -> dict[str, YamlNode]:
    own: dict[str, YamlNode] = {}
    merged: dict[str, YamlNode] = {}
    for key in children:
        name, value = key.text("a key"), next(children)
        if name == "<<":
            for other in value.value if isinstance(value.value, list) else [value]:
                merged = other.mapping("what `<<` merges") | merged
        elif first := own.get(name):
            raise key.invalid(f"the key {quoted(name)} is repeated from line {first.source.line}; keep one")
        else:
            # A nested block starts below its key, but errors about it should point at the key.
            value.source = key.source
            own[name] = value
    return merged | own
