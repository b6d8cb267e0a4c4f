"""Runs the static checks, and holds those for stages and entries.

Only a problem that would make a run meaningless is an error.
"""

from collections.abc import Iterator
from datetime import date

from pipelines.catalog.files import Files
from pipelines.catalog.findings import did_you_mean, error, note, quoted, warning
from pipelines.catalog.formats.conditions import stage_facts
from pipelines.catalog.lint.condition_typos import check_conditions
from pipelines.catalog.lint.input_rules import check_inputs
from pipelines.catalog.lint.platforms_and_builds import check_builds, check_platforms
from pipelines.catalog.lint.unselected_entries import unselected_entries
from pipelines.catalog.lint.waivers import check_waivers
from pipelines.catalog.mapping.search import Mapper
from pipelines.catalog.model import Finding, Source, Stage
from pipelines.catalog.stage_contents import Catalog
from pipelines.worker.protocol.matching import path_of
from pipelines.worker.protocol.tests_root import repository_path

# Each suggestion searches thousands of names, and with more than 20 missing the cause is rarely a typo.
_MAX_SUGGESTIONS = 20


def check(catalog: Catalog, files: Files, *, today: date) -> list[Finding]:
    """Return the findings from parsing and from cross-checking the catalog, sorted by file and line."""
    if _lacks_unreadable_list(catalog):
        # Every cross-check would report the missing entries, and bury the one real error.
        return list(catalog.findings)
    mapper = Mapper(catalog, files)
    findings = [
        *catalog.findings,
        *check_platforms(catalog.table),
        *check_builds(catalog.table),
        *(finding for stage in catalog.table.stages for finding in _check_stage(catalog, stage)),
        *check_conditions(catalog),
        *_check_blocks(catalog),
        *_check_targets(mapper),
        *check_waivers(mapper, files, today=today),
        *check_inputs(catalog.table, files),
    ]
    return sorted(dict.fromkeys(findings), key=lambda finding: (finding.source.path, finding.source.line))


def _lacks_unreadable_list(catalog: Catalog) -> bool:
    """Return whether a stage's list is missing, and may be in a file that could not be read."""
    missing = any(stage.list and stage.list not in catalog.lists for stage in catalog.table.stages)
    errors = (finding for finding in catalog.findings if finding.severity == "error")
    return missing and any("/test-db/" in finding.source.path for finding in errors)


def _check_stage(catalog: Catalog, stage: Stage) -> Iterator[Finding]:
    if stage.list is None:
        return
    if stage.list not in catalog.lists:
        fix = did_you_mean(stage.list, catalog.lists) or "; a list is a top-level key of a test-db file"
        yield error(stage.source, f"the stage {stage.name} has the unknown list {quoted(stage.list)}{fix}")
    elif not catalog.entries(stage):
        facts = stage_facts(stage)
        unmet = (
            f"{block.source} is not for {key} {facts[key][0]}"
            for block in catalog.lists[stage.list].blocks
            if block.entries and (key := block.condition.failing_key(facts))
        )
        why = "; ".join(list(unmet)[:3]) or "it has no entries"
        problem = f"the stage {stage.name} is empty, as {stage.list} gives it nothing"
        yield warning(stage.source, f"{problem}: {why}")


def _check_blocks(catalog: Catalog) -> Iterator[Finding]:
    for one in unselected_entries(catalog):
        yield warning(one.entry.source, one.message)
    for block in catalog.all_blocks():
        seen: dict[str, Source] = {}
        for entry in block.entries:
            if (first := seen.setdefault(entry.text, entry.source)) is not entry.source:
                yield note(entry.source, f"the entry repeats line {first.line}, which alone counts")


def _check_targets(mapper: Mapper) -> Iterator[Finding]:
    table = mapper.catalog.table
    missing = [
        (entry, path)
        for stage in table.stages
        for entry in mapper.catalog.entries(stage)
        for path in map(path_of, entry.targets)
        if mapper.test_finder.test_files(path) is None
    ]
    if not missing:
        return
    if (test_files := mapper.test_finder.test_files(".")) is None:
        entry, path = missing[0]
        problem = f"there are no files under the tests root, {table.tests_root}/"
        yield warning(entry.source, f"{problem}, so {quoted(path)} and the other entries cannot be found")
        return
    paths = list(dict.fromkeys(path for _, path in missing))
    fixes = {path: did_you_mean(path, test_files, cutoff=0.7) for path in paths[:_MAX_SUGGESTIONS]}
    for entry, path in missing:
        full_path = repository_path(table.tests_root, path)
        yield warning(entry.source, f"there is no file or folder {quoted(full_path)}{fixes.get(path, '')}")
