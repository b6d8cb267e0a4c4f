"""Runs that ask a question of their own: repeats, probes, and just these tests."""

from pipelines.worker.protocol.spec_and_report import WaiverRule
from tests.pipelines.worker.job_harness import entry
from tests.pipelines.worker.supervisor.test_retries import COUNT_RUNS, results


def test_a_repeated_test_fails_if_any_round_does(harness):
    source = """
        import pytest
        def test_fixed(): pass
        def test_flake(turn): assert turn != 2, f"turn {turn}"
        def test_shy(turn):
            if turn == 3:
                pytest.skip()
        def test_waived(): pass
    """
    harness.commit({"tests/conftest.py": COUNT_RUNS, "tests/test_a.py": source})
    repeated = entry("test_a.py", repeat=3, waivers=(WaiverRule(pattern="*::test_waived"),))
    job = harness.run(repeated, entry("test_a.py::test_fixed", repeat=3), retry_seconds=600)

    assert results(job) == {
        "test_fixed": ("passed", 3),
        "test_flake": ("failed", 3),
        "test_shy": ("skipped", 3),
        "test_waived": ("waived", 1),
    }
    assert job.entries["test_a.py"].message == "AssertionError: turn 2 (failed 1 of 3)"
    assert job.entries["test_a.py::test_fixed"].outcome == "passed"
    assert len(harness.note("test_flake")) == len(set(harness.note("test_flake"))) == 3


def test_a_stop_between_rounds_keeps_failures_and_shows_no_pass(harness):
    source = """
        import os, threading
        def test_holds(turn):
            if turn == 2:
                print("yes", file=open(os.environ["NOTES"] + "/held", "w"), flush=True)
                threading.Event().wait()
        def test_fails(): assert False, "no"
    """
    harness.commit({"tests/conftest.py": COUNT_RUNS, "tests/test_a.py": source})
    job = harness.start(entry("test_a.py::test_holds", repeat=5), entry("test_a.py::test_fails", repeat=5))
    harness.note("held")
    harness.executor.cancel(job)

    assert [e.message for e in harness.finish(job).report.entries] == ["AssertionError: no (failed 1 of 1)"]


def test_a_probe_runs_only_waived_tests_and_tells_the_truth_about_them(harness):
    source = "def test_mended(): pass\ndef test_flake(turn): assert turn > 1\ndef test_unwaived(): pass"
    files = {"tests/a/test_a.py": source, "tests/a/test_broken.py": "1 / 0", "tests/a/test_other.py": "1 / 0"}
    harness.commit(files | {"tests/conftest.py": COUNT_RUNS})
    rules = (
        WaiverRule(pattern="a/test_a.py::test_mended"),
        WaiverRule(pattern="a/test_a.py::test_fl*", marker="XFAIL"),
        WaiverRule(pattern="a/test_broken.py::test_b"),
    )
    entries = [entry(text, waivers=rules, probe=True) for text in ("a", "a/test_a.py -k unwaived")]
    job = harness.run(*entries, retry_seconds=600)

    assert results(job) == {
        "test_mended": ("passed", 1),
        "test_flake": ("failed", 1),
        "a/test_broken.py": ("failed", 1),
    }
    assert job.entries["a/test_a.py -k unwaived"].outcome == "deselected"
    assert not (harness.notes / "test_unwaived").exists()


def test_run_only_runs_just_its_tests_in_its_order_and_lists_the_others(harness):
    source = """
        import pytest
        @pytest.mark.parametrize("n", [1, 10])
        def test_a(n): pass
        def test_ab(): pass
        @pytest.mark.parametrize("n", ["*", 2])
        def test_b(n): pass
    """
    harness.commit({"tests/test_a.py": source, "tests/test_b.py": "def test_c(): pass"})
    wanted = ("test_a.py::test_b[*]", "test_a.py::test_a")
    job = harness.run(entry("test_a.py", run_only=wanted), entry("test_b.py", run_only=()))

    assert [(test.id.partition("::")[2], test.outcome) for test in job.entries["test_a.py"].tests] == [
        ("test_b[*]", "passed"),
        ("test_a[1]", "passed"),
        ("test_a[10]", "passed"),
        ("test_ab", "deselected"),
        ("test_b[2]", "deselected"),
    ]
    assert job.entries["test_b.py"].outcome == "deselected"
