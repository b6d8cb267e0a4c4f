"""A job agrees with pytest's own verdict, whatever real plugins, hooks and fixtures decide."""

import subprocess
import sys
from pathlib import Path

import pytest

from tests.pipelines.worker.job_harness import QUICK_PYTEST, entry
from tests.pipelines.worker.supervisor.test_retries import COUNT_RUNS, results, runs

COUNTS = "import pytest, time\ncalls = []\ndef tries(): calls.append(1); return len(calls)\n"


PLUGINS = ("flaky", "asyncio-cooperative", "rerunfailures", "pytest-retry", "timeout")


@pytest.fixture(autouse=True)
def plugins(monkeypatch):
    """Offer the plugins of `tests/pytest-plugins.txt`, which `make test` installs."""
    folder = Path(sys.prefix, "pytest-plugins")
    assert folder.is_dir(), "run `make test` once"
    monkeypatch.setenv("PYTHONPATH", str(folder))


def only(plugin):
    """Give a pytest.ini that loads no other plugin."""
    return QUICK_PYTEST + "".join(f"  -p no:{other}\n" for other in PLUGINS if other != plugin)


def run_both(harness, source, *, plugin=None, conftest=""):
    """Run the tests in a job and under plain pytest, check that they agree, and give the job."""
    harness.commit(
        {"pytest.ini": only(plugin), "tests/conftest.py": conftest, "tests/test_a.py": COUNTS + source}
    )
    job = harness.run("test_a.py", retry_seconds=600)
    plain = subprocess.run([sys.executable, "-m", "pytest"], cwd=harness.repository, capture_output=True)

    assert (job.entries["test_a.py"].outcome == "passed") == (plain.returncode == 0), job.log
    return job


@pytest.mark.parametrize("flag", ["shouldfail", "shouldstop"])
def test_a_test_that_stops_the_session_puts_its_entry_in_error(harness, flag):
    job = run_both(harness, f"def test_a(request): request.session.{flag} = 'GPU leak'\ndef test_b(): pass")

    assert job.entries["test_a.py"].outcome == "error"
    assert "GPU leak" in job.entries["test_a.py"].message


def test_a_stop_after_a_failure_leaves_no_test_unrun(harness):
    conftest = "def pytest_exception_interact(node): node.session.shouldstop = 'one is enough'"
    job = run_both(harness, "def test_a(): 1 / 0\ndef test_b(): pass", conftest=conftest)

    assert [outcome for outcome, _ in results(job).values()] == ["failed", "passed"]


def test_a_failure_that_a_fixture_counts_is_not_hidden_by_a_flake(harness):
    leak = """
    @pytest.fixture(scope="session", autouse=True)
    def leak(request):
        yield
        request.session.testsfailed += 1
    """
    job = run_both(harness, "def test_a(turn): assert turn > 1", conftest=COUNT_RUNS + leak)

    assert (job.entries["test_a.py"].outcome, results(job)["test_a"][0]) == ("error", "flaky")


def test_a_session_timeout_puts_every_entry_of_the_process_in_error(harness):
    files = {
        "tests/test_a.py": "import time\ndef test_a(): time.sleep(0.3)",
        "tests/test_b.py": "def test_b(): pass",
    }
    harness.commit({"pytest.ini": only("timeout") + "session_timeout = 0.1", **files})
    job = harness.run("test_a.py", "test_b.py")

    assert [entry.outcome for entry in job.report.entries] == ["error", "error"]
    assert "session-timeout" in job.entries["test_b.py"].message


@pytest.mark.parametrize("method", ["signal", "thread"])
def test_pytest_timeout_is_a_timeout_and_is_not_retried(harness, method):
    options = only("timeout") + f"timeout_method = {method}"
    source = (
        "import pytest, time\n@pytest.mark.timeout(0.3)\ndef test_a(): time.sleep(60)\ndef test_b(): pass"
    )
    harness.commit({"pytest.ini": options, "tests/conftest.py": COUNT_RUNS, "tests/test_a.py": source})
    job = harness.run(entry("test_a.py"), retry_seconds=600)

    assert [test.cause or test.outcome for test in job.tests.values()] == ["timeout", "passed"]
    assert runs(harness, "test_a") == 1


@pytest.mark.parametrize(
    ("plugin", "decorator"),
    [
        ("rerunfailures", "@pytest.mark.flaky(reruns=1)"),
        ("pytest-retry", "@pytest.mark.flaky(retries=1)"),
        ("flaky", "from flaky import flaky\n@flaky"),
    ],
)
def test_a_plugins_later_pass_is_a_flake_and_its_last_failure_a_failure(harness, plugin, decorator):
    source = f"{decorator}\ndef test_a(): assert tries() > 1, 'too early'\n{decorator}\ndef test_b(): 1 / 0"
    job = run_both(harness, source, plugin=plugin)

    assert [(test.outcome, test.message) for test in job.tests.values()] == [
        ("flaky", "AssertionError: too early"),
        ("failed", "ZeroDivisionError: division by zero"),
    ]


def test_a_failed_subtest_fails_its_test_unless_a_rerun_passes(harness):
    source = """
@pytest.mark.flaky(reruns=1)
def test_a(subtests):
    with subtests.test(): assert tries() > 1
def test_b(subtests):
    with subtests.test(): 1 / 0
    with subtests.test(): pass
"""
    job = run_both(harness, source, plugin="rerunfailures")

    assert [outcome for outcome, _ in results(job).values()] == ["flaky", "failed"]
    assert job.entries["test_a.py"].message == "ZeroDivisionError: division by zero"


def test_a_plugin_with_its_own_loop_runs_the_tests(harness):
    mark = "@pytest.mark.asyncio_cooperative\nasync def"
    source = f"{mark} test_a(): pass\n{mark} test_b(): 1 / 0\ndef test_c(): pass"
    job = run_both(harness, source, plugin="asyncio-cooperative")

    assert [outcome for outcome, _ in results(job).values()] == ["passed", "failed", "passed"]


def test_a_loop_that_bypasses_pytests_protocol_is_followed_by_its_reports(harness):
    conftest = """
        from _pytest.runner import runtestprotocol
        def pytest_runtestloop(session):
            for item in reversed(session.items):
                runtestprotocol(item)
            return True
    """
    job = run_both(harness, "def test_a(): assert tries() == 2\ndef test_b(): tries()", conftest=conftest)

    assert results(job) == {"test_a": ("passed", 1), "test_b": ("passed", 1)}
