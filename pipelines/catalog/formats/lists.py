"""Reads test-db files, and says which of their blocks a stage gets."""

from collections.abc import Mapping
from fnmatch import fnmatchcase
from typing import NamedTuple

from pipelines.catalog.findings import CatalogError, error
from pipelines.catalog.formats.conditions import BOUNDS, Places, read_ranges, read_values
from pipelines.catalog.formats.entries import begins_entry, parse_entry
from pipelines.catalog.formats.text import MAX_LINE_LENGTH
from pipelines.catalog.formats.yaml_nodes import Node, as_number, parse_yaml
from pipelines.catalog.gpus import reported_names
from pipelines.catalog.model import Entry, Finding, Source, Stage
from pipelines.catalog.stage_names import BACKENDS, has_tag

LIST_VERSION = "0.0.1"

_AUTO_TRIGGERS = {"DeepSeek": "deepseek", "GptOss": "gpt_oss"}

# The keys that a stage may have here, and those that only TensorRT-LLM's machines report.
CONDITION_KEYS = (
    *("stage", "backend", "system_gpu_count", "orchestrator", "auto_trigger", "gpu", "cpu", "is_aarch64"),
    *("sm", "compute_capability", "supports_fp8", "supports_tf32"),
    *("supports_int8", "gpu_memory", "linux_distribution_name", "linux_version"),
)
# The values that TensorRT-LLM's stages have, whether or not one of this table's does.
USUAL_VALUES = {
    "backend": (*map(str.lower, BACKENDS), "generic"),
    "orchestrator": ("mpi", "ray"),
    "auto_trigger": (*_AUTO_TRIGGERS.values(), "others"),
}

# What a stage is, in lower case. A key has several values where any of them may match.
Query = Mapping[str, tuple[str, ...]]


class Block(NamedTuple):
    """Entries, and the condition under which a stage gets them. Its texts are in lower case."""

    terms: tuple[tuple[str, frozenset[str]], ...]
    ranges: tuple[tuple[str, str, float], ...]
    wildcards: tuple[tuple[str, tuple[str, ...]], ...]
    entries: tuple[Entry, ...]
    source: Source
    # The line of each value of `terms` and `wildcards`.
    places: Places

    @property
    def condition_keys(self) -> list[str]:
        return [*dict(self.terms), *(key for key, _, _ in self.ranges), *dict(self.wildcards)]

    def unmet(self, query: Query) -> str | None:
        """Name a key on which the condition fails. A key that the query lacks counts as a match."""
        for key, wanted in self.terms:
            if key in query and wanted.isdisjoint(query[key]) and not _same_number(query[key][0], wanted):
                return key
        for key, bound, limit in self.ranges:
            if key in query and not _within(query[key][0], bound, limit):
                return key
        for key, globs in self.wildcards:
            if key in query and not any(fnmatchcase(value, glob) for value in query[key] for glob in globs):
                return key
        return None


class TestList(NamedTuple):
    """What upstream calls a context: a name in a test-db file, and its blocks."""

    name: str
    blocks: tuple[Block, ...]
    source: Source


def _same_number(value: str, wanted: frozenset[str]) -> bool:
    number = as_number(value)
    return value[:1].isdigit() and number is not None and number in map(as_number, wanted)


def _within(value: str, bound: str, limit: float) -> bool:
    number = as_number(value)
    return number is not None and bool(BOUNDS[bound](number, limit))


def query_of(stage: Stage) -> Query:
    """Describe a stage in the keys that conditions test."""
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
        # Only the lists know this one: to `--test-backend` such a stage has no backend.
        facts["backend"] = "generic"
    query: dict[str, tuple[str, ...]] = {key.lower(): (str(value).lower(),) for key, value in facts.items()}
    if platform.gpu is not None:
        query["gpu"] = tuple(name.lower() for name in reported_names(platform.gpu))
    return query


def parse_lists(text: str, path: str) -> tuple[list[TestList], list[Finding]]:
    """Give the file's lists, less the blocks and entries that are wrong, and an error for each of those."""
    wrong: list[Finding] = []
    try:
        return _lists(parse_yaml(text, path), wrong), wrong
    except CatalogError as problem:
        return [], list(problem.findings)


def _lists(root: Node, wrong: list[Finding]) -> list[TestList]:
    keys = dict(root.mapping("a test-db file"))
    version = keys.pop("version", None)
    if version is not None and version.value != LIST_VERSION:
        raise version.wrong(f"this stagebot reads only `version: {LIST_VERSION}` of test-db files")
    lists = []
    for name, node in keys.items():
        blocks = []
        if node.value is not None and not isinstance(node.value, list):
            wrong.append(error(node.source, "a list must be blocks that begin `- condition:` or `- tests:`"))
        for item in node.value if isinstance(node.value, list) else ():
            try:
                blocks.append(_block(item, wrong))
            except CatalogError as problem:
                wrong += problem.findings
        lists.append(TestList(name, tuple(blocks), node.source))
    return lists


def _block(node: Node, wrong: list[Finding]) -> Block:
    absent = Node(None, node.path, node.line)
    if isinstance(node.value, str):
        raise node.wrong("an entry must stand under a block's `tests:`")
    keys = node.mapping("a block", ("condition", "tests"))
    parts = keys.get("condition", absent).mapping("a condition", ("terms", "ranges", "wildcards"))
    places: Places = {}
    terms = read_values(parts.get("terms", absent), "terms", places)
    wildcards = read_values(parts.get("wildcards", absent), "wildcards", places)
    ranges = read_ranges(parts.get("ranges", absent))
    entries = []
    for item in keys.get("tests", absent).sequence("tests"):
        try:
            if item.continuations:
                _check_continuations(item)
            if item.value is not None:
                entries.append(parse_entry(item.text("an entry"), Source(item.path, item.line)))
        except CatalogError as problem:
            wrong += problem.findings
    wanted = tuple((key, frozenset(texts)) for key, texts in terms)
    return Block(wanted, ranges, wildcards, tuple(entries), node.source, places)


def _check_continuations(item: Node) -> None:
    """Refuse an entry into which YAML has joined the next one. Options may go on over several lines."""
    text = item.text("an entry")
    words = text.split()
    # The lines' words are the text's last words.
    start = len(words) - sum(len(line.text("an entry").split()) for line in item.continuations)
    for line in item.continuations if len(text) <= MAX_LINE_LENGTH else ():
        own = line.text("an entry").split()
        if begins_entry(" ".join(words[:start]), own[0]):
            fix = "line its dash up with the one above" if own[0] == "-" else "begin it with `- `"
            raise line.wrong(f"YAML joins this line to the entry on line {item.line}; {fix}")
        start += len(own)
