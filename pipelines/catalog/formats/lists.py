"""Parses test lists (the files in `test-db/`), and evaluates their blocks' conditions for a stage."""

from collections.abc import Mapping
from fnmatch import fnmatchcase
from typing import NamedTuple

from pipelines.catalog.findings import CatalogError, error
from pipelines.catalog.formats.conditions import ValuesByKey, in_range, read_ranges, read_values
from pipelines.catalog.formats.entries import begins_entry, parse_entry
from pipelines.catalog.formats.text import MAX_LINE_LENGTH
from pipelines.catalog.formats.yaml_nodes import YamlNode, as_number, parse_yaml
from pipelines.catalog.gpu_names import reported_names
from pipelines.catalog.model import Entry, Finding, Source, Stage
from pipelines.catalog.stage_names import BACKENDS, has_tag

LIST_VERSION = "0.0.1"

_AUTO_TRIGGERS = {"DeepSeek": "deepseek", "GptOss": "gpt_oss"}

# The keys that stagebot sets, then (last row) those that only TensorRT-LLM's machines report.
CONDITION_KEYS = (
    *("stage", "backend", "system_gpu_count", "orchestrator", "auto_trigger", "gpu", "cpu", "is_aarch64"),
    *("sm", "compute_capability", "supports_fp8", "supports_tf32"),
    *("supports_int8", "gpu_memory", "linux_distribution_name", "linux_version"),
)
# The values that TensorRT-LLM uses. They are never reported as typos, even if no stage has them.
USUAL_VALUES = {
    "backend": (*map(str.lower, BACKENDS), "generic"),
    "orchestrator": ("mpi", "ray"),
    "auto_trigger": (*_AUTO_TRIGGERS.values(), "others"),
}

# A stage's value for each condition key, in lower case. If a key has several, any of them may match.
StageFacts = Mapping[str, tuple[str, ...]]


class Block(NamedTuple):
    """Entries, and the condition under which a stage runs them. The condition is in lower case."""

    terms: ValuesByKey
    wildcards: ValuesByKey
    ranges: dict[str, dict[str, float]]
    entries: tuple[Entry, ...]
    source: Source

    def failing_key(self, facts: StageFacts) -> str | None:
        """Return the first key that fails the condition, or None. A key that the stage lacks never fails."""
        for key, wanted in self.terms.items():
            if key in facts and not any(_equal(value, one) for value in facts[key] for one in wanted):
                return key
        for key, limits in self.ranges.items():
            if key in facts and not in_range(facts[key][0], limits):
                return key
        for key, globs in self.wildcards.items():
            if key in facts and not any(fnmatchcase(value, glob) for value in facts[key] for glob in globs):
                return key
        return None


class TestList(NamedTuple):
    """A top-level key of a test-db file, with its blocks. TensorRT-LLM calls it a context."""

    name: str
    blocks: tuple[Block, ...]
    source: Source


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
    if "cpu" in platform.facts:
        facts["is_aarch64"] = platform.facts["cpu"] == "aarch64"
    facts |= platform.facts
    facts |= {"stage": "post_merge" if stage.post_merge else "pre_merge", "system_gpu_count": stage.gpus}
    if stage.backend is not None:
        facts["backend"] = stage.backend
    elif has_tag(stage.name, "Generic"):
        # `generic` exists only in conditions. For `--test-backend`, such a stage has no backend.
        facts["backend"] = "generic"
    lowered: dict[str, tuple[str, ...]] = {key.lower(): (str(value).lower(),) for key, value in facts.items()}
    if platform.gpu is not None:
        lowered["gpu"] = tuple(name.lower() for name in reported_names(platform.gpu))
    return lowered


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
    condition = node.child("condition")
    condition.mapping("a condition", ("terms", "ranges", "wildcards"))
    terms, wildcards = read_values(condition, "terms"), read_values(condition, "wildcards")
    ranges = read_ranges(condition)
    entries = []
    for item in node.child("tests").sequence("tests"):
        try:
            if item.continuations:
                _check_continuations(item)
            if item.value is not None:
                entries.append(parse_entry(item.text("an entry"), item.source))
        except CatalogError as problem:
            errors += problem.findings
    return Block(terms, wildcards, ranges, tuple(entries), node.source)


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
