"""A failure gets a fair trial, and only a flake gets away."""

import pytest

from pipelines.worker.protocol.codec import read_report
from pipelines.worker.protocol.spec_and_report import KnownFlake, TestReport, Trial, WaiverRule
from tests.pipelines.worker.job_harness import entry

# `turn` counts a test's runs across processes, and notes each run's process.
COUNT_RUNS = """
    import os, pathlib, pytest

    @pytest.fixture(autouse=True)
    def turn(request):
        path = pathlib.Path(os.environ["NOTES"], request.node.name)
        with path.open("a") as file:
            print(os.getpid(), file=file)
        return len(path.read_text().split())
"""
MIXED = """
    import os, pathlib, pytest
    state = []

    def test_polluter(): state.append(1)
    def test_victim(): assert not state
    def test_flake(turn): assert turn > 1, f"turn {turn}"
    def test_known_flake(turn): assert turn % 2 == 0, "known"
    def test_every_other_time(turn): assert turn % 2 == 0, "odd"
    def test_skips_later(turn):
        assert turn > 1, "not skipped"
        pytest.skip()
    def test_cold_cache():
        cache = pathlib.Path("cache")
        was_cold = not cache.exists()
        cache.touch()
        assert not was_cold
    def test_edited(turn): assert turn > 1, "edited"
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


def scopes(job):
    return {name.rpartition("::")[2]: t.trial.scope for name, t in job.tests.items() if t.outcome == "failed"}


def runs(harness, test):
    return len(harness.note(test))


class TestOneFile:
    @pytest.fixture(scope="class")
    @classmethod
    def job(cls, shared_harness):
        shared_harness.commit({"tests/conftest.py": COUNT_RUNS, "tests/test_a.py": MIXED})
        rule = WaiverRule(pattern="*::test_waived", marker="XFAIL")
        return shared_harness.run(
            "test_a.py::test_polluter",
            entry("test_a.py", waivers=(rule,)),
            "test_a.py::test_flake",
            retry_seconds=600,
            unexcused=("test_a.py::test_edited",),
            known_flakes=(
                KnownFlake(test="test_a.py::test_known_flake", signature="AssertionError: known"),
                KnownFlake(test="test_a.py::test_every_other_time", signature="AssertionError: another"),
            ),
        )

    def test_three_passes_in_a_row_make_a_flake_that_keeps_its_first_failure(self, job):
        flake = job.tests["test_a.py::test_flake"]

        assert (flake.outcome, flake.attempts, flake.cause) == ("flaky", 4, None)
        assert flake.message == "AssertionError: turn 1"
        assert "assert 1 > 1" in flake.details
        assert "assert 1 &gt; 1" in (job.folder / "junit.xml").read_text()

    def test_one_pass_excuses_only_a_flake_that_is_known_with_that_signature(self, job):
        assert results(job)["test_known_flake"] == ("flaky", 2)
        assert results(job)["test_every_other_time"] == ("failed", 3)
        assert job.tests["test_a.py::test_every_other_time"].trial.ever_passed

    def test_every_entry_that_holds_a_flake_is_amended(self, job):
        assert job.outcomes("test_a.py")["test_a.py::test_flake"] == "flaky"
        assert job.entries["test_a.py::test_flake"].outcome == "passed"

    def test_pollution_is_not_taken_for_a_flake(self, job):
        assert results(job)["test_victim"] == ("failed", 2)
        assert results(job)["test_polluter"] == ("passed", 1)

    def test_a_retry_does_not_meet_the_file_that_the_failure_left(self, job):
        assert results(job)["test_cold_cache"] == ("failed", 3)

    def test_a_skip_on_retry_is_no_pass(self, job):
        assert results(job)["test_skips_later"] == ("failed", 2)

    def test_an_edited_test_is_not_excused(self, job):
        assert results(job)["test_edited"] == ("failed", 1)

    def test_nothing_after_the_last_failure_runs_again(self, job, shared_harness):
        assert runs(shared_harness, "test_waived") == runs(shared_harness, "test_last") == 1

    def test_a_failure_says_whether_it_needs_its_file(self, job):
        assert (scopes(job)["test_cold_cache"], scopes(job)["test_victim"]) == ("test", "file")


class TestSeveralFiles:
    @pytest.fixture(scope="class")
    @classmethod
    def job(cls, shared_harness):
        files = {
            "lib.py": "seen = []",
            "tests/conftest.py": COUNT_RUNS,
            "tests/test_a.py": "import lib\ndef test_leaks(): lib.seen.append(1)",
            "tests/test_b.py": "import lib\ndef test_victim(): assert not lib.seen",
            "tests/test_c.py": "import os\ndef test_of_import(): assert 'DIRT' not in os.environ, 'dirt'",
            "tests/test_d.py": "import os\nos.environ['DIRT'] = '1'\ndef test_dirty(): pass",
            "tests/test_e.py": "1 / 0",
        }
        shared_harness.commit(files)
        return shared_harness.run(".", retry_seconds=600)

    def test_pollution_by_another_files_test_or_import_is_replayed(self, job):
        assert results(job)["test_victim"] == results(job)["test_of_import"] == ("failed", 2)
        assert scopes(job) == {"test_victim": "job", "test_of_import": "job", "test_e.py": "test"}

    def test_a_file_that_fails_to_import_is_not_excused(self, job):
        assert results(job)["test_e.py"] == ("failed", 2)


def test_a_failure_that_repeats_with_its_file_needs_no_longer_replay_nor_do_others_like_it(harness):
    files = {
        "tests/conftest.py": COUNT_RUNS,
        "tests/test_a.py": "def test_slow(): pass",
        "tests/test_b.py": "def test_first(): 1 / 0\ndef test_alike(): 1 / 0",
        "tests/test_c.py": "def test_elsewhere(): 1 / 0",
    }
    harness.commit(files)
    job = harness.run(".", retry_seconds=600)

    assert [runs(harness, f"test_{name}") for name in ("slow", "first", "alike", "elsewhere")] == [1, 2, 1, 1]
    assert scopes(job) == {"test_first": "test", "test_alike": "job", "test_elsewhere": "job"}


def test_many_different_failures_are_retried_alone_and_a_flake_among_them_is_still_found(harness):
    broken = "".join(f"def test_{n}(): assert {n} < 0\n" for n in range(22))
    files = {
        "tests/conftest.py": COUNT_RUNS,
        "tests/test_a.py": "def test_flake(turn): assert turn > 1",
        "tests/test_b.py": f"def test_slow(): pass\n{broken}",
    }
    harness.commit(files)
    job = harness.run(".", retry_seconds=600)

    assert (results(job)["test_flake"][0], runs(harness, "test_slow")) == ("flaky", 1)
    assert {results(job)[f"test_{n}"] for n in range(22)} == {("failed", 2)}
    first, last = (job.tests[f"test_b.py::test_{n}"] for n in (0, 21))
    assert ">   def test_0" in first.details
    assert last.details.startswith("Traceback") and last.details.endswith(
        "\nE   AssertionError: assert 21 < 0"
    )


def test_once_fifteen_different_failures_have_repeated_the_rest_are_not_retried(harness):
    broken = "".join(f"def test_{n}(): assert {n} < 0\n" for n in range(17))
    harness.commit({"tests/test_a.py": broken, "tests/test_b.py": "def test_b(): pass"})
    job = harness.run(".", retry_seconds=600)

    assert [results(job)[f"test_{n}"] for n in range(17)] == [("failed", 2)] * 15 + [("failed", 1)] * 2


def test_cases_of_one_test_whose_errors_differ_in_numbers_are_retried_once(harness):
    source = "import pytest\n@pytest.mark.parametrize('n', [1, 2])\ndef test_a(n): assert n == 0"
    harness.commit({"tests/test_a.py": source})

    assert list(results(harness.run("test_a.py", retry_seconds=600)).values()) == [
        ("failed", 2),
        ("failed", 1),
    ]


def test_a_retry_is_not_failed_by_a_shared_fixture_that_ends_early(harness):
    source = """
        import pytest
        @pytest.fixture(scope="module")
        def covered():
            names = set()
            yield names
            assert names == {"add", "mul"}
        def test_add(covered, turn): covered.add("add"); assert turn > 1
        def test_mul(covered): covered.add("mul")
    """
    harness.commit({"tests/conftest.py": COUNT_RUNS, "tests/test_a.py": source})

    assert results(harness.run("test_a.py", retry_seconds=600))["test_add"] == ("flaky", 4)


def test_a_flaky_crash_hides_no_pollution_across_it(harness):
    source = """
        import os
        state = []
        def test_pollutes(): state.append(1)
        def test_crashes_once(turn): turn > 1 or os._exit(1)
        def test_victim(): assert not state
    """
    harness.commit({"tests/conftest.py": COUNT_RUNS, "tests/test_a.py": source})
    job = harness.run("test_a.py", retry_seconds=600)

    assert [outcome for outcome, _ in results(job).values()] == ["passed", "flaky", "failed"]


def test_a_crash_and_a_failure_after_it_are_each_retried_in_their_own_process(harness):
    harness.commit({"tests/conftest.py": COUNT_RUNS, "tests/test_b.py": CRASHES})
    job = harness.run("test_b.py", retry_seconds=600)

    assert results(job) == {"test_crashes_once": ("flaky", 4), "test_after_the_crash": ("flaky", 4)}
    # Only the crash's first try goes on to the other test.
    assert len(set(harness.note("test_crashes_once")) & set(harness.note("test_after_the_crash"))) == 1


def test_a_file_left_by_an_earlier_process_is_there_again_in_the_retry(harness):
    leaves, reads = (
        "def test_leaves(): open('left', 'w')",
        "import os\ndef test_reads(): assert not os.path.exists('left')",
    )
    harness.commit({"tests/test_a.py": leaves, "tests/test_b.py": reads})
    job = harness.run("test_a.py", entry("test_b.py", isolated=True), retry_seconds=600)

    assert results(job)["test_reads"] == ("failed", 2)


@pytest.mark.parametrize(
    ("setup", "spoil"),
    [
        ("echo cold > state", "state.write_text('warm')"),
        ("echo cold > state", "state.unlink()"),
        ('echo cold > "$NOTES/state"; ln -s "$NOTES/state" state; sleep 600 &', "state.write_text('warm')"),
    ],
    ids=["changed", "removed", "held by a server"],
)
def test_what_the_set_up_made_is_made_again_if_a_failure_may_have_changed_it(harness, setup, spoil):
    source = f"""
        import pathlib
        def test_it():
            state = pathlib.Path("state")
            was_cold = state.exists() and state.read_text() == "cold\\n"
            {spoil}
            assert not was_cold
    """
    harness.commit({"tests/test_a.py": source})

    assert results(harness.run("test_a.py", setup=setup, retry_seconds=600)) == {"test_it": ("failed", 2)}


def test_a_failure_stands_if_the_set_up_cannot_be_repeated(harness):
    source = "def test_it(turn): open('made', 'w').write('changed'); assert turn > 1"
    harness.commit({"tests/conftest.py": COUNT_RUNS, "tests/test_a.py": source})
    job = harness.run("test_a.py", setup='mkdir "$NOTES/once"; touch made', retry_seconds=600)

    assert (results(job), job.report.error) == ({"test_it": ("failed", 1)}, None)


def test_the_artifacts_of_a_job_with_a_flake_are_those_of_its_first_run(harness):
    source = "def test_flake(turn): assert turn > 1\ndef test_writes(): open('out.txt', 'w')"
    harness.commit({"tests/conftest.py": COUNT_RUNS, "tests/test_a.py": source})
    job = harness.run("test_a.py", artifacts=("out.txt",), retry_seconds=600)

    assert (job.entries["test_a.py"].outcome, job.report.artifacts) == ("passed", ("out.txt",))


class TestALaterJob:
    @pytest.fixture(scope="class")
    @classmethod
    def job(cls, shared_harness):
        source = """
            import pytest
            def test_two_passes_kept(): pass
            def test_edited(): pass
            def test_fails_again(turn): assert turn == 1
            def test_skips(): pytest.skip()
        """
        files = {
            "tests/conftest.py": COUNT_RUNS,
            "tests/test_a.py": source,
            "tests/test_b.py": "def test_b(): pass",
        }
        shared_harness.commit(files)
        passes = {"test_two_passes_kept": 2, "test_edited": 0, "test_fails_again": 0, "test_skips": 0}
        flake_rules = {f"test_a.py::{name}": Trial(passes=count) for name, count in passes.items()}
        earlier = tuple(
            TestReport(id=name, outcome="failed", message=f"once in {name}", trial=trial)
            for name, trial in {**flake_rules, "test_b.py": Trial()}.items()
        )
        # No time is set aside for retries.
        return shared_harness.run(".", earlier_failures=earlier, unexcused=("test_a.py::test_edited",))

    def test_it_keeps_the_earlier_passes(self, job):
        assert results(job)["test_two_passes_kept"] == ("flaky", 1)

    def test_it_has_no_time_limit_and_excuses_an_edited_test_too(self, job):
        assert results(job)["test_edited"] == ("flaky", 3)

    def test_one_pass_or_a_skip_erases_no_failure(self, job):
        assert results(job)["test_fails_again"][0] == results(job)["test_skips"][0] == "failed"

    def test_a_file_that_failed_to_import_is_tried_through_its_first_test(self, job):
        assert results(job)["test_b"] == ("flaky", 3)


@pytest.mark.parametrize(("fails_at", "outcome"), [(2, "failed"), (4, "passed")])
def test_a_command_that_failed_earlier_must_pass_three_times(harness, fails_at, outcome):
    command = f'echo x >> "$NOTES/runs"; test $(wc -l < "$NOTES/runs") -ne {fails_at}'
    job = harness.run(
        run=command, earlier_failures=(TestReport(id="CPU-Build", outcome="failed", message="once"),)
    )

    assert (job.entries["CPU-Build"].outcome, runs(harness, "runs")) == (outcome, min(fails_at, 3))


def test_retries_keep_to_their_budget(harness):
    slow = "import time\ndef test_long(): time.sleep(0.6)\ndef test_behind_it(): assert False"
    hanging = "import threading\ndef test_hangs_later(turn): assert turn > 1; threading.Event().wait()"
    harness.commit({"tests/conftest.py": COUNT_RUNS, "tests/test_a.py": slow, "tests/test_b.py": hanging})
    job = harness.run("test_b.py", "test_a.py", retry_seconds=0.5)

    assert results(job)["test_behind_it"] == results(job)["test_hangs_later"] == ("failed", 1)
    assert job.tests["test_b.py::test_hangs_later"].cause == "unknown"
    assert "test_behind_it: no time is left to retry it" in job.log
    assert "the time for retries has run out" in job.log
    assert job.report.complete


def test_a_stop_during_the_retries_loses_no_failure(harness):
    source = """
        import os, threading
        def test_a(turn):
            assert turn > 1
            print("yes", file=open(os.environ["NOTES"] + "/retrying", "w"), flush=True)
            threading.Event().wait()
    """
    harness.commit({"tests/conftest.py": COUNT_RUNS, "tests/test_a.py": source})
    job = harness.start("test_a.py", retry_seconds=600)
    harness.note("retrying")

    assert [entry.outcome for entry in read_report(harness.executor.output(job)).entries] == ["failed"]
    harness.executor.cancel(job)
    assert results(harness.finish(job)) == {"test_a": ("failed", 1)}


def test_a_flake_does_not_hide_an_exit_that_no_test_explains(harness):
    conftest = COUNT_RUNS + "\n    def pytest_sessionfinish(session): session.exitstatus = 1"
    harness.commit({"tests/conftest.py": conftest, "tests/test_a.py": "def test_a(turn): assert turn > 1"})
    job = harness.run("test_a.py", retry_seconds=600)

    assert (job.entries["test_a.py"].outcome, results(job)) == ("error", {"test_a": ("flaky", 4)})
