"""Records which xdist worker ran which test, so that a retry or the merge base can repeat that.

xdist hands out tests as workers become free, so left alone it would give a test other predecessors each time.
A schedule is a text of `digest:worker` words, in the order in which the tests started.
"""

import hashlib
import re
from collections.abc import Collection, Mapping, Sequence

_WORD = re.compile(r"\b([0-9a-f]{12}):(\d{1,4})\b")


def write_schedule(workers: Mapping[str, int]) -> str:
    return " ".join(f"{_digest(test)}:{worker}" for test, worker in workers.items())


def follow_schedule(schedule: str, groups: Mapping[str, str], count: int) -> dict[str, int]:
    """Give each test one of `count` workers, and return the tests in the order in which to start them.

    `groups` has the tests in collection order, each with the file or group that it belongs to. A test that
    the schedule lacks runs next to the others of its group. Wholly new groups run last.
    """
    slots: dict[str, tuple[int, int]] = {}
    for place, (digest, worker) in enumerate(_WORD.findall(schedule)):
        slots.setdefault(digest, (place, int(worker)))
    known = {test: slot for test in groups if (slot := slots.get(_digest(test)))}
    nearest = {groups[test]: slot for test, slot in reversed(known.items())}
    placed = {}
    for test, group in groups.items():
        slot = known.get(test) or nearest.get(group) or (len(schedule), len(nearest))
        placed[test] = nearest[group] = slot
    return {test: placed[test][1] % count for test in sorted(placed, key=lambda test: placed[test][0])}


def started_by_end_of(
    order: Sequence[str], workers: Mapping[str, int], tests: Collection[str]
) -> Sequence[str]:
    """Cut `order` where all of `tests` have ended: at the next start on their workers.

    Without xdist, `workers` is empty, and the cut comes right after the last of `tests`.
    """
    end, busy = 0, set[int | None]()
    for count, test in enumerate(order, 1):
        (busy.add if test in tests else busy.discard)(workers.get(test))
        end = count if busy else end
    return order[:end]


def _digest(test: str) -> str:
    return hashlib.sha256(ascii(test).encode()).hexdigest()[:12]
