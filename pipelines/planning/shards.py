"""Assigns a stage's entries to its shards."""

from collections.abc import Mapping


def balance(
    seconds: Mapping[str, float], *, shards: int, pinned: Mapping[str, int], earlier: Mapping[str, int]
) -> dict[str, int]:
    """Return each entry's shard number, from 1, so that the shards take about equally long.

    Pinned entries stay where they are. The rest go, longest first, to the least loaded shard; in a tie, an
    entry keeps its `earlier` shard. No shard gets a second entry while another is empty, and the result does
    not depend on the order of `seconds`.
    """
    placed = {entry: pinned[entry] for entry in seconds if 1 <= pinned.get(entry, 0) <= shards}
    loads = dict.fromkeys(range(1, shards + 1), 0.0)
    for entry, shard in sorted(placed.items()):
        loads[shard] += _weight(seconds[entry])
    for entry in sorted(seconds.keys() - placed.keys(), key=lambda entry: (-seconds[entry], entry)):
        lightest = min(loads, key=loads.__getitem__)
        shard = earlier[entry] if loads.get(earlier.get(entry, 0)) == loads[lightest] else lightest
        placed[entry] = shard
        loads[shard] += _weight(seconds[entry])
    return placed


def _weight(seconds: float) -> float:
    # Entries measured at zero would all pile onto one shard.
    return max(seconds, 0.001)
