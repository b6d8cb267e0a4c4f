"""A test that kills or hangs its process costs only itself."""

import pytest

from pipelines.worker.protocol.spec_and_report import WaiverRule
from tests.pipelines.worker.job_harness import entry, is_running

CRASHES = """
    import ctypes, os, resource
    import pytest

    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))

    def test_before(): pass
    def test_segfault(): ctypes.string_at(0)
    def test_exit(): os._exit(0)
    def test_stop(): pytest.exit("enough", returncode=0)
    def test_fork():
        if child := os.fork():
            os.waitpid(child, 0)
    def test_after(): pass
"""
# Like the real one, this context fails every call once it is poisoned.
TORCH = """
    class cuda:
        poisoned = False
        is_initialized = lambda: True

        def synchronize():
            if cuda.poisoned:
                raise RuntimeError("CUDA error: an illegal memory access was encountered")
"""
POISON = """
    import torch

    def test_fails_plainly(): assert False
    def test_poisons():
        torch.cuda.poisoned = True
        torch.cuda.synchronize()
    def test_poisons_unnoticed(): torch.cuda.poisoned = True
    def test_after(): torch.cuda.synchronize()
"""
MEMORY = """
    import os, pathlib, sys
    import pytest

    class OutOfMemoryError(RuntimeError): pass
    hoard = []

    @pytest.fixture(autouse=True)
    def needs_memory():
        assert not hoard

    def test_python():
        hoard.append(1)
        bytearray(2**62)
    def test_torch():
        hoard.append(1)
        raise ValueError("no model") from OutOfMemoryError("Tried to allocate 80.00 GiB")
    def test_killer(): os.kill(os.getpid(), 9)
    def test_handled():
        with pytest.raises(MemoryError):
            bytearray(2**62)
    def test_first_in_line_for_the_killer():
        assert pathlib.Path("/proc/self/oom_score_adj").read_text() == "1000\\n"
"""
HANGS = """
    import os, signal, subprocess, threading
    import pytest

    def test_hangs():
        child = subprocess.Popen(["sleep", "600"], start_new_session=True)
        with open(os.path.join(os.environ["NOTES"], "child"), "w") as file:
            print(child.pid, file=file)
        signal.signal(signal.SIGTERM, signal.SIG_IGN)
        threading.Event().wait()

    def test_after():
        pid = open(os.path.join(os.environ["NOTES"], "child")).read().strip()
        with pytest.raises(ProcessLookupError):
            os.kill(int(pid), 0)
"""


def causes(job):
    return {name.partition("::")[2] or name: test.cause or test.outcome for name, test in job.tests.items()}


def test_a_crash_costs_only_the_test_or_file_that_caused_it(harness):
    harness.commit({"tests/test_a.py": CRASHES, "tests/test_b.py": "import os\nos._exit(0)"})
    rule = WaiverRule(pattern="*::test_stop", marker="XFAIL")
    job = harness.run("test_b.py", entry("test_a.py", waivers=(rule,)))

    assert causes(job) == {
        "test_b.py": "crash",
        "test_before": "passed",
        "test_segfault": "crash",
        "test_exit": "crash",
        "test_stop": "waived",
        "test_fork": "passed",
        "test_after": "passed",
    }
    segfault = job.tests["test_a.py::test_segfault"]
    assert segfault.message == "Crash: pytest was killed by SIGSEGV"
    assert "in test_segfault" in segfault.details
    assert job.report.complete


def test_a_poisoned_cuda_context_fails_one_test_and_the_rest_get_a_new_process(harness):
    harness.commit({"torch.py": TORCH, "tests/test_a.py": POISON})
    job = harness.run("test_a.py")

    assert causes(job) == {
        "test_fails_plainly": "unknown",
        "test_poisons": "crash",
        "test_poisons_unnoticed": "crash",
        "test_after": "passed",
    }
    assert "illegal memory access" in job.tests["test_a.py::test_poisons_unnoticed"].message


def test_running_out_of_memory_fails_one_test_and_the_rest_get_a_new_process(harness):
    harness.commit({"tests/test_a.py": MEMORY})
    job = harness.run("test_a.py")

    assert list(causes(job).values()) == ["crash", "crash", "crash", "passed", "passed"]
    assert [test.message for test in job.tests.values()][:3] == [
        "MemoryError",
        "ValueError: no model",
        "Crash: pytest was killed by SIGKILL, as when memory runs out",
    ]


