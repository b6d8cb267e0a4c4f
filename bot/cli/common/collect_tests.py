"""Runs pytest's collection in a subprocess, for `check --collect` and `init`."""

import json
import os
import subprocess
import sys
import tempfile
from collections import defaultdict
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from bot.cli.common.working_tree import DiskFiles
from pipelines.catalog.lint.collected_tests import CollectedTests, selection_of
from pipelines.catalog.model import Entry, Source, Stage
from pipelines.catalog.stage_contents import Catalog
from pipelines.errors import InputError
from pipelines.worker.protocol.matching import path_of
from pipelines.worker.protocol.tests_root import entry_path, repository_path
from pipelines.worker.workspace.folder import source_folder

_TIMEOUT_MINUTES = 30
_MAX_OUTPUT_BYTES = 2000


def collect(catalog: Catalog, files: DiskFiles, *, python: str | None) -> CollectedTests:
    """Collect the tests in one process for each distinct `env` and `args` among the stages."""
    root = catalog.table.tests_root
    stages = [stage for stage in catalog.table.stages if stage.list]
    alike: dict[object, list[Stage]] = defaultdict(list)
    for stage in stages:
        alike[frozenset(stage.env.items()), stage.args].append(stage)
    # Default to the first stage interpreter that exists here. Joining leaves an absolute path unchanged.
    named = (files.root / stage.python for stage in stages if stage.python)
    python = python or str(next(filter(Path.exists, named), sys.executable))
    script = Path(__file__).with_name("collect_tests_script.py")

    def as_listed(node: str) -> str:
        path, separator, rest = node.partition("::")
        return entry_path(root, path) + separator + rest

    tests: dict[str, Source] = {}
    failures: dict[str, str] = {}
    skipped: set[str] = set()
    selected: dict[tuple[str, ...], set[str]] = defaultdict(set)
    for group in alike.values() or [[]]:
        request: dict[str, object] = {"runs": _runs(catalog, files, group)}
        answer, _ = run_collection_script(
            script, python, files.root, request, env=group[0].env if group else {}
        )
        for options, nodes in answer["selected"]:
            selected[tuple(options)].update(map(as_listed, nodes))
        tests |= {as_listed(node): Source(path_of(node), line) for node, line in answer["lines"].items()}
        failures |= {as_listed(node): error for node, error in answer["failures"].items()}
        skipped.update(map(as_listed, answer["skipped"]))
    return CollectedTests(tests, selected, failures, sorted(skipped))


def _runs(
    catalog: Catalog, files: DiskFiles, stages: Sequence[Stage]
) -> list[tuple[Sequence[str], list[str]]]:
    """List pytest's options and paths: the whole tests root, then the listed files for each selection."""
    root = catalog.table.tests_root
    paths_by_options: dict[tuple[str, ...], set[str]] = defaultdict(set)
    for stage in stages:
        for entry in catalog.entries(stage):
            paths = (repository_path(root, path_of(target)) for target in entry.targets)
            paths_by_options[selection_of(stage, entry, root)].update(paths)
    # The root needs a separate run: given a folder and files inside it, pytest collects only the files.
    for_root = selection_of(stages[0], Entry(text="."), root) if stages else ()
    return [
        (options, existing)
        for options, candidates in [(for_root, {root}), *paths_by_options.items()]
        if (existing := sorted(path for path in candidates if (files.root / path).exists()))
    ]


def run_collection_script(
    script_file: Path,
    python: str,
    root: Path,
    request: dict[str, object],
    *,
    env: Mapping[str, str] | None = None,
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
                env={**os.environ, **(env or {})},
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
