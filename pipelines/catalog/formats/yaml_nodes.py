"""Parses YAML into a tree of strings with line numbers, within limits on depth and alias expansion.

The tree is built from the C parser's events. PyYAML's own loader recurses without a limit, silently drops a
repeated key, and would turn the GPU `5090` into a number and the name `no` into false.
"""

import math
import re
from collections.abc import Callable, Collection, Sequence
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
    path: str
    line: int
    # For an unquoted string over several lines: the lines after the first, which YAML joined into it.
    continuations: Sequence["YamlNode"] = ()

    @property
    def source(self) -> Source:
        return Source(self.path, self.line)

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
    return documents[0] if documents else YamlNode(None, path, 1)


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
        kind, line = type(event), event.start_mark.line + 1
        if kind is yaml.ScalarEvent:
            value = event.value
            size = 1 + len(value) // _CHARACTERS_PER_VALUE
            self._size += size
            node = YamlNode(value if value not in _NULLS or event.style else None, self._path, line)
            if event.tag is not None and not value:
                raise node.invalid(
                    f"YAML reads {quoted(event.tag)} as a tag; quote a text that begins with `!`"
                )
            if value and event.end_mark.line >= line and not event.style:
                node.continuations = self._continuations(line, event.end_mark)
        else:
            node = YamlNode(None, self._path, line)
            if kind is yaml.AliasEvent:
                return self._alias(event.anchor, node)
            if depth >= MAX_DEPTH:
                raise node.invalid(f"values are nested more than {MAX_DEPTH} deep")
            before = self._size
            self._size += 1
            is_sequence = kind is yaml.SequenceStartEvent
            node.value = self._sequence(depth + 1) if is_sequence else self._mapping(depth + 1)
            size = self._size - before
        if event.anchor is not None:
            self._anchors[event.anchor] = (node, size)
        return node

    def _continuations(self, first: int, end: Any) -> list[YamlNode]:
        texts = [*self._lines[first : end.line], self._lines[end.line][: end.column]]
        lines = enumerate(map(str.strip, texts), start=first + 1)
        return [YamlNode(text, self._path, number) for number, text in lines if text]

    def _sequence(self, depth: int) -> list[YamlNode]:
        items = []
        while type(event := self._next()) is not yaml.SequenceEndEvent:
            items.append(self.node(event, depth))
        return items

    def _alias(self, anchor: str, alias: YamlNode) -> YamlNode:
        if anchor not in self._anchors:
            raise alias.invalid(
                f"the alias {quoted(anchor)} has no anchor; quote a text that begins with `*`"
            )
        node, size = self._anchors[anchor]
        self._size += size
        self._aliased += size
        if self._aliased > MAX_ALIASED_VALUES:
            raise alias.invalid(f"aliases expand to more than {MAX_ALIASED_VALUES:,} values")
        return YamlNode(node.value, alias.path, alias.line)

    def _mapping(self, depth: int) -> dict[str, YamlNode]:
        own: dict[str, YamlNode] = {}
        merged: dict[str, YamlNode] = {}
        while type(event := self._next()) is not yaml.MappingEndEvent:
            key = self.node(event, depth)
            name, value = key.text("a key"), self.node(self._next(), depth)
            if name == "<<":
                for other in value.value if isinstance(value.value, list) else [value]:
                    merged = other.mapping("what `<<` merges") | merged
            elif name in own:
                raise key.invalid(f"the key {quoted(name)} is repeated from line {own[name].line}; keep one")
            else:
                # A nested block starts below its key, but errors about it should point at the key.
                value.line = key.line
                own[name] = value
        return merged | own
