"""On repositories with random faults, the verdict and the blame are held to plain pytest in a fresh clone.

`TEST_SEEDS=500 pytest -n auto tests/bot/cli/run/test_against_pytest.py` runs more seeds than CI does.
"""

import json
import os
import shlex
import subprocess
import sys

import pytest

from bot.cli.main import main
from tests.bot.cli.checkout import Checkout
from tests.bot.cli.run.faulty_repositories import XDIST_ARGS, base_and_change
from tests.pipelines.worker.job_harness import write

# It notes each test as a crash first, since a crash leaves no report.
RECORDER = """
import json

def note(test, error):
    print(json.dumps([test.rpartition("::")[2], error]), file=open("../outcomes", "a"), flush=True)

def pytest_runtest_logstart(nodeid):
    note(nodeid, "Crash")

def pytest_runtest_logreport(report):
    if report.when == "call" or report.skipped:
        error = report.longrepr.reprcrash.message.splitlines()[0] if report.failed else None
        note(report.nodeid, error or report.outcome)
"""


def plain_pytest(folder, commit, xdist):
    """Give pytest's exit status, and by each test that it reached, `passed`, `skipped` or the error."""
    write(folder / "clone", commit.tree(xdist=xdist))
    (folder / "recorder.py").write_text(RECORDER)
    targets = [f"tests/{file}" for file in commit.listed or ["."]]
    command = [sys.executable, "-m", "pytest", "-p", "recorder", *targets]
    command += [*XDIST_ARGS, "--max-worker-restart=0"] if xdist else []
    done = subprocess.run(
        command, cwd=folder / "clone", env={**os.environ, "PYTHONPATH": str(folder)}, capture_output=True
    )
    return done.returncode, dict(map(json.loads, (folder / "outcomes").read_text().splitlines()))


# A second run that needs a predecessor, an import that pollutes, and two more.
SEEDS = range(int(os.environ["TEST_SEEDS"])) if "TEST_SEEDS" in os.environ else (45, 119, 0, 1)
XDIST_SEEDS = SEEDS if "TEST_SEEDS" in os.environ else (119,)
CASES = [(seed, False) for seed in SEEDS] + [
    pytest.param(s, True, marks=pytest.mark.slow) for s in XDIST_SEEDS
]


@pytest.mark.parametrize(("seed", "xdist"), CASES)
def test_the_gate_and_the_blame_agree_with_plain_pytest(seed, xdist, tmp_path, monkeypatch, capsys):
    base, change = base_and_change(seed)
    _, on_base = plain_pytest(tmp_path / "base", base, xdist)
    status, here = plain_pytest(tmp_path / "change", change, xdist)
    checkout = Checkout(tmp_path, base.tree(xdist=xdist))
    checkout.git("rm", "--quiet", "-r", "tests")
    checkout.branch("change", change.tree(xdist=xdist) | {"README.md": "A change.\n"})
    monkeypatch.chdir(checkout.path)
    monkeypatch.setenv("STAGEBOT_HOME", str(checkout.home))
    monkeypatch.setenv("FLAKES", str(tmp_path / "flaked-"))

    def stagebot(*words):
        main([*words, "--json"])
        output, reply = capsys.readouterr()
        document = json.loads(output)
        failed = [
            test for stage in document["stages"] for test in stage["tests"] if test["outcome"] == "failed"
        ]
        return document["gate"], {test["id"].rpartition("::")[2]: test for test in failed}, reply

    first, second = stagebot("run"), stagebot("run")
    hidden = [test for test in change.hidden if on_base.get(test) == "passed" and test in change.order]
    for gate, failures, reply in (first, second):
        assert status == 0 or gate != "success", reply
        for name, test in failures.items():
            crashed_too = on_base.get(name) == "Crash" and test["cause"] == "crash"
            if crashed_too or on_base.get(name) == test["message"]:
                assert test["blame"] != "this_change", reply
            if on_base.get(name) == "passed" and "flake" not in test["message"]:
                assert test["blame"] != "fails_on_base", reply

    gate, failures, reply = second
    if status == 0:
        # An innocent author gets through, and a test that no longer runs is named.
        assert gate == "success" or (gate == "pending" and change.hidden), reply
        assert all(test in reply for test in hidden), reply
        return
    assert {name for name in here if here[name] not in ("passed", "skipped")} <= failures.keys(), reply
    command = next(line for line in reply.splitlines() if line.startswith("stagebot run "))
    # As on the author's own machine, nothing is known there of the failure.
    monkeypatch.setenv("STAGEBOT_HOME", str(tmp_path / "another home"))
    named = {name for name in failures if f"::{name}\n" in reply.partition(command)[0]}
    assert named & stagebot(*shlex.split(command)[1:])[1].keys(), reply
