"""The replay of a real history counts a hidden failure as a miss, and saves time only for reused files."""

import pytest

from benchmarks.reuse.score import BotRun, FullRun, is_flaky, misses, share

A, B = "tests/test_a.py::test_a", "tests/test_b.py::test_b"


def stagebot_run(status, outcomes, *, ran=(), entry="passed"):
    tests = [{"id": test, "outcome": outcome} for test, outcome in outcomes.items()]
    stage = {"state": "failed" if status else "passed", "entries": [{"outcome": entry}], "tests": tests}
    report = {"entries": [{"tests": [{"id": test} for test in ran]}]}
    return BotRun(status, {"gate": "failure" if status else "success", "stages": [stage]}, [report])


@pytest.mark.parametrize(
    ("failed", "bot", "missed"),
    [
        ([A], stagebot_run(1, {A: "failed", B: "passed"}), []),
        ([A], stagebot_run(1, {"tests/test_a.py": "failed"}), []),
        (["tests"], stagebot_run(1, {"tests/test_a.py": "failed"}), []),
        ([A], stagebot_run(1, {B: "passed"}, entry="error"), []),
        ([A], stagebot_run(0, {A: "passed"}), [A]),
        ([A], stagebot_run(0, {A: "failed"}), [A]),
        ([A, B], stagebot_run(1, {A: "failed", B: "passed"}), [B]),
        ([A, B], stagebot_run(1, {A: "failed"}), [B]),
        ([A], stagebot_run(1, {A: "passed"}, entry="error"), [A]),
        ([], stagebot_run(0, {A: "passed"}), ["the whole run (exit status 1)"]),
    ],
)
def test_a_failure_is_missed_unless_its_file_is_reported_and_the_gate_is_red(failed, bot, missed):
    assert misses(FullRun(1, {}, failed), bot) == missed


@pytest.mark.parametrize(
    ("ran", "second", "flaky"),
    [
        ([A], FullRun(0, {A: 1}, []), True),
        ([B], FullRun(0, {A: 1}, []), False),
        ([A], FullRun(1, {A: 1}, [A]), False),
        ([A], FullRun(None, {}, []), False),
    ],
)
def test_a_failure_is_flaky_only_if_stagebot_ran_the_test_and_plain_pytest_passes_it_too(ran, second, flaky):
    assert is_flaky(A, stagebot_run(0, {A: "passed"}, ran=ran), second) == flaky


def test_the_share_weighs_commits_by_their_time_and_saves_only_what_was_reused():
    short, long = FullRun(0, {A: 1, B: 3}, []), FullRun(0, {A: 4, B: 12}, [])
    both = {A: "passed", B: "passed"}

    assert share([(short, stagebot_run(0, both, ran=[A]))]) == 1 / 4
    assert share([(short, stagebot_run(0, both, ran=[A, B])), (long, stagebot_run(0, both))]) == 4 / 20
    assert share([(short, stagebot_run(0, {A: "passed"}))]) == 3 / 4
    assert share([(short, BotRun(None, {}))]) == 1
