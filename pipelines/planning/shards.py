"""Deals a stage's entries to its shards."""

from collections.abc import Mapping


def balance(
    seconds: Mapping[str, float], *, shards: int, pinned: Mapping[str, int], earlier: Mapping[str, int]
) -> dict[str, int]:
    """Give each entry a shard, counted from 1, so that the shards take about equally long.

    Pinned entries stay where they are, and the rest go longest first to the lightest shard. No shard gets a
    second entry while another has none, and the answer does not depend on the order of `seconds`. Among
    equally light shards, an entry keeps its `earlier` one.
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
