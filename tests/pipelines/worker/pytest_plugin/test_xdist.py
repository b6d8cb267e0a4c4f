"""A stage whose `args` ask for pytest-xdist."""

import sys
from pathlib import Path

import pytest

from pipelines.worker.protocol.spec_and_report import WaiverRule
from tests.pipelines.worker.job_harness import QUICK_PYTEST, entry

WITH_XDIST = {"pytest.ini": QUICK_PYTEST.replace("-p no:xdist ", "")}
TWO = ("-n", "2")
# Two tests that call `meet` with the same name pass it only if they run at the same time.
MEET = """
import os, pathlib, time

def meet(name):
    folder = pathlib.Path(name)
    folder.mkdir(exist_ok=True)
    (folder / str(os.getpid())).touch()
    deadline = time.monotonic() + 60
    while len(list(folder.iterdir())) < 2 and time.monotonic() < deadline:
        time.sleep(0.01)
    return len(list(folder.iterdir())) == 2
"""


def outcomes(job):
    return {test.id.partition("::")[2] or test.id: (test.outcome, test.cause) for test in job.tests.values()}


def test_tests_run_side_by_side_and_waivers_hold(harness):
    source = """
        import pytest
        from meeting import meet
        def test_left(worker_id): assert meet("here") and worker_id == "gw0"
        def test_right(worker_id): assert meet("here") and worker_id == "gw1"
        def test_skip(): raise SystemExit
        def test_xfail(): assert 0
    """
    files = {"meeting.py": MEET, "tests/test_a.py": source, "tests/test_b.py": "import nothing_at_all"}
    harness.commit(WITH_XDIST | files)
    waivers = (WaiverRule(pattern="*test_skip"), WaiverRule(pattern="*test_xfail", marker="XFAIL"))
    job = harness.run(entry("test_a.py", waivers=waivers), "test_b.py", args=TWO)

    assert job.report.complete and outcomes(job) == {
        "test_left": ("passed", None),
        "test_right": ("passed", None),
        "test_skip": ("waived", None),
        "test_xfail": ("waived", None),
        "test_b.py": ("failed", "unknown"),
    }
    assert [one.outcome for one in job.report.entries] == ["passed", "failed"]


@pytest.mark.parametrize("dist", ["load", pytest.param("loadfile", marks=pytest.mark.slow)])
def test_a_crash_or_a_hang_costs_only_its_own_test(harness, dist):
    crashing = """
        import ctypes, os
        def test_crash():
            open(os.environ["NOTES"] + "/crashes", "a").write("x")
            ctypes.string_at(0)
        def test_after_crash(): pass
    """
    hanging = "import time\ndef test_hang(): time.sleep(600)\ndef test_after_hang(): pass\n"
    harness.commit(WITH_XDIST | {"tests/test_a.py": crashing, "tests/test_b.py": hanging})
    job = harness.run("test_a.py", entry("test_b.py", timeout_seconds=3), args=(*TWO, "--dist", dist))

    assert outcomes(job) == {
        "test_crash": ("failed", "crash"),
        "test_after_crash": ("passed", None),
        "test_hang": ("failed", "timeout"),
        "test_after_hang": ("passed", None),
    }
    crash, hang = job.tests["test_a.py::test_crash"], job.tests["test_b.py::test_hang"]
    assert "SIGSEGV" in crash.message and "in test_crash" in crash.details and "in test_hang" in hang.details
    assert (harness.notes / "crashes").read_text() == "x"


@pytest.mark.slow
def test_other_ways_to_end_a_worker_are_blamed_on_their_tests(harness):
    source = """
        import os, time, pytest
        def test_with_a_child():
            if not os.fork():
                time.sleep(600)
            os._exit(3)
        def test_exit(): pytest.exit("enough", returncode=0)
        def test_memory(): raise MemoryError
        def test_fine(): pass
    """
    harness.commit(WITH_XDIST | {"tests/test_a.py": source, "tests/test_b.py": "import os\nos._exit(4)"})
    job = harness.run("test_a.py", "test_b.py", args=TWO)

    crashes = ("test_with_a_child", "test_exit", "test_memory", "test_b.py")
    assert outcomes(job) == {**dict.fromkeys(crashes, ("failed", "crash")), "test_fine": ("passed", None)}


