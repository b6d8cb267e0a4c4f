"""Finds the tests that a change adds, edits, unwaives or newly lists, and the stages that run them.

The source is parsed, not run, so an entry's `-k` and `-m` are assumed to select every test.
"""

from collections import defaultdict
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, replace

from pipelines.catalog.files import Files
from pipelines.catalog.formats.entries import excludes, is_single_test
from pipelines.catalog.mapping.search import Mapper
from pipelines.catalog.model import Entry, Stage, Waiver
from pipelines.catalog.stage_contents import Catalog
from pipelines.catalog.static_tests.finder import StaticTestFinder
from pipelines.catalog.static_tests.static_test import StaticTest
from pipelines.worker.observing.in_process.paths import is_test_file
from pipelines.worker.protocol.matching import containers, function_of


@dataclass(frozen=True, kw_only=True)
class TouchedTest:
    # A test function's id without its parameters, or the text of a newly listed entry.
    name: str
    is_new: bool = False
    # The stages that would run it.
    stages: tuple[Stage, ...]
    # The waivers that excuse it, or some of its cases, in any stage.
    waivers: tuple[Waiver, ...]


# A stage, one of its entries, and a test of that entry.
_Listing = tuple[Stage, Entry, StaticTest]


def added_or_edited(
    mapper: Mapper, *, merge_base: Files, changed: Sequence[str], edited: Collection[str]
) -> list[TouchedTest]:
    """Find the new tests in the `changed` files, and those in the `edited` files, classes and functions."""
    sources = [
        path for path in changed if path.endswith(".py") and mapper.test_finder.test_files(path) == [path]
    ]
    if not sources:
        return []
    catalog, edited = mapper.catalog, set(edited)
    listed: dict[str, list[tuple[Stage, Entry, str]]] = defaultdict(list)
    for stage in catalog.table.stages:
        for entry in catalog.entries(stage) if stage.run is None else ():
            for target in entry.targets:
                listed[function_of(target)].append((stage, entry, target))
    listed_files = {target.partition("::")[0] for target in listed}

    def listings(test: StaticTest) -> Iterator[_Listing]:
        for container in (".", *containers(function_of(test.id))):
            for stage, entry, target in listed.get(container, ()):
                if not excludes(entry, test.id):
                    yield stage, entry, StaticTest(target) if is_single_test(target) else test

    before = StaticTestFinder(merge_base, catalog.table.tests_root)
    touched = []
    for path in sources:
        if not is_test_file(path) and path not in listed_files:
            continue
        old = {test.id for test in before.tests_in(path)}
        old_functions = set(map(function_of, old))
        cases: dict[str, list[StaticTest]] = defaultdict(list)
        for test in mapper.test_finder.tests_in(path):
            if test.id not in old or not edited.isdisjoint(containers(test.id)):
                cases[function_of(test.id)].append(test)
        for name, tests in cases.items():
            found = _touched(mapper, name, [listing for test in tests for listing in listings(test)])
            touched.append(replace(found, is_new=name not in old_functions))
    return sorted(touched, key=lambda test: not test.is_new)


def unwaived(mapper: Mapper, *, before: Catalog) -> list[TouchedTest]:
    """Find the tests whose waivers the change removes, with the stages where those waivers applied."""
    kept = set(mapper.catalog.waivers)
    lifted = replace(mapper.catalog, waivers=tuple(waiver for waiver in before.waivers if waiver not in kept))
    listings: dict[str, list[_Listing]] = defaultdict(list)
    for stage in lifted.table.stages:
        for entry in lifted.entries(stage):
            for waiver in lifted.waivers_on(stage, entry):
                for test in mapper.waived_tests(waiver, entry, entry.targets):
                    listings[function_of(test.id)].append((stage, entry, test))
    return [_touched(mapper, name, found) for name, found in listings.items()]


def newly_listed(head: Catalog, *, before: Catalog, new_stages: Collection[str]) -> list[TouchedTest]:
    """Find the entries that a stage has at the head but not on the merge base."""
    stages: dict[str, list[Stage]] = defaultdict(list)
    waivers: dict[str, dict[Waiver, None]] = defaultdict(dict)
    for stage in head.table.stages:
        old = set() if stage.name in new_stages else {entry.text for entry in before.entries(stage)}
        for entry in head.entries(stage) if stage.run is None else ():
            if entry.text in old:
                continue
            stages[entry.text] += [] if head.wholly_waived(stage, entry) else [stage]
            for waiver in head.waivers_on(stage, entry):
                if any(head.covers_whole(waiver, entry, target) for target in entry.targets):
                    waivers[entry.text][waiver] = None
    return [
        TouchedTest(name=text, stages=tuple(found), waivers=tuple(waivers[text]))
        for text, found in stages.items()
    ]


def _touched(mapper: Mapper, name: str, listings: Sequence[_Listing]) -> TouchedTest:
    stages: dict[str, Stage] = {}
    waivers: dict[Waiver, None] = {}
    for stage, entry, test in listings:
        skipped = False
        for waiver in mapper.catalog.waivers_on(stage, entry):
            excused = mapper.excuses(waiver, entry, test)
            if excused is not False:
                waivers[waiver] = None
                # The last waiver wins. One that skips only some cases does not change the others.
                skipped = waiver.skips and (skipped or bool(excused))
        if not skipped:
            stages[stage.name] = stage
    return TouchedTest(name=name, stages=tuple(stages.values()), waivers=tuple(waivers))
