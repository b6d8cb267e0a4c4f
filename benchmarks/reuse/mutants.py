"""Breaks one file at a time after a green run, and checks that stagebot reports what a full run finds."""

import json
import shutil
import sys
from pathlib import Path

from benchmarks.reuse.breaks import Mutant, choose
from benchmarks.reuse.commands import git
from benchmarks.reuse.plain_pytest import PlainPytest
from benchmarks.reuse.score import files_of, misses
from benchmarks.reuse.stagebot import LISTS, Clone

# A mutant counts as hanging after this multiple of the green full run's time, plus the allowance.
_LIMIT_FACTOR, _ALLOWANCE_SECONDS = 3, 20


def break_files(clone: Clone, pytest: PlainPytest, newest: str, count: int, seed: int, limit: float) -> bool:
    """Print a line for each mutant and the totals. Return whether nothing was missed."""
    baseline = pytest.run(newest, limit)
    if baseline.red:
        sys.exit(f"the full run of {newest[:8]} must be green ({baseline.summary()}); try --revision")
    clone.start_at(newest)
    paths = _regular_files(clone.root)
    chosen = list(
        choose(paths, files_of(baseline.seconds), lambda path: (clone.root / path).read_bytes(), count, seed)
    )
    green, green_home = _run_green(clone, newest, limit)
    limit = _LIMIT_FACTOR * baseline.wall_seconds + _ALLOWANCE_SECONDS

    failing = missed = unfinished = 0
    print("| File | Break | Full run | stagebot | Test files reused |\n|---|---|---|---|---|")
    for mutant in chosen:
        commit = _commit(clone, newest, mutant)
        full = pytest.run(commit, limit, first_failure=True)
        row = f"| {mutant.path} | {mutant.description} | {full.summary()} |"
        if not full.red:
            print(f"{row} not needed | |", flush=True)
            continue
        # A failure stored for an earlier mutant would force a rerun, and so hide a miss.
        _copy_home(green_home, clone.bot.home)
        clone.start_at(green)
        clone.push(commit)
        # stagebot does not stop at the first failure, so it gets longer.
        bot = clone.bot.run(limit=1.5 * limit)
        print(f"{row} {bot.summary()} | {len(bot.reused_files())} |", flush=True)
        failing += 1
        unfinished += bot.status not in (0, 1)
        if tests := misses(full, bot):
            missed += 1
            print(f"MISSED in {mutant.path}: {', '.join(tests)}", flush=True)

    files = len({mutant.path for mutant in chosen})
    print(f"\n{len(chosen)} mutants of {files} files: {failing} failed the full run, {missed} missed")
    print(f"stagebot timed out or refused to run on {unfinished}")
    return not missed


def _regular_files(root: Path) -> list[str]:
    rows = (row.split("\t", 1) for row in git(root, "ls-files", "--stage", "-z").split("\0")[:-1])
    return [path for mode, path in rows if mode.startswith("100") and not path.startswith(f"{LISTS}/")]


def _run_green(clone: Clone, newest: str, limit: float) -> tuple[str, Path]:
    """Return the commit of a green run, and a copy of stagebot's home after it."""
    clone.write_lists(newest, limit)
    clone.push(newest)
    if not (bot := clone.bot.run(limit=limit)).green:
        sys.exit(f"stagebot must be green on {newest[:8]} ({bot.summary()}: {bot.commonest_reason()})")
    copy = clone.bot.home.with_name("green-home")
    _copy_home(clone.bot.home, copy)
    _copy_home(copy, clone.bot.home)
    plan = json.loads(clone.bot.call("plan", "--json")[1])
    if not any(entry["action"] == "reused" for stage in plan["stages"] for entry in stage["entries"]):
        sys.exit("stagebot reuses nothing of its green run, so no mutant could be missed")
    return git(clone.root, "rev-parse", "HEAD"), copy


def _copy_home(source: Path, target: Path) -> None:
    # An ended job may still be removing its workspace.
    shutil.rmtree(target, ignore_errors=True)
    shutil.copytree(source, target, ignore=shutil.ignore_patterns("workspaces"), dirs_exist_ok=True)


def _commit(clone: Clone, parent: str, mutant: Mutant) -> str:
    clone.start_at(parent)
    if mutant.content is None:
        (clone.root / mutant.path).unlink()
    else:
        (clone.root / mutant.path).write_bytes(mutant.content)
    git(clone.root, "commit", "--quiet", "--all", "--no-verify", "--message", f"Break {mutant.path}")
    return git(clone.root, "rev-parse", "HEAD")
