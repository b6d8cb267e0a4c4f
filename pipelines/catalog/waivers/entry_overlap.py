"""Which waivers can touch an entry's tests, judged from the two texts alone.

The answer may hold a waiver that turns out to match no test, and never lacks one that the worker's matcher
would apply.
"""

from collections import defaultdict
from collections.abc import Mapping, Sequence

from pipelines.catalog.formats.entries import is_single, leaves_out, words_of
from pipelines.catalog.model import Entry, Waiver
from pipelines.worker.protocol.matching import containers, covers, in_model, pattern_pieces


def stems(target: str) -> tuple[str, ...]:
    """List how the ids of the tests inside a target begin. A test with its parameters holds no others."""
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
    """Give the id that a waiver's pattern names, or None if it has a wildcard."""
    first, *others = pattern_pieces(pattern)
    return None if others else first


def unescaped(pattern: str) -> str:
    """Give a waiver's pattern as an id would spell it, for where a wildcard may pass for a character."""
    return "*".join(pattern_pieces(pattern))


def spelled_nodes(pattern: str) -> list[str]:
    """List the folders, file, classes and function that a waiver's pattern spells out in full."""
    head, *others = pattern_pieces(pattern)
    # A head cut inside a name, or between two colons, fixes only what holds that name.
    return [] if head == "." and not others else containers(head)[: -1 if others else None]


def may_cover(pattern: str, target: str) -> bool:
    """Say whether a waiver's pattern could cover one of the target's tests."""
    head, *others = pieces = pattern_pieces(pattern)
    if not (target.startswith(head) or head.startswith(target) or "." in (head, target)):
        return False
    return covers(pattern, target) or any(
        (head.startswith(stem) or bool(others and stem.startswith(head)))
        and (not stem.endswith("[") or pieces[-1][-1:] in ("]", ""))
        for stem in stems(target)
    )


def may_be_in_model(target: str, patterns: Sequence[str]) -> bool:
    """Say whether one of the target's tests could belong to the model."""
    if in_model(target, patterns):
        return True
    starts = [stem.lower() for stem in stems(target)]
    heads = [pattern.lower().partition("*")[0] for pattern in patterns] if starts else []
    return any(start.startswith(head) or head.startswith(start) for head in heads for start in starts)


def wholly_in_model(target: str, patterns: Sequence[str]) -> bool:
    """Say whether every test of the target belongs to the model, whatever its name and parameters."""
    if not patterns or not (starts := stems(target)):
        return in_model(target, patterns)
    open_ended = [pattern for pattern in patterns if pattern.endswith("*")]
    # A function may have no parameters, and then its id is the target itself.
    ids = (target,) if "::" in target else starts
    return bool(open_ended) and all(in_model(start, open_ended) for start in ids)


def names_whole_entry(pattern: str) -> bool:
    """Say whether a waiver's pattern has options or several targets, and so fits only its identical entry."""
    if " " not in pattern:
        return False
    *leading, last = words_of(pattern)
    # A blank after neither a file nor a test, and before no option, may be part of a folder's name.
    options = any(word.startswith("-") and word != "-" for word in (*leading, last))
    return bool(leading) and (options or any(word.endswith(".py") or "::" in word for word in leading))


def _clue(pattern: str) -> str:
    """Give a text that every match contains: a quick way to rule most ids out."""
    return "" if pattern == "." else max(pattern.split("*"), key=len)


class _Lines:
    """The places of the waivers that share a pattern, sorted by what their models ask of a node."""

    def __init__(self) -> None:
        self._without_model: list[int] = []
        self._by_model: dict[tuple[str, ...], list[int]] = {}
        self._clues: list[tuple[str, tuple[str, ...]]] = []
        # A model whose pattern begins with `*` may have tests in any node that holds others.
        self._floating: list[int] = []
        self._anchored: list[tuple[str, ...]] = []

    def add(self, place: int, model: tuple[str, ...]) -> None:
        if not model:
            self._without_model.append(place)
            return
        floating = any(pattern.startswith("*") for pattern in model)
        if model not in self._by_model:
            self._clues += [(_clue(pattern.lower()), model) for pattern in model]
            self._anchored += [] if floating else [model]
        self._by_model.setdefault(model, []).append(place)
        self._floating += [place] if floating else []

    def possible_in(self, node_id: str) -> list[int]:
        if not self._by_model:
            return self._without_model
        if is_single(node_id):
            lowered = node_id.lower()
            found, models = [], [model for clue, model in self._clues if clue in lowered]
        else:
            found, models = self._floating, self._anchored
        chosen = [
            place for model in models if may_be_in_model(node_id, model) for place in self._by_model[model]
        ]
        return self._without_model + found + chosen


class WaiverIndex:
    """Finds the waivers that can touch an entry without trying each in turn. It answers with their places."""

    def __init__(self, waivers: Sequence[Waiver], models: Mapping[str, tuple[str, ...]]) -> None:
        self._models = {name.lower(): patterns for name, patterns in models.items()}
        self._lines: dict[str, _Lines] = {}
        # Patterns under the deepest node that they spell out in full, and under all that holds that node.
        self._at: dict[str, list[tuple[str, str]]] = defaultdict(list)
        self._below: dict[str, list[str]] = defaultdict(list)
        for place, waiver in enumerate(waivers):
            if (model := self.model_patterns(waiver)) is not None:
                self._lines_of(waiver.entry).add(place, model)

    def model_patterns(self, waiver: Waiver) -> tuple[str, ...] | None:
        """Give the patterns of the waiver's model, () if it names none, and None for an unknown one."""
        return () if waiver.model is None else self._models.get(waiver.model.lower())

    def _lines_of(self, text: str) -> _Lines:
        if text not in self._lines:
            self._lines[text] = _Lines()
            if not names_whole_entry(text):
                chain = [".", *spelled_nodes(text)]
                self._at[chain[-1]].append((text, _clue(unescaped(text))))
                for holder in chain[:-1]:
                    self._below[holder].append(text)
        return self._lines[text]

    def touching(self, entry: Entry) -> list[int]:
        """Give, in file order, the waivers that can touch the entry's tests on some stage."""
        found: list[int] = []
        identical = self._lines.get(entry.text)
        for target in entry.targets:
            if identical:
                found += identical.possible_in(target)
            single = is_single(target)
            for holder in (".", *containers(target)):
                for text, clue in self._at.get(holder, ()):
                    if text == "*" or ((not single or clue in target) and may_cover(text, target)):
                        found += self._lines[text].possible_in(target)
            for text in () if single else self._below.get(target, ()):
                if not leaves_out(entry, unescaped(text)):
                    found += self._lines[text].possible_in(named_id(text) or target)
        return sorted(set(found))
