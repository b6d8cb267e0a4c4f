"""`stagebot map --command`: the fewest stages that run some tests on every SM that lists them."""

from collections import defaultdict
from collections.abc import Iterable, Sequence

from pipelines.catalog.formats.entries import runs_all_of
from pipelines.catalog.mapping.search import Mapper, SearchHit
from pipelines.catalog.model import Stage
from pipelines.catalog.stage_contents import Catalog
from pipelines.catalog.waivers.applies_to_entry import may_cover, named_id
from pipelines.worker.protocol.matching import containers

# Set cover is NP-hard. Real tables take a few dozen steps; after 20,000, the best answer so far is used.
_MAX_STEPS = 20_000

# How many of a node's tests a stage skips.
_NONE, _SOME, _ALL = range(3)

# A node that must run, and the options of the entry that lists it, which may select only part of it.
_Requirement = tuple[str, tuple[str, ...]]


def fewest_stages(mapper: Mapper, hits: Iterable[SearchHit]) -> list[Stage]:
    """Return the stages, sorted by name. A stage that skips a test by a waiver does not count for it."""
    by_sm: dict[int | None, dict[Stage, list[SearchHit]]] = defaultdict(lambda: defaultdict(list))
    for hit in hits:
        if not hit.match.unlikely:
            by_sm[hit.stage.platform.sm][hit.stage].append(hit)
    chosen = [stage for stages in by_sm.values() for stage in _on_one_sm(mapper, stages)]
    return sorted(chosen, key=lambda stage: stage.name)


def _on_one_sm(mapper: Mapper, hits: dict[Stage, list[SearchHit]]) -> list[Stage]:
    catalog = mapper.catalog
    stages = sorted(hits, key=lambda one: (one.post_merge, one.on_demand, one.gpus * one.shards, one.name))
    by_container: dict[str, list[tuple[int, SearchHit]]] = defaultdict(list)
    requirements: set[_Requirement] = set()
    for number, stage in enumerate(stages):
        for hit in hits[stage]:
            for node in hit.match.nodes:
                by_container[node].append((number, hit))
            requirements.update(
                (test.id, hit.entry.options) for test in mapper.tests(hit.entry, hit.match.nodes)
            )
            # Even without the tests' source, a waiver's id shows that the file has this test.
            for waiver in catalog.waivers_on(stage, hit.entry):
                named = named_id(waiver.entry) if waiver.entry != hit.entry.text else None
                if named and not set(containers(named)).isdisjoint(hit.match.nodes):
                    requirements.add((named, hit.entry.options))
    choices = set()
    for node, options in requirements:
        candidates = [
            (number, _skipped_share(catalog, hit, node))
            for container in (".", *containers(node))
            for number, hit in by_container.get(container, ())
            if hit.entry.options == options or runs_all_of(hit.entry, node)
        ]
        best = min(skips for _, skips in candidates)
        if best < _ALL:
            choices.add(frozenset(number for number, skips in candidates if skips == best))
    return [stages[number] for number in smallest_hitting_set(sorted(choices, key=sorted))]


def _skipped_share(catalog: Catalog, hit: SearchHit, node: str) -> int:
    """Return how much of a node the stage's waivers skip.

    A test inside it that a waiver names exactly is not counted here: it is a requirement of its own.
    """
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
    """Return the fewest numbers that include one from each set, by branch and bound. Lower ones win ties."""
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
        elif left and (best is None or len(taken) + _lower_bound(left) < len(best)):
            narrowest = min(left, key=len)
            pending += [([*taken, number], left) for number in sorted(narrowest, reverse=True)]
    return best or []


def _lower_bound(sets: Sequence[frozenset[int]]) -> int:
    """Return a lower bound on the numbers still needed: the size of a greedy choice of disjoint sets."""
    used: set[int] = set()
    count = 0
    for one in sorted(sets, key=len):
        if used.isdisjoint(one):
            used |= one
            count += 1
    return count
