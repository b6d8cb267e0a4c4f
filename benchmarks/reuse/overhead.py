"""Compares the time of this checkout's jobs with that of another stagebot's, on the same tests.

The two run at the same time, because a virtual machine's speed can change by a quarter between two jobs.
Each job needs idle cores of its own: jobs that compete for one end closer together than they should.
"""

import sys
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from statistics import median

from benchmarks.reuse.commands import git
from benchmarks.reuse.score import BotRun
from benchmarks.reuse.stagebot import THIS_CHECKOUT, Stagebot


def compare(
    repository: Path, scratch: Path, baseline: str, rounds: int, flags: Sequence[str], target: float
) -> bool:
    """Print each round and the median of their ratios. Return whether that is within the target."""
    bots = {
        "baseline": Stagebot(repository, scratch / "baseline-home", _checkout(baseline, scratch)),
        "ours": Stagebot(repository, scratch / "our-home"),
    }
    ratios = []
    print("| Round | Tests | Baseline's jobs | This checkout's jobs | Ratio |\n|---|---|---|---|---|")
    for number in range(rounds + 1):
        with ThreadPoolExecutor() as pool:
            runs = list(pool.map(lambda bot: bot.run("--disable-reuse-test", *flags), bots.values()))
        for name, run in zip(bots, runs, strict=True):
            if not (run.green and run.reports):
                failed = (test["message"] for test in run.listed("tests") if test["outcome"] == "failed")
                cause = next(failed, f"{run.summary()}: {run.commonest_reason()}")
                sys.exit(f"{name}: jobs must run and pass ({cause})")
        tests = [len(run.tests_run()) for run in runs]
        if tests[0] != tests[1]:
            sys.exit(f"the two ran different numbers of tests: {tests[0]} and {tests[1]}")
        theirs, ours = map(_seconds, runs)
        ratios.append(ours / theirs)
        cells = f"{tests[0]:,} | {theirs:.2f} s | {ours:.2f} s | {ratios[-1]:.3f}"
        print(f"| {number or 'warm-up'} | {cells} |", flush=True)
    # The first round fills the bytecode caches.
    ratio = median(ratios[1:])
    print(f"\n{ratio:.3f} times the baseline's time (target: {target:.2f})")
    return ratio <= target


def _seconds(run: BotRun) -> float:
    """A stage is not charged for the builds that come before it."""
    return sum(report["seconds"] for report in run.reports if not report["artifacts"])


def _checkout(baseline: str, scratch: Path) -> Path:
    if (Path(baseline) / "bot" / "__main__.py").is_file():
        return Path(baseline).resolve()
    folder, commit = scratch / "baseline", git(THIS_CHECKOUT, "rev-parse", "--verify", baseline)
    git(scratch, "clone", "--quiet", "--shared", "--no-checkout", THIS_CHECKOUT, folder)
    git(folder, "checkout", "--quiet", "--detach", commit)
    return folder
