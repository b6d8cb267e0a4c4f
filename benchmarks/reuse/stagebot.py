"""Drives one checkout of stagebot through its command line, and keeps the clone that it tests."""

import json
import shutil
import sys
from dataclasses import dataclass
from pathlib import Path

from benchmarks.reuse.commands import environment, git, run_limited
from benchmarks.reuse.score import BotRun

THIS_CHECKOUT = Path(__file__).parents[2]
LISTS = "test_lists"
# `-m bot` would prefer a `bot` in the tested repository, and jobs would inherit a PYTHONPATH.
_START = "import runpy, sys; sys.path[0] = sys.argv.pop(1); runpy.run_module('bot', run_name='__main__')"


@dataclass(frozen=True)
class Stagebot:
    repository: Path
    home: Path
    source: Path = THIS_CHECKOUT

    def call(self, *words: str, limit: float | None = None) -> tuple[int | None, str, str]:
        variables = environment(STAGEBOT_HOME=str(self.home), STAGEBOT_RETRY_MINUTES="0")
        command = [sys.executable, "-c", _START, str(self.source), *words]
        return run_limited(command, self.repository, variables, limit)

    def run(self, *flags: str, limit: float | None = None) -> BotRun:
        earlier = self._reports()
        status, output, errors = self.call("run", "--json", "--disable-fail-fast", *flags, limit=limit)
        if status is not None and not output:
            # A crash must not pass for a reported failure.
            sys.exit(f"stagebot printed no JSON:\n{errors}")
        reports = [json.loads(file.read_text()) for file in self._reports() - earlier]
        return BotRun(status, {} if status is None else json.loads(output), reports)

    def _reports(self) -> set[Path]:
        return set(self.home.glob("jobs/*/report.json"))


class Clone:
    """A clone whose `main` takes one tree after another, each with the lists that `stagebot init` wrote.

    On the base branch with nothing uncommitted, a failure starts no job on a merge base.
    """

    def __init__(self, repository: Path, scratch: Path, python: Path, setup: str | None) -> None:
        self.root = scratch / "clone"
        self.bot = Stagebot(self.root, scratch / "home")
        self._lists = scratch / LISTS
        self._init_flags = ["--python", str(python), *(["--setup", setup] if setup else [])]
        self._lists.mkdir(parents=True)
        git(scratch, "clone", "--quiet", "--shared", "--no-checkout", repository, self.root)
        git(self.root, "remote", "remove", "origin")

    def start_at(self, commit: str) -> None:
        git(self.root, "checkout", "--quiet", "--force", "-B", "main", commit)

    def write_lists(self, commit: str, limit: float) -> bool:
        """Run `stagebot init` on the commit. If it fails, the earlier lists stay."""
        self._check_out(commit)
        status, _, errors = self.bot.call("init", *self._init_flags, limit=limit)
        if status != 0:
            print(f"`stagebot init` failed on {commit[:8]}: {errors.strip()}", flush=True)
            return False
        shutil.rmtree(self._lists)
        shutil.copytree(self.root / LISTS, self._lists)
        return True

    def push(self, commit: str) -> None:
        """Add a commit to `main` that has this commit's files and the lists."""
        self._check_out(commit)
        shutil.copytree(self._lists, self.root / LISTS)
        git(self.root, "add", "--all", "--force", LISTS)
        git(self.root, "commit", "--quiet", "--allow-empty", "--no-verify", "--message", f"Replay {commit}")

    def _check_out(self, commit: str) -> None:
        git(self.root, "read-tree", "-u", "--reset", commit)
        git(self.root, "clean", "--quiet", "-ffdx")
        shutil.rmtree(self.root / LISTS, ignore_errors=True)
