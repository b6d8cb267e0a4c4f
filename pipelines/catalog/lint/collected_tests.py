"""`stagebot check --collect`: compares the lists and waivers with the tests that pytest collects."""

from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping
from fnmatch import fnmatchcase
from typing import NamedTuple

from pipelines.catalog.findings import did_you_mean, note, quoted, warning
from pipelines.catalog.formats.entries import excludes, option_values
from pipelines.catalog.model import Entry, Finding, Source, Stage, Waiver
from pipelines.catalog.stage_contents import Catalog
from pipelines.worker.protocol.entry_options import parse_options
from pipelines.worker.protocol.matching import containers, holds, path_of, waiver_for
from pipelines.worker.protocol.spec_and_report import EntrySpec
from pipelines.worker.protocol.stage_args import with_stage_args

_TestsByContainer = dict[str, list[str]]


class CollectedTests(NamedTuple):
    # Every test, by id, and where it is defined.
    tests: Mapping[str, Source]
    # The ids that each `selection_of` an entry selects.
    selected: Mapping[tuple[str, ...], Collection[str]]
    # The error line of each file that could not be imported.
    failures: Mapping[str, str]
    # The files that skip themselves on this machine, and so hide their tests.
    skipped: Collection[str]


def selection_of(stage: Stage, entry: Entry, tests_root: str) -> tuple[str, ...]:
    """Return the stage's `args` and the entry's `-k` and `-m`, which only pytest can evaluate."""
    spec = EntrySpec(text=entry.text, targets=entry.targets, options=entry.options)
    spec, args = with_stage_args(spec, stage.args, tests_root)
    options = parse_options(spec)
    expressions = {"-k": options.keyword, "-m": options.marks}
    return (
        *args,
        *(word for flag, value in expressions.items() if value is not None for word in (flag, value)),
    )


def check_collected(catalog: Catalog, collected: CollectedTests) -> list[Finding]:
    # An entry is checked once for each stage that has other `args`, often with the same findings.
    return list(dict.fromkeys(_findings(catalog, collected)))


def _findings(catalog: Catalog, collected: CollectedTests) -> Iterator[Finding]:
    by_container: _TestsByContainer = defaultdict(list)
    for test_id in collected.tests:
        for container in (".", *containers(test_id)):
            by_container[container].append(test_id)
    entries = {
        (entry.text, selection_of(stage, entry, catalog.table.tests_root)): entry
        for stage in catalog.table.stages
        if stage.list
        for entry in catalog.entries(stage)
    }
    run: set[str] = set()
    matched: dict[Source, bool] = {}
    for (_, selection), entry in entries.items():
        tests = _tests_of(entry, by_container, collected.selected.get(selection, ()))
        run.update(tests)
        uncollected = [file for file in (*collected.failures, *collected.skipped) if _overlaps(entry, file)]
        for file in uncollected:
            if file in collected.failures:
                yield warning(entry.source, f"pytest cannot import {file}: {collected.failures[file]}")
            else:
                yield note(entry.source, f"{file} skips itself on this machine, so its tests are not checked")
        if not uncollected:
            yield from _missing_tests(entry, tests, by_container)
        for waiver in catalog.waivers_touching(entry):
            hit = bool(uncollected) or _excuses_any(catalog, waiver, entry, tests)
            matched[waiver.source] = matched.get(waiver.source, False) or hit
    for source, hit in matched.items():
        if not hit:
            yield warning(source, "the waiver matches no test that pytest collects; correct or remove it")
    yield from _tests_in_no_stage(collected, run)


def _tests_of(entry: Entry, by_container: _TestsByContainer, kept: Collection[str]) -> list[str]:
    globs = option_values(entry, "--ignore-glob")
    return [
        test_id
        for target in entry.targets
        for test_id in by_container.get(target, ())
        if test_id in kept and not excludes(entry, test_id)
        if not any(fnmatchcase(path, glob) for glob in globs for path in containers(path_of(test_id)))
    ]


def _overlaps(entry: Entry, file: str) -> bool:
    inside = any(holds(target, file) or holds(file, target) for target in entry.targets)
    return inside and not excludes(entry, file)


def _excuses_any(catalog: Catalog, waiver: Waiver, entry: Entry, tests: list[str]) -> bool:
    rule = catalog.rule(waiver)
    return rule is not None and any(waiver_for(test_id, entry.text, [rule]) for test_id in tests)


def _missing_tests(entry: Entry, tests: list[str], by_container: _TestsByContainer) -> Iterator[Finding]:
    missing = [target for target in entry.targets if target not in by_container]
    for target in missing:
        nearby = (node for test_id in by_container.get(path_of(target), ()) for node in containers(test_id))
        fix = did_you_mean(target, nearby, cutoff=0.8)
        yield warning(entry.source, f"pytest finds no {quoted(target)}{fix}")
    if not (tests or missing):
        yield warning(entry.source, f"the options of {quoted(entry.text)} leave no test")


def _tests_in_no_stage(collected: CollectedTests, run: set[str]) -> Iterator[Finding]:
    by_file: dict[str, list[str]] = defaultdict(list)
    for test_id in collected.tests:
        if test_id not in run:
            by_file[path_of(test_id)].append(test_id)
    for first, *others in by_file.values():
        more = f" and {len(others)} more in this file" if others else ""
        yield warning(collected.tests[first], f"no stage runs {first}{more}; add an entry to a list")
