"""Which waivers can touch an entry's tests, judged from the two texts alone.

The answer may hold a waiver that turns out to match no test, and never lacks one that the worker's matcher
would apply.
"""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence

from pipelines.catalog.entries import leaves_out, words_of
from pipelines.catalog.model import Entry, Waiver
from pipelines.worker.matching import containers, covers, in_model, normal_id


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


def may_match_inside(pattern: str, target: str) -> bool:
    """Say whether the pattern could match the whole id of something that the target holds."""
    head, star, _ = pattern.partition("*")
    return any(
        (head.startswith(stem) or bool(star and stem.startswith(head)))
        and (not stem.endswith("[") or pattern.endswith(("]", "*")))
        for stem in stems(target)
    )


def may_cover(pattern: str, target: str) -> bool:
    """Say whether a waiver's pattern could cover one of the target's tests."""
    return covers(pattern, target) or may_match_inside(normal_id(pattern), target)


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
    return len(words_of(pattern)) > 1


def _clue(pattern: str) -> str:
    """Give a text that every match contains: a quick way to rule most ids out."""
    return "" if pattern == "." else max(pattern.split("*"), key=len)


class WaiverIndex:
    """Finds the waivers that can touch an entry without trying each in turn. It answers with their places."""

    def __init__(self, waivers: Sequence[Waiver], models: Mapping[str, tuple[str, ...]]) -> None:
        self._by_text: dict[str, list[int]] = defaultdict(list)
        # Patterns under the deepest node that they spell out in full, and under all that holds that node.
        self._at: dict[str, list[tuple[str, str]]] = defaultdict(list)
        self._below: dict[str, list[str]] = defaultdict(list)
        # By pattern, then by model, so that each is tried once however many lines repeat it.
        self._places: dict[str, dict[tuple[str, ...], list[int]]] = {}
        self._clues = {
            patterns: tuple(_clue(pattern.lower()) for pattern in patterns) for patterns in models.values()
        }
        self._waivers = waivers
        self._models = {name.lower(): patterns for name, patterns in models.items()}
        for place, waiver in enumerate(waivers):
            if (model := self.model_patterns(waiver)) is not None:
                self._add(place, waiver.entry, model)

    def model_patterns(self, waiver: Waiver) -> tuple[str, ...] | None:
        """Give the patterns of the waiver's model, () if it names none, and None for an unknown one."""
        return () if waiver.model is None else self._models.get(waiver.model.lower())

    def _add(self, place: int, text: str, model: tuple[str, ...]) -> None:
        self._by_text[text].append(place)
        if names_whole_entry(text):
            return
        pattern = normal_id(text)
        if pattern not in self._places:
            head, star, _ = pattern.partition("*")
            # A head cut inside a name, or between two colons, fixes only what holds that name.
            chain = [".", *containers(head)[: -1 if star else None]] if pattern != "." else ["."]
            self._at[chain[-1]].append((pattern, _clue(pattern)))
            for holder in chain[:-1]:
                self._below[holder].append(pattern)
        self._places.setdefault(pattern, {}).setdefault(model, []).append(place)

    def touching(self, entry: Entry) -> list[int]:
        """Give, in file order, the waivers that can touch the entry's tests on some stage."""
        found = set()
        for place in self._by_text.get(entry.text, ()):
            model = self.model_patterns(self._waivers[place]) or ()
            if any(may_be_in_model(target, model) for target in entry.targets):
                found.add(place)
        for target in entry.targets:
            for pattern, node in self._reaching(entry, target):
                single = node.lower() if node.endswith("]") and "::" in node else None
                for model, places in self._places[pattern].items():
                    if model and single and not any(map(single.__contains__, self._clues[model])):
                        continue
                    if may_be_in_model(node, model):
                        found.update(places)
        return sorted(found)

    def _reaching(self, entry: Entry, target: str) -> Iterator[tuple[str, str]]:
        """Yield the patterns that reach the target, each with the narrowest node around what it covers."""
        holds_others = not (target.endswith("]") and "::" in target)
        for holder in (".", *containers(target)):
            for pattern, clue in self._at.get(holder, ()):
                if (holds_others or clue in target) and (pattern == "*" or may_cover(pattern, target)):
                    yield pattern, target
        for pattern in self._below.get(target, ()):
            if not leaves_out(entry, pattern):
                yield pattern, target if "*" in pattern else pattern