def test_a_hang_is_cut_off_with_its_children_and_shows_where_it_hung(harness):
    harness.commit(
        {"tests/test_a.py": HANGS, "tests/test_b.py": "import threading\nthreading.Event().wait()"}
    )
    job = harness.run(entry("test_a.py", timeout_seconds=2), entry("test_b.py", timeout_seconds=0.5))

    assert causes(job) == {"test_hangs": "timeout", "test_after": "passed", "test_b.py": "timeout"}
    assert job.tests["test_a.py::test_hangs"].message == "Timeout: the entry ran past its limit of 2 s"
    assert "in test_hangs" in job.tests["test_a.py::test_hangs"].details
    assert not is_running(harness.note("child")[0])


def test_the_time_limit_is_the_entrys_and_an_entry_that_keeps_passing_it_is_given_up(harness):
    source = "import pytest, time\n@pytest.mark.parametrize('n', range(30))\ndef test_a(n): time.sleep(0.1)"
    harness.commit({"tests/test_a.py": source})
    # The second entry only gives the file's import more time.
    job = harness.run(entry("test_a.py", timeout_seconds=0.35), "test_a.py -k nothing")

    messages = [test.message for test in job.entries["test_a.py"].tests]
    assert len(messages) == 30
    assert sum("ran past its limit" in message for message in messages) == 3
    assert messages[-1] == "Timeout: no time was left to run it"


def test_only_the_entries_for_which_pytest_cannot_start_are_in_error(harness):
    files = {
        f"tests/{name}.py": "def test_it(): pass" for name in ("bad/test_a", "bad/test_b", "good/test_c")
    }
    harness.commit(files | {"tests/bad/conftest.py": "import absent", "tests/good/notes.md": ""})
    job = harness.run("bad/test_a.py", "bad/test_b.py", "good/notes.md", "good/test_c.py", "good --no-such")

    assert [entry.outcome for entry in job.report.entries] == ["error", "error", "error", "passed", "error"]
    cause = "ModuleNotFoundError: No module named 'absent' (at tests/bad/conftest.py:1)"
    assert job.entries["bad/test_b.py"].message == cause
    assert "unrecognized arguments: --no-such" in job.entries["good --no-such"].message


@pytest.mark.parametrize(
    ("conftest", "ending"),
    [
        ("def pytest_sessionfinish(session): session.exitstatus = 1", "exited with status 1"),
        ("import atexit, os\natexit.register(os.kill, os.getpid(), 9)", "was killed by SIGKILL"),
    ],
)
def test_an_exit_that_no_test_explains_is_never_a_pass(harness, conftest, ending):
    harness.commit(
        {"tests/conftest.py": conftest, "tests/test_a.py": "def test_a(): pass\ndef test_b(): 1 / 0"}
    )
    job = harness.run(entry("test_a.py", waivers=(WaiverRule(pattern="*::test_b", marker="XFAIL"),)))

    assert job.entries["test_a.py"].outcome == "error"
    assert ending in job.entries["test_a.py"].message


def test_a_plugin_that_runs_nothing_is_not_a_pass(harness):
    conftest = "def pytest_runtest_protocol(): return True"
    harness.commit({"tests/conftest.py": conftest, "tests/test_a.py": "def test_a(): pass"})

    assert harness.run("test_a.py").entries["test_a.py"].message == "pytest did not run the test's body"


def test_a_test_that_a_new_process_no_longer_collects_is_not_lost(harness):
    source = """
        import os, pytest
        def test_crash(): os._exit(1)
        @pytest.mark.parametrize("n", [os.getpid()])
        def test_unstable_id(n): pass
    """
    harness.commit({"tests/test_a.py": source})
    _, unstable = harness.run("test_a.py").tests.values()

    assert (unstable.outcome, unstable.message) == (
        "failed",
        "a new pytest process no longer collects this test",
    )


def test_addopts_cannot_hide_results(harness):
    source = "def test_a(): assert False\ndef test_b(): assert False\ndef test_c(): pass"
    addopts = "-x -n 2 --lf --sw --pdb --collect-only -p no:hypothesispytest"
    harness.commit({"pytest.ini": f"[pytest]\naddopts = {addopts}", "tests/test_a.py": source})

    assert causes(harness.run("test_a.py")) == {"test_a": "unknown", "test_b": "unknown", "test_c": "passed"}


def test_the_jobs_own_time_limit_names_the_test_and_keeps_earlier_entries(harness):
    harness.commit({"tests/test_a.py": HANGS, "tests/test_b.py": "def test_b(): pass"})
    job = harness.run("test_b.py", "test_a.py::test_hangs", "test_a.py::test_after", timeout_seconds=6)

    assert causes(job) == {"test_b": "passed", "test_hangs": "timeout"}
    assert (job.report.error, job.report.infrastructure) == ("the job ran past its limit of 6 s", False)
    assert not is_running(harness.note("child")[0])
