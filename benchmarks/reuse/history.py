"""Replays a repository's last commits through stagebot, beside a full run of each."""

from pathlib import PurePosixPath

from benchmarks.reuse.commands import git
from benchmarks.reuse.plain_pytest import PlainPytest
from benchmarks.reuse.score import BotRun, FullRun, files_of, is_flaky, misses, share
from benchmarks.reuse.stagebot import Clone


def replay(clone: Clone, pytest: PlainPytest, newest: str, count: int, limit: float, target: float) -> bool:
    """Print a line for each commit and the totals. Return whether the target was met without a miss."""
    commits = git(clone.root, "rev-list", "--first-parent", "--reverse", f"-{count + 1}", newest).split()
    clone.start_at(commits[0])
    runs, missed, listed_folders = [], 0, None
    print("| Commit | Share | Full run | stagebot | Commonest reason to rerun |\n|---|---|---|---|---|")
    for commit in commits:
        full = pytest.run(commit, limit)
        # `init` collects the whole suite, so it runs again only when the tests' folders change.
        folders = {PurePosixPath(file).parent for file in files_of(full.seconds)}
        if folders and folders != listed_folders and clone.write_lists(commit, limit):
            listed_folders = folders
        clone.push(commit)
        bot = clone.bot.run(limit=limit)
        warm_up = commit == commits[0]
        figure = "warm-up" if warm_up else f"{share([(full, bot)]):.2f}"
        cells = (commit[:8], figure, full.summary(), bot.summary(), bot.commonest_reason())
        print(f"| {' | '.join(cells)} |", flush=True)
        if not warm_up:
            runs.append((full, bot))
            missed += _count_misses(pytest, commit, limit, full, bot)

    red = sum(full.red for full, _ in runs)
    only_ours = sum(not full.red and not bot.green for full, bot in runs)
    print(f"\n{len(runs)} commits: {red} red in the full run, {only_ours} red only under stagebot")
    print(f"{missed} missed failures; {share(runs):.3f} of the test time (target: {target:.2f})\n")
    return not missed and share(runs) <= target


def _count_misses(pytest: PlainPytest, commit: str, limit: float, full: FullRun, bot: BotRun) -> int:
    """Print each test that the two runs disagree on. Return how many failures stagebot missed."""
    for test in bot.listed("tests"):
        if test["outcome"] == "failed" and not full.red:
            print(f"FAILED only under stagebot at {commit[:8]}: {test['id']}", flush=True)
    if not (unreported := misses(full, bot)):
        return 0
    second = pytest.run_again(commit, limit)
    flaky = {test for test in unreported if is_flaky(test, bot, second)}
    for test in unreported:
        print(f"{'FLAKY' if test in flaky else 'MISSED'} at {commit[:8]}: {test}", flush=True)
    return len(unreported) - len(flaky)
