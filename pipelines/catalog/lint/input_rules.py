"""Finds `inputs` rules that match nothing."""

from collections.abc import Iterator

from pipelines.catalog.files import Files
from pipelines.catalog.findings import quoted, warning
from pipelines.catalog.model import Finding, StageTable
from pipelines.catalog.path_patterns import matching_paths
from pipelines.worker.protocol.tests_root import entry_paths


def check_inputs(table: StageTable, files: Files) -> Iterator[Finding]:
    if not table.inputs:
        return
    paths = files.under("")
    tests = entry_paths(table.tests_root, paths)
    for rule in table.inputs:
        if not matching_paths(rule.paths, paths):
            problem = f"the rule's paths match no file: {quoted(', '.join(rule.paths))}"
            yield warning(rule.source, f"{problem}; correct or remove the rule")
        if rule.affects and not matching_paths(rule.affects, tests):
            problem = f"the rule's affects match no file under {table.tests_root}/, so it narrows nothing"
            yield warning(rule.source, f"{problem}: {quoted(', '.join(rule.affects))}")
