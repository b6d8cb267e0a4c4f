"""Finds the tests that a pull request adds and that its own gate would not run."""

from collections import defaultdict
from collections.abc import Sequence

from pipelines.catalog.catalog import Catalog
from pipelines.catalog.entries import leaves_out
from pipelines.catalog.files import Files
from pipelines.catalog.model import Entry, Stage
from pipelines.catalog.sources import Sources
from pipelines.worker.matching import containers


def unwatched_tests(
    catalog: Catalog, *, head: Files, fork: Files, changed: Sequence[str]
) -> tuple[tuple[str, ...], tuple[str, ...]]:
    """Name the new test functions that run only after the merge, and those that no stage runs.

    `changed` is relative to the tests root. The source is read, not run, so `-k` and `-m` count as including.
    """
    root = catalog.table.tests_root
    now, before = Sources(head, root), Sources(fork, root)

    def functions(sources: Sources, path: str) -> set[str]:
        return {test.id.partition("[")[0] for test in sources.tests_in(path)}

    test_files = set(now.test_files(".") or ()) if changed else set()
    added = [
        test
        for path in changed
        if path in test_files
        for test in sorted(functions(now, path) - functions(before, path))
    ]
    if not added:
        return (), ()

    listed: dict[str, list[tuple[Stage, Entry]]] = defaultdict(list)
    for stage in catalog.table.stages:
        for entry in catalog.entries(stage) if stage.run is None else ():
            for target in entry.targets:
                listed[target.partition("[")[0].rstrip("/")].append((stage, entry))

    after_merge, nowhere = [], []
    for test in added:
        holders = (pair for holder in (".", *containers(test)) for pair in listed.get(holder, ()))
        stages = [stage for stage, entry in holders if not leaves_out(entry, test)]
        if not stages:
            nowhere.append(test)
        elif all(stage.post_merge for stage in stages):
            after_merge.append(test)
    return tuple(after_merge), tuple(nowhere)
