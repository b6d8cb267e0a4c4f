"""Groups the failures that have the same cause and the same error signature."""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Generic, TypeVar

from pipelines.worker.protocol.compare_errors import signature
from pipelines.worker.protocol.spec_and_report import Cause, TestReport

Location = TypeVar("Location")

# The causes that the author can act on come first.
_ORDER: tuple[Cause, ...] = ("this_change", "crash", "timeout", "unknown", "fails_on_base", "infrastructure")


@dataclass(frozen=True)
class SimilarFailures(Generic[Location]):
    cause: Cause
    # Each failure with where it happened, such as its shard, in the original order.
    failures: list[tuple[Location, TestReport]]


def group_failures(failures: Iterable[tuple[Location, TestReport]]) -> list[SimilarFailures[Location]]:
    """Group by cause and signature; within a cause, the largest group comes first."""
    groups: dict[tuple[Cause, Cause | None, str], list[tuple[Location, TestReport]]] = defaultdict(list)
    for location, test in failures:
        # Crashes and timeouts that the merge base has too are grouped apart from new ones.
        blame = test.blame if test.cause in ("crash", "timeout") else None
        groups[test.cause or "unknown", blame, signature(test)].append((location, test))
    found = [SimilarFailures(cause, members) for (cause, *_), members in groups.items()]
    return sorted(found, key=lambda group: (_ORDER.index(group.cause), -len(group.failures)))
