"""A failure is tried again, and only a flake gets away."""

import pytest

from pipelines.worker.codec import read_report
from pipelines.worker.protocol import TestReport, WaiverRule
from pipelines.worker.suite.retries import tries_for
from tests.pipelines.worker.bench import entry

# `turn` counts a test's runs across processes, and notes each run's process.
TURNS = """
    import os, pathlib, pytest

    @pytest.fixture(autouse=True)
    def turn(request):
        path = pathlib.Path(os.environ["NOTES"], request.node.name)
        with path.open("a") as file:
            print(os.getpid(), file=file)
        return len(path.read_text().split())
"""
MIXED = """
    import os, pytest
    state = []

    def test_polluter(): state.append(1)
    def test_victim(): assert not state
    def test_flake(turn): assert turn > 1, f"turn {turn}"
    def test_stubborn_flake(turn): assert turn > 2
    def test_skips_later(turn):
        assert turn > 1
        pytest.skip()
    def test_edited(turn): assert turn > 1
    def test_waived(): assert False
    def test_last(): pass
"""
CRASHES = """
    import os
    def test_crashes_once(turn):
        if turn == 1:
            os._exit(1)
    def test_after_the_crash(turn): assert turn > 1
"""


def results(job):
    return {name.rpartition("::")[2]: (test.outcome, test.attempts) for name, test in job.tests.items()}


class TestOneJob:
    @pytest.fixture(scope="class")
    @classmethod
    def job(cls, shared_bench):
        files = {
            "tests/conftest.py": TURNS,
            "tests/test_a.py": MIXED,
            "tests/test_b.py": CRASHES,
            "tests/test_c.py": "import os\nprint(1, file=open(os.environ['NOTES'] + '/imports', 'a'))\n1 / 0",
        }
        shared_bench.commit(files)
        rule = WaiverRule(pattern="*::test_waived", marker="XFAIL")
        return shared_bench.run(
            "test_a.py::test_polluter",
            entry("test_a.py", waivers=(rule,)),
            "test_a.py::test_flake",
            "test_b.py",
            entry("test_c.py", isolated=True),
            retry_seconds=600,
            unexcused=("test_a.py::test_edited",),
        )

    def test_a_pass_on_retry_is_flaky_and_keeps_the_first_failure(self, job):
        flake = job.tests["test_a.py::test_flake"]

        assert (flake.outcome, flake.attempts, flake.cause) == ("flaky", 2, None)
        assert flake.message == "AssertionError: turn 1"
        assert "assert 1 > 1" in flake.details
        assert results(job)["test_stubborn_flake"] == ("flaky", 3)
        assert "assert 1 &gt; 1" in (job.folder / "junit.xml").read_text()

    def test_every_entry_that_holds_a_flake_is_amended(self, job):
        assert job.outcomes("test_a.py")["test_a.py::test_flake"] == "flaky"
        assert job.entries["test_a.py::test_flake"].outcome == "passed"

    def test_pollution_is_not_taken_for_a_flake(self, job):
        assert results(job)["test_victim"] == ("failed", 3)
        assert results(job)["test_polluter"] == ("passed", 1)

    def test_a_skip_on_retry_is_no_pass(self, job):
        assert results(job)["test_skips_later"] == ("failed", 3)

    def test_one_replay_in_a_new_process_serves_the_files_failures(self, job, shared_bench):
        processes = shared_bench.note("test_polluter")

        assert len(set(processes)) == 3
        assert shared_bench.note("test_victim") == shared_bench.note("test_stubborn_flake") == processes
        assert shared_bench.note("test_last") == processes[:1]

    def test_edited_tests_waived_failures_and_import_errors_are_not_retried(self, job, shared_bench):
        assert results(job)["test_edited"] == results(job)["test_c.py"] == ("failed", 1)
        assert [len(shared_bench.note(name)) for name in ("test_edited", "test_waived", "imports")] == [1] * 3

    def test_a_crash_is_retried_apart_from_what_ran_after_it(self, job, shared_bench):
        assert results(job)["test_crashes_once"] == results(job)["test_after_the_crash"] == ("flaky", 2)
        assert not set(shared_bench.note("test_crashes_once")) & set(
            shared_bench.note("test_after_the_crash")
        )


@pytest.mark.parametrize(
    ("seconds", "cause", "tries"),
    [(300, "unknown", 2), (301, "crash", 1), (600, "unknown", 1), (601, "unknown", 0), (1, "timeout", 0)],
)
def test_the_longer_a_test_took_the_fewer_tries_it_gets(seconds, cause, tries):
    assert (
        tries_for(TestReport(id="test_a.py::test_a", outcome="failed", seconds=seconds, cause=cause)) == tries
    )


def test_pollution_by_another_files_import_is_replayed(bench):
    victim = "import os\ndef test_victim(): assert 'DIRT' not in os.environ"
    polluter = "import os\nos.environ['DIRT'] = '1'\ndef test_b(): pass"
    bench.commit({"tests/test_a.py": victim, "tests/test_b.py": polluter})

    assert results(bench.run("test_a.py", "test_b.py", retry_seconds=600))["test_victim"] == ("failed", 3)


def test_an_edited_test_is_not_excused_by_a_replay_that_passes_through_it(bench):
    source = "def test_edited(turn): assert turn > 1\ndef test_flake(turn): assert turn > 1"
    bench.commit({"tests/conftest.py": TURNS, "tests/test_a.py": source})
    job = bench.run("test_a.py", retry_seconds=600, unexcused=("test_a.py::test_edited",))

    assert results(job) == {"test_edited": ("failed", 1), "test_flake": ("flaky", 2)}


def test_retries_keep_to_their_budget(bench):
    slow = "import time\ndef test_long(): time.sleep(0.6)\ndef test_behind_it(): assert False"
    hanging = "import threading\ndef test_hangs_later(turn): assert turn > 1; threading.Event().wait()"
    bench.commit({"tests/conftest.py": TURNS, "tests/test_a.py": slow, "tests/test_b.py": hanging})
    job = bench.run("test_a.py", "test_b.py", retry_seconds=0.5)

    assert results(job)["test_behind_it"] == results(job)["test_hangs_later"] == ("failed", 1)
    assert job.tests["test_b.py::test_hangs_later"].cause == "unknown"
    assert "test_behind_it: no time is left to retry it" in job.log
    assert "the time for retries has run out" in job.log
    assert job.report.complete


def test_a_stop_during_the_retries_loses_no_failure(bench):
    source = """
        import os, threading
        def test_a(turn):
            assert turn > 1
            print("yes", file=open(os.environ["NOTES"] + "/retrying", "w"), flush=True)
            threading.Event().wait()
    """
    bench.commit({"tests/conftest.py": TURNS, "tests/test_a.py": source})
    job = bench.start("test_a.py", retry_seconds=600)
    bench.note("retrying")

    assert [entry.outcome for entry in read_report(bench.executor.output(job)).entries] == ["failed"]
    bench.executor.cancel(job)
    assert results(bench.finish(job)) == {"test_a": ("failed", 1)}


def test_a_flake_does_not_hide_an_exit_that_no_test_explains(bench):
    conftest = TURNS + "\n    def pytest_sessionfinish(session): session.exitstatus = 1"
    bench.commit({"tests/conftest.py": conftest, "tests/test_a.py": "def test_a(turn): assert turn > 1"})
    job = bench.run("test_a.py", retry_seconds=600)

    assert (job.entries["test_a.py"].outcome, results(job)) == ("error", {"test_a": ("flaky", 2)})
