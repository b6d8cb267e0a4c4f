"""Prints GPU-minutes, time to green and missed failures under each policy."""

import sys
from statistics import mean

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


sys.exit(0 if simulated_month() else 1)
