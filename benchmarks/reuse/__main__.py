"""Prints GPU-minutes, time to green and missed failures under each policy."""

import sys
from pathlib import Path
from statistics import mean

from benchmarks.reuse import commits
from benchmarks.reuse.month import Month
from benchmarks.reuse.replay import Tally

SEED = 0
TARGET_SHARE = 1 / 3


def report(title: str, upstream: Tally, ours: Tally, *, knows_failures: bool = True) -> float:
    print(
        f"\n{title}\n{'':10}{'GPU-minutes':>12}"
        f"{'on PRs':>10}{'post-merge':>12}{'mean min to green':>19}{'misses':>8}"
    )
    totals = []
    for name, tally in (("upstream", upstream), ("stagebot", ours)):
        totals.append(tally.pull_request_minutes + tally.post_merge_minutes)
        print(
            f"{name:10}{totals[-1]:12,.0f}{tally.pull_request_minutes:10,.0f}{tally.post_merge_minutes:12,.0f}"
            f"{mean(tally.minutes_to_green):19.1f}{tally.misses if knows_failures else '-':>8}"
        )
    print(
        f"stagebot spends {totals[1] / totals[0]:.2f} of upstream's GPU-minutes (target: {TARGET_SHARE:.2f})"
    )
    return totals[1] / totals[0]


def main() -> int:
    month = Month(SEED)
    ours = month.replay(ours=True)
    shares = [report("A simulated month", month.replay(ours=False), ours)]
    wrong = Month(SEED, wrong_share=0.1)
    report(
        "The same, where the rules overlook a tenth of the models' bugs",
        wrong.replay(ours=False),
        wrong.replay(ours=True),
    )
    history = commits.real_commits(Path(__file__).parents[2])
    tallies = (commits.replay(history, ours=ours) for ours in (False, True))
    shares.append(report(f"This repository's {len(history)} commits", *tallies, knows_failures=False))
    return 0 if max(shares) <= TARGET_SHARE and not ours.misses else 1


sys.exit(main())
