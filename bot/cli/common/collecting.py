"""Asks pytest, in a process of its own, which tests a repository has."""

import json
import os
import subprocess
import sys
import tempfile
from collections import defaultdict
from pathlib import Path
from typing import Any

from bot.cli.common.repository import DiskFiles
from pipelines.catalog.catalog import Catalog
from pipelines.catalog.lint.collected_tests import Collected, selection_of
from pipelines.catalog.model import Source
from pipelines.errors import InputError
from pipelines.worker.protocol.matching import path_of
from pipelines.worker.protocol.paths import repository_path
from pipelines.worker.workspace.folder import source_folder

_TIMEOUT_MINUTES = 30
_SHOWN_OF_FAILURE = 2000


def collect(catalog: Catalog, files: DiskFiles, *, python: str | None) -> Collected:
    """Collect the tests root, then the listed files under each `-k` and `-m` that they are listed with."""
    root = catalog.table.tests_root
    wanted: dict[tuple[str, ...], set[str]] = defaultdict(set)
    for stage in catalog.table.stages:
        for entry in catalog.entries(stage):
            wanted[selection_of(entry)].update(repository_path(root, path_of(one)) for one in entry.targets)
    # The root has a run of its own, since pytest would drop it in favour of the files named inside it.
    runs = [
        (options, paths)
        for options, places in [((), {root}), *wanted.items()]
        if (paths := sorted(place for place in places if (files.root / place).exists()))
    ]
    folders = {repository_path(root, "unittest"): "unittest", root: "."}
    # Any stage's will do that is on this machine; joining leaves an absolute path as it is.
    named = (files.root / stage.python for stage in catalog.table.stages if stage.list and stage.python)
    python = python or str(next(filter(Path.exists, named), sys.executable))
    answer, _ = ask_pytest(
        Path(__file__).with_name("collecting_script.py"),
        python,
        files.root,
        {"runs": runs, "folders": folders},
    )
    selected: dict[tuple[str, ...], set[str]] = defaultdict(set)
    for options, ids in answer["selected"]:
        selected[tuple(options)].update(ids)
    tests = {test_id: Source(*source) for test_id, source in answer["tests"].items()}
    return Collected(tests, selected, answer["failures"], answer["skipped"])


def ask_pytest(script_file: Path, python: str, root: Path, question: dict[str, object]) -> tuple[Any, str]:
    """Run a script under the tests' interpreter. Give its answer, and what it printed."""
    # Given as text, the script leaves the repository's root first on the path, as it is for a job.
    script = script_file.read_text()
    program = Path(python).absolute() if os.sep in python else python
    source = source_folder(root.absolute())
    question = {**question, "import_roots": [str(source)] if source else []}
    with tempfile.TemporaryDirectory() as folder:
        answer = Path(folder, "answer.json")
        try:
            done = subprocess.run(
                [program, "-B", "-c", script, answer],
                input=json.dumps(question).encode(),
                cwd=root,
                stdout=subprocess.PIPE,
                stderr=subprocess.STDOUT,
                timeout=_TIMEOUT_MINUTES * 60,
            )
        except OSError as problem:
            raise InputError(f"{python} cannot be run: {problem.strerror}") from None
        except subprocess.TimeoutExpired:
            raise InputError(f"pytest did not finish collecting in {_TIMEOUT_MINUTES} minutes") from None
        output = done.stdout[-_SHOWN_OF_FAILURE:].decode(errors="replace").strip()
        if not answer.exists():
            raise InputError(f"pytest could not collect the tests:\n{output}")
        return json.loads(answer.read_text()), output
