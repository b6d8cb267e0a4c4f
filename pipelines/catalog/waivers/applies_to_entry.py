"""Finds the waivers that may cover an entry's tests, from the text of the waiver and the entry alone.

The answer may include a waiver that turns out to match no test. It never omits one that the worker would
apply.
"""

from collections import defaultdict
from collections.abc import Iterator, Sequence

from pipelines.catalog.formats.entries import excludes, is_single_test, words_of
from pipelines.catalog.model import Entry, Waiver
from pipelines.worker.protocol.matching import containers, covers, in_model, pattern_pieces


def id_prefixes(target: str) -> tuple[str, ...]:
    """List the prefixes that the ids of the tests inside a target can have. A single test has none."""
    if "::" not in target:
        if target == ".":
            return ("",)
        return (f"{target}::",) if target.endswith(".py") else (f"{target}/", f"{target}::")
    if target.endswith("]"):
        return ()
    if target.rpartition("::")[2].startswith("test"):
        return (f"{target}[",)
    return (f"{target}[", f"{target}::")


def named_id(pattern: str) -> str | None:
    """Return the id that a waiver's pattern names, or None if it has a wildcard."""
    first, *others = pattern_pieces(pattern)
    return None if others else first


def unescaped(pattern: str) -> str:
    """Return a waiver's pattern without `literal:`, to compare it as if it were a test id."""
    return "*".join(pattern_pieces(pattern))


def literal_nodes(pattern: str) -> list[str]:
    """List the folders, file, classes and function that a waiver's pattern names before any wildcard."""
    head, *others = pattern_pieces(pattern)
    # The name just before a wildcard may be incomplete, so only the nodes around it are certain.
    return [] if head == "." and not others else containers(head)[: -1 if others else None]


def may_cover(pattern: str, target: str) -> bool:
    """Return whether a waiver's pattern could cover one of the target's tests."""
    if pattern == "*":
        return True
    head, *others = pieces = pattern_pieces(pattern)
    if not (target.startswith(head) or head.startswith(target) or "." in (head, target)):
        return False
    return covers(pattern, target) or any(
        (head.startswith(prefix) or bool(others and prefix.startswith(head)))
        and (not prefix.endswith("[") or pieces[-1][-1:] in ("]", ""))
        for prefix in id_prefixes(target)
    )


def may_be_in_model(target: str, patterns: Sequence[str]) -> bool:
    """Return whether one of the target's tests could belong to the model."""
    for prefix in map(str.lower, id_prefixes(target)):
        heads = (pattern.lower().partition("*")[0] for pattern in patterns)
        if any(prefix.startswith(head) or head.startswith(prefix) for head in heads):
            return True
    return in_model(target, patterns)


def wholly_in_model(target: str, patterns: Sequence[str]) -> bool:
    """Return whether every test of the target belongs to the model, whatever its name and parameters."""
    if not patterns or not (starts := id_prefixes(target)):
        return in_model(target, patterns)
    open_ended = [pattern for pattern in patterns if pattern.endswith("*")]
    # A function may have no parameters, and then its id is the target itself.
    ids = (target,) if "::" in target else starts
    return bool(open_ended) and all(in_model(start, open_ended) for start in ids)


def names_whole_entry(pattern: str) -> bool:
    """Return whether a waiver's pattern has options or several targets, so that only an equal entry fits."""
    words = words_of(pattern)
    # A space may be part of a folder's name, unless it follows a file or a test, or precedes an option.
    options = any(word.startswith("-") and word != "-" for word in words)
    return len(words) > 1 and (options or any(word.endswith(".py") or "::" in word for word in words[:-1]))


class WaiverIndex:
    """Finds the waivers that may cover an entry, without comparing every entry with every waiver."""

    def __init__(self, waivers: Sequence[Waiver]) -> None:
        self._waivers = waivers
        # Each of these maps to positions in `waivers`. `_at` is keyed by the innermost node that a pattern
        # spells out, and `_below` by every node that contains that one.
        self._by_text: dict[str, list[int]] = defaultdict(list)
        self._at: dict[str, list[int]] = defaultdict(list)
        self._below: dict[str, list[int]] = defaultdict(list)
        for position, waiver in enumerate(waivers):
            self._by_text[waiver.entry].append(position)
            if not names_whole_entry(waiver.entry):
                *outer, innermost = [".", *literal_nodes(waiver.entry)]
                self._at[innermost].append(position)
                for node in outer:
                    self._below[node].append(position)

    def overlaps(self, entry: Entry) -> Iterator[tuple[int, str]]:
        """Yield the position of each waiver whose pattern overlaps the entry, and the node where it does."""
        for target in entry.targets:
            yield from ((position, target) for position in self._by_text.get(entry.text, ()))
            for node in (".", *containers(target)):
                for position in self._at.get(node, ()):
                    if may_cover(self._waivers[position].entry, target):
                        yield position, target
            for position in () if is_single_test(target) else self._below.get(target, ()):
                pattern = self._waivers[position].entry
                if not excludes(entry, unescaped(pattern)):
                    yield position, named_id(pattern) or target
