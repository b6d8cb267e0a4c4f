"""Finds `inputs` rules that match nothing, and the files that no rule covers."""

from collections import Counter
from collections.abc import Iterator

from pipelines.catalog.files import Files
from pipelines.catalog.findings import note, quoted, warning
from pipelines.catalog.load import is_catalog_file
from pipelines.catalog.model import Finding, StageTable
from pipelines.catalog.path_patterns import matching_paths
from pipelines.worker.protocol.tests_root import entry_paths

_FOLDER_DEPTH = 2
_MAX_FOLDERS = 12


def check_inputs(table: StageTable, files: Files) -> Iterator[Finding]:
    if not table.inputs:
        return
    paths = files.under("")
    tests = entry_paths(table.tests_root, paths)
    narrowed: set[str] = set()
    in_ignored_rules: set[str] = set()
    for rule in table.inputs:
        matched = matching_paths(rule.paths, paths)
        if not matched:
            problem = f"the rule's paths match no file: {quoted(', '.join(rule.paths))}"
            yield warning(rule.source, f"{problem}; correct or remove the rule")
        if rule.affects and not matching_paths(rule.affects, tests):
            problem = f"the rule's affects match no file under {table.tests_root}/, so it narrows nothing"
            yield warning(rule.source, f"{problem}: {quoted(', '.join(rule.affects))}")
            in_ignored_rules |= matched
        narrowed |= matched
    narrowed -= in_ignored_rules
    if uncovered := [path for path in paths if path not in narrowed and not is_catalog_file(path)]:
        problem = "no rule narrows these files, so a change to one runs every test"
        yield note(table.inputs[0].source, f"{problem}: {_by_folder(uncovered)}")


def _by_folder(paths: list[str]) -> str:
    counts = Counter("/".join(path.split("/")[:-1][:_FOLDER_DEPTH]) or "." for path in paths)
    parts = [f"{count} in {folder}/" for folder, count in counts.most_common(_MAX_FOLDERS)]
    if rest := sum(count for _, count in counts.most_common()[_MAX_FOLDERS:]):
        parts.append(f"{rest} in other folders")
    return ", ".join(parts)
