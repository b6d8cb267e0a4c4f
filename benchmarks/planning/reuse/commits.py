"""This repository's real commits, each as a pull request with one run, and then as a merge.

Every commit is planned with the lists that it had and with today's input rules. Each entry counts as one
minute, since most never ran on a GPU at those commits. Misses are found by running what was reused, which
is possible for the CPU entries only.
"""

import os
import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from pathlib import Path

from benchmarks.planning.reuse.replay import Commit, Replay, Tally
from benchmarks.planning.reuse.store import BASE
from pipelines.catalog.load import load_catalog, load_table
from pipelines.git import Git
from pipelines.worker.protocol.spec_and_report import EntrySpec

# All that the engine's tests can read; import-linter keeps the engine from the rest.
WITHIN_REACH = ("engine/", "tests/engine/", "tests/conftest.py", "pyproject.toml")


def real_commits(root: Path) -> list[Commit]:
    git = Git(root)
    today = load_table(git.files("HEAD"))
    assert today is not None
    commits: list[Commit] = []
    for name in git.run("rev-list", "--first-parent", "--reverse", "HEAD").split():
        files = git.files(name)
        if table := load_table(files):
            catalog = load_catalog(files, replace(table, inputs=today.inputs))
            commits.append(Commit(name, files.tree, catalog, commits[-1].tree if commits else {}))
    return commits


def replay(commits: list[Commit], *, ours: bool) -> Tally:
    history = Replay(ours=ours, minutes=lambda *_: 1, broken=lambda *_: False, flakes=lambda *_: False)
    for commit in commits:
        began, run = history.now, history.start("pull_request", commit.name, commit, label="")
        history.play()
        history.tally.minutes_to_green.append(run.end - began)
        history.land(run)
        # A merge is a commit of its own; to git, this name is still the same files.
        merge = commit._replace(name=f"{commit.name}^0")
        history.start("branch", BASE, merge, label="")
        history.play()
    return history.tally


def count_misses(root: Path, tally: Tally) -> int:
    """Run each reused CPU entry whose code changed since its result. Return how many newly fail."""
    git = Git(root)
    suspects: dict[str, dict[EntrySpec, str]] = {}
    seen = set()
    for commit, entry, source in tally.reused_on_cpu:
        now, then = (
            git.run("ls-tree", name, "--", *(p.rstrip("/") for p in WITHIN_REACH))
            for name in (commit, source)
        )
        if entry.targets and now != then and (entry.text, now) not in seen:
            seen.add((entry.text, now))
            suspects.setdefault(commit, {})[entry] = source

    def missed(commit: str) -> int:
        entries = suspects[commit]
        # Entries with the same options share a process, and are taken one by one only if that fails.
        groups = [[e for e in entries if e.options == options] for options in {e.options for e in entries}]
        failing = [
            e
            for group in groups
            if not _pass(root, commit, group)
            for e in group
            if not _pass(root, commit, [e])
        ]
        return sum(_pass(root, entries[entry], [entry]) for entry in failing)

    print(f"\nRunning {len(seen)} reused CPU entries at {len(suspects)} commits", flush=True)
    with ThreadPoolExecutor(os.cpu_count()) as pool:
        return sum(pool.map(missed, suspects))


def _pass(root: Path, commit: str, entries: list[EntrySpec]) -> bool:
    with tempfile.TemporaryDirectory() as folder:
        archive = subprocess.run(
            ["git", "-C", root, "archive", commit], capture_output=True, check=True
        ).stdout
        subprocess.run(["tar", "-x", "-C", folder], input=archive, check=True)
        targets = [f"tests/{target}" for entry in entries for target in entry.targets]
        command = [sys.executable, "-m", "pytest", "-q", *targets, *entries[0].options]
        done = subprocess.run(
            command, cwd=folder, env=os.environ | {"OMP_NUM_THREADS": "1"}, capture_output=True, text=True
        )
    print(f"  {commit[:7]}: {done.stdout.strip().rpartition(chr(10))[2]}", flush=True)
    return done.returncode == 0
