"""Prints GPU-minutes, time to green and missed failures under each policy."""

import argparse
import sys
from pathlib import Path
from statistics import mean

from benchmarks.planning.reuse import commits
from benchmarks.planning.reuse.month import Month
from benchmarks.planning.reuse.replay import Tally

SEED = 0
TARGET_SHARE = 1 / 4


def report(title: str, upstream: Tally, ours: Tally) -> float:
    columns = {"pull_request": "on PRs", "merge_group": "in the queue", "branch": "post-merge"}
    headings = "".join(f"{heading:>14}" for heading in ("GPU-minutes", *columns.values()))
    print(
        f"\n{title}\n{'':10}{headings}{'mean min to green':>19}{'misses':>8}{'groups':>8}{'with no job':>13}"
    )
    for name, tally in (("upstream", upstream), ("stagebot", ours)):
        minutes = (tally.gpu_minutes.total(), *(tally.gpu_minutes[kind] for kind in columns))
        print(
            f"{name:10}{''.join(f'{value:14,.0f}' for value in minutes)}{mean(tally.minutes_to_green):19.1f}"
            f"{tally.misses:8}{tally.groups:8}{tally.groups_without_a_job:13}"
        )
    share = ours.gpu_minutes.total() / upstream.gpu_minutes.total()
    print(f"stagebot spends {share:.3f} of upstream's GPU-minutes (target: {TARGET_SHARE:.2f})", flush=True)
    return share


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
