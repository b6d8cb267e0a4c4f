"""Groups the failures that have the same cause and the same error signature."""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Generic, TypeVar

from pipelines.worker.protocol.compare_errors import signature
from pipelines.worker.protocol.spec_and_report import Cause, TestReport

Location = TypeVar("Location")

# The author's own failures come first.
_ORDER: tuple[Cause, ...] = ("this_change", "unknown", "fails_on_base", "infrastructure")


@dataclass(frozen=True)
class SimilarFailures(Generic[Location]):
    cause: Cause
    # Each failure with where it happened, such as its shard, in the original order.
    failures: list[tuple[Location, TestReport]]


def blame_of(test: TestReport) -> Cause:
    """Return a failure's cause, or for a crash or a timeout, what the merge base showed."""
    return (test.blame if test.cause in ("crash", "timeout") else test.cause) or "unknown"


def group_failures(failures: Iterable[tuple[Location, TestReport]]) -> list[SimilarFailures[Location]]:
    """Group by cause, blame and signature. Order by blame, and then with the largest group first."""
    groups: dict[tuple[Cause, Cause, str], list[tuple[Location, TestReport]]] = defaultdict(list)
    for location, test in failures:
        groups[blame_of(test), test.cause or "unknown", signature(test)].append((location, test))
    ordered = sorted(groups, key=lambda key: (_ORDER.index(key[0]), -len(groups[key])))
    return [SimilarFailures(key[1], groups[key]) for key in ordered]
