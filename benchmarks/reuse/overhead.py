"""Compares the time of this checkout's jobs with that of another stagebot's, on the same tests."""

import sys
from collections.abc import Sequence
from pathlib import Path
from statistics import median

from benchmarks.reuse.commands import git
from benchmarks.reuse.stagebot import THIS_CHECKOUT, Stagebot


def compare(
    repository: Path, scratch: Path, baseline: str, rounds: int, flags: Sequence[str], target: float
) -> bool:
    """Print each round and the ratio of the medians. Return whether that is within the target."""
    bots = {
        "baseline": Stagebot(repository, scratch / "baseline-home", _checkout(baseline, scratch)),
        "ours": Stagebot(repository, scratch / "our-home"),
    }
    times: dict[str, list[float]] = {name: [] for name in bots}
    print("| Round | Tests | Baseline's jobs | This checkout's jobs |\n|---|---|---|---|")
    for number in range(rounds + 1):
        tests = []
        for name in reversed(bots) if number % 2 else bots:
            run = bots[name].run("--disable-reuse-test", *flags)
            if not (run.green and run.reports):
                sys.exit(f"{name}: jobs must run and pass ({run.summary()}: {run.commonest_reason()})")
            # A stage is not charged for the builds that come before it.
            times[name].append(sum(report["seconds"] for report in run.reports if not report["artifacts"]))
            tests.append(len(run.tests_run()))
        if tests[0] != tests[1]:
            sys.exit(f"the two ran different numbers of tests: {tests[0]} and {tests[1]}")
        cells = " | ".join(f"{seconds[-1]:.2f} s" for seconds in times.values())
        print(f"| {number or 'warm-up'} | {tests[0]:,} | {cells} |", flush=True)
    # The first round fills the bytecode and kernel caches.
    ratio = median(times["ours"][1:]) / median(times["baseline"][1:])
    print(f"\n{ratio:.3f} times the baseline's time (target: {target:.2f})")
    return ratio <= target


def _checkout(baseline: str, scratch: Path) -> Path:
    if (Path(baseline) / "bot" / "__main__.py").is_file():
        return Path(baseline).resolve()
    folder, commit = scratch / "baseline", git(THIS_CHECKOUT, "rev-parse", "--verify", baseline)
    git(scratch, "clone", "--quiet", "--shared", "--no-checkout", THIS_CHECKOUT, folder)
    git(folder, "checkout", "--quiet", "--detach", commit)
    return folder
