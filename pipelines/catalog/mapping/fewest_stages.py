"""The fewest stages that run a set of tests on every SM that runs them at all."""

from collections import defaultdict
from collections.abc import Iterable, Sequence

from pipelines.catalog.catalog import Catalog
from pipelines.catalog.formats.entries import runs_all_of
from pipelines.catalog.mapping.mapper import Hit, Mapper
from pipelines.catalog.model import Stage
from pipelines.catalog.waivers.entry_overlap import may_cover, named_id
from pipelines.worker.protocol.matching import containers

# Set cover is NP-hard. Real tables are settled in a few dozen steps; past this, the best so far is given.
_MAX_STEPS = 20_000

_NONE, _SOME, _ALL = range(3)

# A node, and the options of an entry that may run only a part of it.
_Need = tuple[str, tuple[str, ...]]


def fewest_stages(mapper: Mapper, hits: Iterable[Hit]) -> list[Stage]:
    """Choose stages, sorted by name. One that skips a test by a waiver does not count as running it."""
    by_sm: dict[int | None, dict[Stage, list[Hit]]] = defaultdict(lambda: defaultdict(list))
    for hit in hits:
        if not hit.match.unlikely:
            by_sm[hit.stage.platform.sm][hit.stage].append(hit)
    chosen = [stage for stages in by_sm.values() for stage in _on_one_sm(mapper, stages)]
    return sorted(chosen, key=lambda stage: stage.name)


def _on_one_sm(mapper: Mapper, hits: dict[Stage, list[Hit]]) -> list[Stage]:
    catalog = mapper.catalog
    stages = sorted(hits, key=lambda one: (one.post_merge, one.on_demand, one.gpus * one.shards, one.name))
    holders: dict[str, list[tuple[int, Hit]]] = defaultdict(list)
    needs: set[_Need] = set()
    for number, stage in enumerate(stages):
        for hit in hits[stage]:
            for node in hit.match.nodes:
                holders[node].append((number, hit))
            needs.update((test.id, hit.entry.options) for test in mapper.tests(hit.entry, hit.match.nodes))
            # Where the source is not at hand, a waiver still shows that a file has this part.
            for waiver in catalog.waivers_on(stage, hit.entry):
                named = named_id(waiver.entry) if waiver.entry != hit.entry.text else None
                if named and not set(containers(named)).isdisjoint(hit.match.nodes):
                    needs.add((named, hit.entry.options))
    choices = set()
    for node, options in needs:
        able = [
            (number, _skips(catalog, hit, node))
            for holder in (".", *containers(node))
            for number, hit in holders.get(holder, ())
            if hit.entry.options == options or runs_all_of(hit.entry, node)
        ]
        best = min(skips for _, skips in able)
        if best < _ALL:
            choices.add(frozenset(number for number, skips in able if skips == best))
    return [stages[number] for number in smallest_hitting_set(sorted(choices, key=sorted))]


def _skips(catalog: Catalog, hit: Hit, node: str) -> int:
    """Say how much of a node the stage's waivers skip; what they name outright is a need of its own."""
    skipped = _NONE
    for waiver in catalog.waivers_on(hit.stage, hit.entry):
        if catalog.covers_whole(waiver, hit.entry, node):
            skipped = _ALL if waiver.skips else _NONE
        elif waiver.skips and (waiver.model or not named_id(waiver.entry)) and may_cover(waiver.entry, node):
            skipped = max(skipped, _SOME)
        elif not waiver.skips and may_cover(waiver.entry, node):
            skipped = min(skipped, _SOME)
    return skipped


def smallest_hitting_set(sets: Sequence[frozenset[int]]) -> list[int]:
    """Give the fewest numbers that include one of each set, trying lower numbers first."""
    best: list[int] | None = None
    pending: list[tuple[list[int], Sequence[frozenset[int]]]] = [([], sets)]
    steps = 0
    while pending and (best is None or steps < _MAX_STEPS):
        steps += 1
        taken, left = pending.pop()
        if taken:
            left = [one for one in left if taken[-1] not in one]
        if not left and (best is None or len(taken) < len(best)):
            best = taken
        elif left and (best is None or len(taken) + _disjoint(left) < len(best)):
            narrowest = min(left, key=len)
            pending += [([*taken, number], left) for number in sorted(narrowest, reverse=True)]
    return best or []


def _disjoint(sets: Sequence[frozenset[int]]) -> int:
    """Count some sets that share nothing, since each of those needs a number of its own."""
    used: set[int] = set()
    count = 0
    for one in sorted(sets, key=len):
        if used.isdisjoint(one):
            used |= one
            count += 1
    return count
