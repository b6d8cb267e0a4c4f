"""On the merge base, a failed test gets the predecessors and as many tries as it had with the change."""

import pytest

from pipelines.worker.protocol.spec_and_report import TestReport, Trial
from tests.pipelines.worker.job_harness import entry
from tests.pipelines.worker.supervisor.test_retries import COUNT_RUNS, results, runs

FILES = {
    "lib.py": "registry = {}",
    "tests/conftest.py": COUNT_RUNS,
    "tests/test_a.py": "import lib\ndef test_registers(): lib.registry['fp8'] = 1",
    "tests/test_b.py": """
        import lib, pytest
        state = []
        def test_needs_another_file(): assert lib.registry
        def test_fills(): state.append(1)
        def test_needs_its_file(): assert state
        def test_steady(): pass
        def test_broken(): assert False
        def test_flaky(turn): assert turn == 1
        @pytest.mark.parametrize("n", ["old"])
        def test_cases(n): pass
        def test_later(): pass
    """,
    "tests/test_c.py": "def test_isolated(): pass",
}


@pytest.fixture(scope="class")
def job(shared_harness):
    shared_harness.commit(FILES)
    scopes = dict.fromkeys(("needs_another_file", "needs_its_file", "steady", "broken"), "test") | {
        "flaky": "job"
    }
    compared = tuple(
        TestReport(id=f"test_b.py::test_{name}", outcome="failed", attempts=2, trial=Trial(scope=scope))
        for name, scope in scopes.items()
    )
    stop_after = (*(test.id for test in compared), "test_b.py::test_cases[new]")
    entries = ("test_a.py", "test_b.py", entry("test_c.py", isolated=True))
    return shared_harness.run(*entries, compared=compared, stop_after=stop_after)


class TestOneTrial:
    def test_each_test_is_tried_as_often_as_it_was_with_the_change(self, job):
        found = results(job)

        assert found["test_steady"] == ("passed", 2)
        assert found["test_broken"] == ("failed", 2)
        assert found["test_flaky"] == ("flaky", 2)

    def test_a_failure_for_lack_of_predecessors_does_not_count(self, job):
        assert results(job)["test_needs_another_file"] == results(job)["test_needs_its_file"] == ("passed", 2)

    def test_each_test_says_what_it_needs_in_order_to_pass(self, job):
        names = ("steady", "needs_its_file", "needs_another_file")
        assert [job.tests[f"test_b.py::test_{name}"].trial.scope for name in names] == ["test", "file", "job"]

    def test_nothing_runs_after_the_last_test_asked_about(self, job, shared_harness):
        assert runs(shared_harness, "test_cases[old]") == 1
        assert results(job)["test_later"][0] == job.entries["test_c.py"].outcome == "deselected"
        assert not (shared_harness.notes / "test_isolated").exists()
