"""Finds and loads a repository's stage table, test lists and waivers."""

import posixpath
import re

from pipelines.catalog.files import Files
from pipelines.catalog.findings import CatalogError, error, warning
from pipelines.catalog.formats.lists import TestList, parse_lists
from pipelines.catalog.formats.stage_table import parse_table
from pipelines.catalog.formats.text import MAX_FILE_BYTES, decode, read_text
from pipelines.catalog.formats.waiver_file import parse_waivers
from pipelines.catalog.model import Finding, Source, StageTable, Waiver
from pipelines.catalog.stage_contents import Catalog

OUR_FOLDER = "test_lists"
UPSTREAM_FOLDER = "tests/integration/test_lists"
UPSTREAM_PIPELINE = "jenkins/L0_Test.groovy"
STAGE_TABLE = f"{OUR_FOLDER}/stages.yml"
OUR_WAIVERS = f"{OUR_FOLDER}/waives.txt"

MAX_LISTS_BYTES = 8 * MAX_FILE_BYTES

_MAX_MISPLACED = 100
# Documentation and backup copies are not reported as misplaced lists.
_IGNORED_SUFFIXES = (".md", ".rst", ".bak", ".orig", ".old", ".disabled", "~")


def _is_list(path: str, folder: str) -> bool:
    return path.lower().endswith((".yml", ".yaml")) and posixpath.dirname(path) == f"{folder}/test-db"


def _list_paths(files: Files, folder: str) -> list[str]:
    return [path for path in files.under(f"{folder}/test-db") if _is_list(path, folder)]


def is_catalog_file(path: str) -> bool:
    """Return whether the path is the stage table, a list or the waiver file."""
    if path in (STAGE_TABLE, OUR_WAIVERS, f"{UPSTREAM_FOLDER}/waives.txt"):
        return True
    return _is_list(path, OUR_FOLDER) or _is_list(path, UPSTREAM_FOLDER)


def lists_folder(files: Files) -> str:
    """Return the folder of `test-db/` and `waives.txt`: ours, unless only TensorRT-LLM's has lists."""
    upstream_only = not _list_paths(files, OUR_FOLDER) and _list_paths(files, UPSTREAM_FOLDER)
    return UPSTREAM_FOLDER if upstream_only else OUR_FOLDER


def waiver_path(files: Files) -> str:
    return f"{lists_folder(files)}/waives.txt"


def load_table(files: Files) -> StageTable | None:
    """Return the stage table, or None if there is none. Raise CatalogError if it is invalid."""
    text = read_text(files, STAGE_TABLE)
    return None if text is None else parse_table(text, STAGE_TABLE)


def load_lists(files: Files) -> tuple[dict[str, TestList], list[Finding]]:
    """Return the lists by name, and an error for each part that had to be left out."""
    lists: dict[str, TestList] = {}
    findings: list[Finding] = []
    size = 0
    for path in _list_paths(files, lists_folder(files)):
        try:
            text = read_text(files, path) or ""
        except CatalogError as problem:
            findings += problem.findings
            continue
        size += len(text)
        if size > MAX_LISTS_BYTES:
            findings.append(error(Source(path, 1), f"the lists pass {MAX_LISTS_BYTES >> 20} MiB in all"))
            break
        found, errors = parse_lists(text, path)
        findings += errors
        for test_list in found:
            # Merge lists of the same name from several files, so that no file's tests are lost.
            earlier = lists.get(test_list.name)
            merged = earlier._replace(blocks=earlier.blocks + test_list.blocks) if earlier else test_list
            lists[test_list.name] = merged
    return lists, findings


def load_misplaced(files: Files) -> tuple[TestList, ...]:
    """Return the lists in nearby files that are ignored because of their folder or extension."""
    folder = lists_folder(files)
    nearby = [*files.under(OUR_FOLDER), *files.under(f"{UPSTREAM_FOLDER}/test-db")]
    paths = [
        path
        for path in nearby
        if not _is_list(path, folder)
        and path not in (STAGE_TABLE, OUR_WAIVERS)
        and not path.endswith(_IGNORED_SUFFIXES)
    ]
    found: list[TestList] = []
    for path in paths[:_MAX_MISPLACED]:
        data = files.read(path, limit=MAX_FILE_BYTES) or b""
        try:
            text = decode(data, path)
        except CatalogError:
            # A list in another encoding, such as UTF-16, can still be recognized by its ASCII characters.
            text = re.sub(rb"[^\t\n\r -~]+", b"", data).decode()
        found += parse_lists(text, path)[0] if "tests:" in text else ()
    return tuple(found)


def load_waivers(files: Files) -> tuple[list[Waiver], list[Finding]]:
    """Return the waivers in file order, and the problems found in the file."""
    path = waiver_path(files)
    try:
        waivers, findings = parse_waivers(read_text(files, path) or "", path)
    except CatalogError as problem:
        return [], list(problem.findings)
    # `stagebot import` writes the table to our folder, so users may wrongly put waivers there too.
    if path != OUR_WAIVERS and files.read(OUR_WAIVERS, limit=1):
        problem_text = f"this file is not read while the lists are in {UPSTREAM_FOLDER}/test-db/"
        findings.append(warning(Source(OUR_WAIVERS, 1), f"{problem_text}; move its lines to {path}"))
    return waivers, findings


def load_catalog(files: Files, table: StageTable) -> Catalog:
    """Load the lists and the waivers. Invalid parts become findings, and the rest is kept."""
    lists, list_findings = load_lists(files)
    waivers, waiver_findings = load_waivers(files)
    findings = (*list_findings, *waiver_findings)
    return Catalog(
        table=table, lists=lists, waivers=tuple(waivers), misplaced=load_misplaced(files), findings=findings
    )
