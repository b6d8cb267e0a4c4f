"""Runs plain pytest on a commit in a clean checkout, and keeps the results on disk."""

import hashlib
import json
import os
import shutil
import subprocess
import tempfile
import time
from collections import defaultdict
from dataclasses import asdict
from pathlib import Path

from benchmarks.reuse.commands import environment, git, run_limited
from benchmarks.reuse.score import FullRun

_PLUGIN = Path(__file__).with_name("outcomes_plugin.py")
_PRINT_SOFTWARE = (
    "import importlib.metadata, sys;"
    "print(sys.version, sorted(f'{d.metadata[\"Name\"]} {d.version}'"
    " for d in importlib.metadata.distributions()))"
)


class PlainPytest:
    def __init__(self, repository: Path, python: Path, setup: str | None, cache: Path) -> None:
        self._repository, self._python, self._setup, self._cache = repository, python, setup, cache
        self._software = subprocess.check_output([python, "-I", "-c", _PRINT_SOFTWARE], text=True)
        cache.mkdir(parents=True, exist_ok=True)

    def run(self, commit: str, limit: float, *, first_failure: bool = False) -> FullRun:
        tree = git(self._repository, "rev-parse", f"{commit}^{{tree}}")
        question = json.dumps([tree, str(self._python), self._software, self._setup, first_failure])
        file = self._cache / f"{hashlib.sha256(question.encode()).hexdigest()}.json"
        if file.exists():
            stored = FullRun(**json.loads(file.read_text()))
            # A run that timed out may finish under a longer limit.
            if stored.status is not None or stored.wall_seconds >= limit:
                return stored
        result = self.run_again(commit, limit, first_failure=first_failure)
        partial = file.with_suffix(".partial")
        partial.write_text(json.dumps(asdict(result)))
        partial.replace(file)
        return result

    def run_again(self, commit: str, limit: float, *, first_failure: bool = False) -> FullRun:
        """Run without reading or writing the results on disk."""
        with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as scratch:
            return self._run(Path(scratch), commit, limit, first_failure)

    def _run(self, scratch: Path, commit: str, limit: float, first_failure: bool) -> FullRun:
        checkout, plugins, outcomes = scratch / "checkout", scratch / "plugins", scratch / "outcomes"
        git(scratch, "clone", "--quiet", "--shared", "--no-checkout", self._repository, checkout)
        git(checkout, "checkout", "--quiet", "--detach", commit)
        plugins.mkdir()
        shutil.copy(_PLUGIN, plugins)
        outcomes.touch()
        variables = environment(
            # As in a job, the tests import the commit's code and not an installed copy.
            PYTHONPATH=os.pathsep.join(map(str, (checkout, checkout / "src", plugins))),
            PATH=f"{self._python.parent}{os.pathsep}{os.environ['PATH']}",
        )
        command = [str(self._python), "-m", "pytest", "-q", "--tb=no", "-p", _PLUGIN.stem]
        command += [f"--outcomes-file={outcomes}"]
        command += ["--maxfail=1"] if first_failure else ["--maxfail=0", "--continue-on-collection-errors"]
        if self._setup:
            command = ["bash", "-eo", "pipefail", "-c", f'{self._setup}\nexec "$@"', "setup", *command]
        started = time.monotonic()
        status, _, _ = run_limited(command, checkout, variables, limit)
        wall_seconds = time.monotonic() - started

        seconds: dict[str, float] = defaultdict(float)
        failed = set()
        for test, has_failed, duration in map(json.loads, outcomes.read_text().splitlines()):
            if duration is not None:
                seconds[test] += duration
            if has_failed:
                failed.add(test)
        return FullRun(status, dict(seconds), sorted(failed), wall_seconds)
