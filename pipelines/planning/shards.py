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
    # Entries measured at zero would all pile onto one shard.
    weights = {entry: max(seconds[entry], 0.001) for entry in seconds}
    placed = {entry: pinned[entry] for entry in seconds if 1 <= pinned.get(entry, 0) <= shards}
    loads = dict.fromkeys(range(1, shards + 1), 0.0)
    for entry, shard in sorted(placed.items()):
        loads[shard] += weights[entry]
    for entry in sorted(seconds.keys() - placed.keys(), key=lambda entry: (-seconds[entry], entry)):
        lightest = min(loads, key=loads.__getitem__)
        shard = earlier[entry] if loads.get(earlier.get(entry, 0)) == loads[lightest] else lightest
        placed[entry] = shard
        loads[shard] += weights[entry]
    return placed