@pytest.mark.slow
def test_pytest_timeout_ends_a_worker_with_a_timeout(harness, monkeypatch):
    monkeypatch.setenv("PYTHONPATH", str(Path(sys.prefix, "pytest-plugins")))
    source = "import time\ndef test_hang(): time.sleep(600)\ndef test_fine(): pass"
    harness.commit(WITH_XDIST | {"tests/test_a.py": source})
    others = [f"-pno:{name}" for name in ("flaky", "asyncio-cooperative", "rerunfailures", "pytest-retry")]
    parallel = ("-nauto", "--maxprocesses=2", "--dist=worksteal")
    job = harness.run("test_a.py", args=(*parallel, *others, "--timeout=3", "--timeout-method=thread"))

    assert outcomes(job) == {"test_hang": ("failed", "timeout"), "test_fine": ("passed", None)}


def test_a_retry_repeats_what_ran_beside_the_failure(harness):
    victim = """
        import sys
        from meeting import meet
        def test_victim(): assert not ("test_b" in sys.modules and meet("port")), "the port is taken"
    """
    neighbour = "from meeting import meet\ndef test_neighbour(): meet('port')"
    harness.commit(WITH_XDIST | {"meeting.py": MEET, "tests/test_a.py": victim, "tests/test_b.py": neighbour})
    job = harness.run("test_a.py", "test_b.py", args=TWO, retry_seconds=600)

    failure = job.tests["test_a.py::test_victim"]
    assert (failure.outcome, failure.attempts, failure.trial.ever_passed) == ("failed", 2, False)


@pytest.mark.slow
def test_a_flake_is_excused(harness):
    source = """
        import os
        def test_other(): pass
        def test_flake():
            first = not os.path.exists(note := os.environ["NOTES"] + "/ran")
            open(note, "a").write(os.environ["PYTEST_XDIST_WORKER"] + "\\n")
            assert not first
    """
    harness.commit(WITH_XDIST | {"tests/test_a.py": source})
    job = harness.run("test_a.py", args=TWO, retry_seconds=600)

    assert job.tests["test_a.py::test_flake"].outcome == "flaky"
    assert harness.note("ran") == ["gw1"] * 4


@pytest.mark.slow
def test_the_merge_base_and_a_second_run_give_a_failure_the_same_predecessors(harness):
    def tests(*names):
        bodies = {"polluter": "seen.append(1)", "victim": "assert not seen"}
        lines = (f"def test_{name}(): {bodies.get(name, 'pass')}\n" for name in names)
        return {"tests/test_a.py": "seen = []\n" + "".join(lines)}

    # With this few tests, xdist deals them out in turn. So one test less changes who follows whom.
    harness.commit(WITH_XDIST | tests("polluter", "added", "victim"))
    failure = harness.run("test_a.py", args=TWO).tests["test_a.py::test_victim"]
    harness.commit(tests("polluter", "victim"))

    def again(**fields):
        return harness.run("test_a.py", args=TWO, **fields).tests[failure.id].outcome

    assert failure.outcome == "failed"
    assert again() == "passed"
    assert again(compared=(failure,), stop_after=(failure.id,)) == "failed"
    assert again(earlier_failures=(failure,), retry_seconds=600) == "failed"


@pytest.mark.parametrize(
    ("source", "args", "words"),
    [
        ("@pytest.mark.parametrize('n', [os.getpid()])\ndef test_it(n): pass", TWO, "different tests"),
        ("def test_it(): pass", (*TWO, "--dist=each"), "`--dist each` is not supported"),
        ("def test_it(): pass", (*TWO, "-p", "fails_session"), "exited with status 1"),
    ],
    ids=["random parameters", "each", "controller's hook"],
)
def test_a_session_that_pytest_would_fail_is_an_error(harness, source, args, words):
    plugin = """
        def pytest_sessionfinish(session):
            if not hasattr(session.config, "workerinput"):
                session.exitstatus = 1
    """
    harness.commit(
        WITH_XDIST | {"tests/test_a.py": f"import os, pytest\n{source}", "fails_session.py": plugin}
    )
    (only,) = harness.run("test_a.py", args=args).report.entries

    assert only.outcome == "error" and words in only.message
