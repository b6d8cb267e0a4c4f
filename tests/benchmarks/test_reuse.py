"""The month's replay charges a merge queue for what it must test, and notices a miss."""

import pytest

from benchmarks.planning.reuse.merge_queue import Entry, MergeQueue, merged
from benchmarks.planning.reuse.month import Month
from benchmarks.planning.reuse.replay import Commit, Replay
from bot.pipeline_notes import QueuedPullRequest

# A model has three test files, and each runs on three GPU types.
ONE_MODEL, EVERYTHING = 9, 168


def through_the_queue(*paths, ours=True, broken=lambda entry, tree: False):
    """Test a pull request for each path, and then queue them all. Return the tally, and which landed."""
    month = Month(0, pull_requests=0)
    replay = Replay(
        ours=ours, minutes=lambda *_: 1, broken=broken, flakes=lambda *_: False, reads=month.reads
    )
    first = month.first
    queue = MergeQueue(replay, first, moved=lambda: None)
    replay.start("branch", "main", queue.tip, label="")
    replay.play()
    landed = []
    for number, path in enumerate(paths):
        head = Commit(f"head {number}", merged(first.tree, {path: str(number)}), first.catalog, first.tree)
        replay.start("pull_request", str(number), head, label="")
    replay.play()
    for number, path in enumerate(paths):
        queue.add(Entry(QueuedPullRequest(str(number), f"head {number}"), {path: str(number)}, landed.append))
    replay.play()
    return replay.tally, landed


@pytest.mark.parametrize(
    ("paths", "ours", "minutes"),
    [
        (("models/m0.py", "models/m1.py"), True, 0),
        (("models/m0.py", "models/m0.py", "models/m1.py"), True, ONE_MODEL),
        (("models/m0.py", "core.py"), True, ONE_MODEL),
        (("models/m0.py", "models/m1.py"), False, 2 * EVERYTHING),
    ],
)
def test_a_group_costs_only_the_tests_that_two_of_its_changes_affect(paths, ours, minutes):
    tally, landed = through_the_queue(*paths, ours=ours)

    assert (tally.gpu_minutes["merge_group"], landed) == (minutes, [True] * len(paths))


@pytest.mark.parametrize(("victim", "landed", "misses"), [("m0", [True, False], 0), ("m5", [True, True], 1)])
def test_changes_that_break_a_test_together_are_stopped_or_counted_as_a_miss(victim, landed, misses):
    def broken(entry, tree):
        return entry == f"test_{victim}_a.py" and tree["models/m0.py"].endswith("+0+1")

    tally, outcomes = through_the_queue("models/m0.py", "models/m0.py", broken=broken)

    assert (outcomes, tally.misses) == (landed, misses)


def test_a_short_month_lands_every_pull_request():
    ours, upstream = (Month(0, pull_requests=3).replay(ours=ours) for ours in (True, False))

    assert (ours.misses, upstream.misses) == (0, 0)
    assert min(ours.groups, upstream.groups) >= 3
    assert 0 < ours.gpu_minutes.total() < upstream.gpu_minutes.total()
