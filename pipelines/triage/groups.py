"""Gathers failures that have one cause and one signature."""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Generic, TypeVar

from pipelines.worker.protocol.model import Cause, TestReport
from pipelines.worker.protocol.signatures import signature

Place = TypeVar("Place")

# What an author can act on comes first.
_ORDER: tuple[Cause, ...] = ("this_change", "crash", "timeout", "unknown", "fails_on_base", "infrastructure")


@dataclass(frozen=True)
class Group(Generic[Place]):
    cause: Cause
    # Each failure with the place where it happened, in the order given.
    failures: list[tuple[Place, TestReport]]


def group_failures(failures: Iterable[tuple[Place, TestReport]]) -> list[Group[Place]]:
    """Group by cause and signature; within a cause, the largest group comes first."""
    groups: dict[tuple[Cause, Cause | None, str], list[tuple[Place, TestReport]]] = defaultdict(list)
    for place, test in failures:
        groups[test.cause or "unknown", _blame(test), signature(test)].append((place, test))
    found = [Group(cause, members) for (cause, *_), members in groups.items()]
    return sorted(found, key=lambda group: (_ORDER.index(group.cause), -len(group.failures)))


def _blame(test: TestReport) -> Cause | None:
    """Keep a crash that the merge base has too apart from one that the change brought."""
    return test.blame if test.cause in ("crash", "timeout") else None
