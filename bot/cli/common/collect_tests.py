"""Runs pytest's collection in a subprocess, for `check --collect` and `init`."""

import json
import os
import subprocess
import sys
import tempfile
from collections import defaultdict
from pathlib import Path
from typing import Any

from bot.cli.common.working_tree import DiskFiles
from pipelines.catalog.lint.collected_tests import CollectedTests, selection_of
from pipelines.catalog.model import Source
from pipelines.catalog.stage_contents import Catalog
from pipelines.errors import InputError
from pipelines.worker.protocol.matching import path_of
from pipelines.worker.protocol.tests_root import entry_path, repository_path
from pipelines.worker.workspace.folder import source_folder

_TIMEOUT_MINUTES = 30
_MAX_OUTPUT_BYTES = 2000


def collect(catalog: Catalog, files: DiskFiles, *, python: str | None) -> CollectedTests:
    """Collect the whole tests root, then the listed files once for each distinct `-k` and `-m` selection."""
    root = catalog.table.tests_root
    paths_by_options: dict[tuple[str, ...], set[str]] = defaultdict(set)
    for stage in catalog.table.stages:
        for entry in catalog.entries(stage):
            paths_by_options[selection_of(entry)].update(
                repository_path(root, path_of(one)) for one in entry.targets
            )
    # The root needs a separate run: given a folder and files inside it, pytest collects only the files.
    runs = [
        (options, paths)
        for options, candidates in [((), {root}), *paths_by_options.items()]
        if (paths := sorted(path for path in candidates if (files.root / path).exists()))
    ]
    # Default to the first stage interpreter that exists here. Joining leaves an absolute path unchanged.
    named = (files.root / stage.python for stage in catalog.table.stages if stage.list and stage.python)
    python = python or str(next(filter(Path.exists, named), sys.executable))
    script = Path(__file__).with_name("collect_tests_script.py")
    answer, _ = run_collection_script(script, python, files.root, {"runs": runs})

    def as_listed(node: str) -> str:
        path, separator, rest = node.partition("::")
        return entry_path(root, path) + separator + rest

    selected: dict[tuple[str, ...], set[str]] = defaultdict(set)
    for options, nodes in answer["selected"]:
        selected[tuple(options)].update(map(as_listed, nodes))
    tests = {as_listed(node): Source(path_of(node), line) for node, line in answer["lines"].items()}
    failures = {as_listed(node): error for node, error in answer["failures"].items()}
    return CollectedTests(tests, selected, failures, [as_listed(node) for node in answer["skipped"]])


def run_collection_script(
    script_file: Path, python: str, root: Path, request: dict[str, object]
) -> tuple[Any, str]:
    """Run a script with the tests' interpreter. Return the JSON that it wrote, and the end of its output."""
    # With `-c`, the repository's root comes first on sys.path, as it does in a job.
    script = script_file.read_text(encoding="utf-8")
    program = Path(python).absolute() if os.sep in python else python
    source = source_folder(root.absolute())
    request = {**request, "import_roots": [str(source)] if source else []}
    with tempfile.TemporaryDirectory() as folder:
        answer = Path(folder, "answer.json")
        try:
            done = subprocess.run(
                [program, "-B", "-c", script, answer],
                input=json.dumps(request).encode(),
                cwd=root,
                stdout=subprocess.PIPE,
                stderr=subprocess.STDOUT,
                timeout=_TIMEOUT_MINUTES * 60,
            )
        except OSError as problem:
            raise InputError(f"{python} cannot be run: {problem.strerror}") from None
        except subprocess.TimeoutExpired:
            raise InputError(f"pytest did not finish collecting in {_TIMEOUT_MINUTES} minutes") from None
        output = done.stdout[-_MAX_OUTPUT_BYTES:].decode(errors="replace").strip()
        if not answer.exists():
            raise InputError(f"pytest could not collect the tests:\n{output}")
        return json.loads(answer.read_text()), output
