"""Parses test lists (the files in `test-db/`)."""

from typing import NamedTuple

from pipelines.catalog.findings import CatalogError, error
from pipelines.catalog.formats.conditions import Condition, read_condition
from pipelines.catalog.formats.entries import begins_entry, parse_entry
from pipelines.catalog.formats.text import MAX_LINE_LENGTH
from pipelines.catalog.formats.yaml_nodes import YamlNode, parse_yaml
from pipelines.catalog.model import Entry, Finding, Source

LIST_VERSION = "0.0.1"


class Block(NamedTuple):
    """Entries, and the condition under which a stage runs them."""

    condition: Condition
    entries: tuple[Entry, ...]
    source: Source


class TestList(NamedTuple):
    """A top-level key of a test-db file, with its blocks. TensorRT-LLM calls it a context."""

    name: str
    blocks: tuple[Block, ...]
    source: Source


def parse_lists(text: str, path: str) -> tuple[list[TestList], list[Finding]]:
    """Return the file's lists without their invalid blocks and entries, and an error for each of those."""
    errors: list[Finding] = []
    try:
        return _lists(parse_yaml(text, path), errors), errors
    except CatalogError as problem:
        return [], list(problem.findings)


def _lists(root: YamlNode, errors: list[Finding]) -> list[TestList]:
    keys = dict(root.mapping("a test-db file"))
    version = keys.pop("version", None)
    if version is not None and version.value != LIST_VERSION:
        raise version.invalid(f"this stagebot reads only `version: {LIST_VERSION}` of test-db files")
    lists = []
    for name, node in keys.items():
        blocks = []
        if node.value is not None and not isinstance(node.value, list):
            errors.append(error(node.source, "a list must be blocks that begin `- condition:` or `- tests:`"))
        for item in node.value if isinstance(node.value, list) else ():
            try:
                blocks.append(_block(item, errors))
            except CatalogError as problem:
                errors += problem.findings
        lists.append(TestList(name, tuple(blocks), node.source))
    return lists


def _block(node: YamlNode, errors: list[Finding]) -> Block:
    if isinstance(node.value, str):
        raise node.invalid("an entry must stand under a block's `tests:`")
    node.mapping("a block", ("condition", "tests"))
    condition = read_condition(node.child("condition"))
    entries = []
    for item in node.child("tests").sequence("tests"):
        try:
            if item.continuations:
                _check_continuations(item)
            if item.value is not None:
                entries.append(parse_entry(item.text("an entry"), item.source))
        except CatalogError as problem:
            errors += problem.findings
    return Block(condition, tuple(entries), node.source)


def _check_continuations(item: YamlNode) -> None:
    """Reject an entry that swallowed the next one through bad indentation. Options may span lines."""
    text = item.text("an entry")
    words = text.split()
    # The continuation lines supply the last words of the text.
    start = len(words) - sum(len(line.text("an entry").split()) for line in item.continuations)
    for line in item.continuations if len(text) <= MAX_LINE_LENGTH else ():
        own = line.text("an entry").split()
        if begins_entry(" ".join(words[:start]), own[0]):
            fix = "line its dash up with the one above" if own[0] == "-" else "begin it with `- `"
            raise line.invalid(f"YAML joins this line to the entry on line {item.source.line}; {fix}")
        start += len(own)
