"""Prints GPU-minutes, time to green and missed failures under each policy."""

import argparse
import sys
from pathlib import Path
from statistics import mean

from benchmarks.planning.reuse import commits
from benchmarks.planning.reuse.month import Month
from benchmarks.planning.reuse.replay import Tally

SEED = 0
TARGET_SHARE = 1 / 3


def report(title: str, upstream: Tally, ours: Tally) -> float:
    print(
        f"\n{title}\n{'':10}{'GPU-minutes':>12}"
        f"{'on PRs':>10}{'post-merge':>12}{'mean min to green':>19}{'misses':>8}"
    )
    totals = []
    for name, tally in (("upstream", upstream), ("stagebot", ours)):
        totals.append(tally.pull_request_minutes + tally.post_merge_minutes)
        print(
            f"{name:10}{totals[-1]:12,.0f}{tally.pull_request_minutes:10,.0f}{tally.post_merge_minutes:12,.0f}"
            f"{mean(tally.minutes_to_green):19.1f}{tally.misses:8}"
        )
    print(
        f"stagebot spends {totals[1] / totals[0]:.2f} of upstream's GPU-minutes (target: {TARGET_SHARE:.2f})"
    )
    return totals[1] / totals[0]


def simulated_month() -> bool:
    month, wrong = Month(SEED), Month(SEED, wrong_share=0.1)
    ours = month.replay(ours=True)
    share = report("A simulated month", month.replay(ours=False), ours)
    title = "The same, where the rules overlook a tenth of the models' bugs"
    report(title, wrong.replay(ours=False), wrong.replay(ours=True))
    return share <= TARGET_SHARE and not ours.misses


def real_commits() -> bool:
    root = Path(__file__).parents[3]
    history = commits.real_commits(root)
    upstream, ours = (commits.replay(history, ours=ours) for ours in (False, True))
    ours.misses = commits.count_misses(root, ours)
    return (
        report(f"This repository's {len(history)} commits", upstream, ours) <= TARGET_SHARE
        and not ours.misses
    )


def main() -> int:
    histories = {"month": simulated_month, "commits": real_commits}
    parser = argparse.ArgumentParser(prog="python -m benchmarks.planning.reuse", description=__doc__)
    parser.add_argument("--only", choices=list(histories))
    only = parser.parse_args().only
    met = [replay() for name, replay in histories.items() if only in (None, name)]
    return 0 if all(met) else 1


sys.exit(main())
