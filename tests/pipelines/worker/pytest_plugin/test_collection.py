"""Entries share a process, and each still gets the tests that pytest alone would give it."""

import subprocess
import sys

import pytest

from pipelines.worker.protocol.entry_options import EntryOptions, parse_options
from tests.pipelines.worker.job_harness import QUICK_PYTEST, entry

NOTING = """
    import os
    import pytest

    @pytest.fixture(autouse=True)
    def note(request):
        with open(os.path.join(os.environ["NOTES"], "runs"), "a") as file:
            print(os.getpid(), request.node.nodeid, file=file)

    def pytest_collection_modifyitems(items):
        for item in items:
            if "cuda" in item.name:
                item.add_marker("gpu")
"""
MODULE = """
    import pytest

    @pytest.mark.parametrize("device", ["cpu", "cuda"])
    def test_fp8(device): pass
    def test_fp8_long(): pass
    @pytest.mark.slow
    def test_slow(): pass

    class TestGroup:
        def test_inside(self): pass
"""
TREE = {
    "pytest.ini": QUICK_PYTEST + "  -m 'not slow'\nmarkers =\n  slow\n  gpu\n",
    "tests/conftest.py": NOTING,
    "tests/unit/conftest.py": "import pytest\n@pytest.fixture\ndef near(): pass",
    "tests/unit/test_a.py": MODULE,
    "tests/unit/test_near.py": "def test_near(near): pass",
    "tests/unit/check_by_name.py": "def test_named(): pass",
    "tests/unit/deep/test_b.py": MODULE,
    "tests/unit/broken/test_c.py": "import os\nos._exit(3)",
    "tests/one/test_twin.py": "def test_one(): pass",
    "tests/two/test_twin.py": "def test_two(): pass",
    "tests/test_top.py": "def test_top(): pass",
}
ENTRIES = [
    "unit/test_a.py -k 'fp8 and not long'",
    "test_top.py",
    "unit/test_a.py -m gpu",
    "unit/test_a.py -m slow",
    "./unit/ --ignore unit/broken --ignore=unit/deep",
    "unit --ignore unit/broken -k deep --deselect unit/deep/test_b.py::test_fp8",
    "unit/test_a.py::TestGroup unit/deep/test_b.py::test_fp8",
    "unit/test_near.py --ignore unit/test_near.py",
    "unit/check_by_name.py",
    "one/test_twin.py",
    "two/test_twin.py",
    "unit --ignore-glob 'unit/[bd]*' -m ''",
]


# Forking spares each run the import of pytest.
PLAIN_PYTEST = """
import os, shlex, sys, pytest
for text in sys.argv[1:]:
    if not os.fork():
        sys.exit(pytest.main(["--collect-only", "-q", "--rootdir=.", *shlex.split(text)]))
    os.wait()
    print("<end>", flush=True)
"""


def runs(harness):
    return [line.split() for line in (harness.notes / "runs").read_text().splitlines()]


class TestSharedProcess:
    @pytest.fixture(scope="class")
    @staticmethod
    def job(shared_harness):
        shared_harness.commit(TREE)
        return shared_harness.run(*ENTRIES)

    def test_each_entry_gets_the_tests_that_plain_pytest_collects(self, job, shared_harness):
        command = [sys.executable, "-c", PLAIN_PYTEST, *ENTRIES]
        output = subprocess.check_output(command, cwd=shared_harness.repository / "tests", text=True)

        for text, listing in zip(ENTRIES, output.split("<end>")[:-1], strict=True):
            expected = [(line, "passed") for line in listing.splitlines() if "::" in line]
            assert expected, text
            assert list(job.outcomes(text).items()) == expected, text

    def test_entries_run_in_order_and_a_shared_test_runs_once(self, job, shared_harness):
        first_process = [test for pid, test in runs(shared_harness) if pid == runs(shared_harness)[0][0]]

        assert first_process[:4] == [
            "tests/unit/test_a.py::test_fp8[cpu]",
            "tests/unit/test_a.py::test_fp8[cuda]",
            "tests/test_top.py::test_top",
            "tests/unit/test_a.py::test_slow",
        ]
        assert len(first_process) == len(set(first_process)) == 11


def test_an_isolated_entry_has_a_process_to_itself(harness):
    harness.commit(TREE)
    harness.run("test_top.py", entry("test_top.py::test_top", isolated=True), "unit/test_near.py")

    (first, _), (second, _), (isolated, test) = runs(harness)
    assert first == second != isolated
    assert test == "tests/test_top.py::test_top"


def test_each_entry_gets_its_nearest_configuration_and_ids_stay_relative_to_the_tests_root(harness):
    harness.commit(
        {
            "qa/defs/inner/pytest.ini": QUICK_PYTEST + "python_functions = check_*\n",
            "qa/defs/inner/test_a.py": "def check_one(): pass\ndef check_two(): pass\ndef test_not(): pass",
            "qa/defs/test_b.py": "def check_not(): pass\ndef test_one(): pass",
        }
    )
    job = harness.run("inner --deselect inner/test_a.py::check_two", "test_b.py", tests_root="qa/defs")

    assert list(job.tests) == ["inner/test_a.py::check_one", "test_b.py::test_one"]


def test_a_conftest_that_reads_the_mark_expression_sees_each_entrys_own(harness):
    conftest = """
        def pytest_collection_modifyitems(config, items):
            if not config.getoption("-m"):
                for item in items:
                    item.add_marker("skip")
    """
    harness.commit({"tests/conftest.py": conftest, "tests/test_a.py": "def test_a(): pass"})
    job = harness.run("test_a.py", "test_a.py -m 'not slow'")

    assert [entry.outcome for entry in job.report.entries] == ["skipped", "passed"]


@pytest.mark.parametrize(
    ("words", "expected"),
    [
        ("-k a -kb", EntryOptions(keyword="b")),
        ("-m=gpu -k 'x=1'", EntryOptions(marks="gpu", keyword="x=1")),
        ("--ignore=./a/ --ignore b", EntryOptions(ignore=frozenset("ab"))),
        ("--deselect ./a.py::t --deselect=b/", EntryOptions(deselect=("a.py::t", "b/"))),
        ("--tb short -x -k", EntryOptions(others=("--tb", "short", "-x", "-k"))),
    ],
)
def test_options_are_read_in_each_of_pytests_spellings(words, expected):
    assert parse_options(entry(f"a.py {words}")) == expected


def test_upstreams_unittest_entries_are_found_beside_its_tests_root(harness):
    files = ("integration/defs/test_a.py", "unittest/kernels/test_b.py", "unittest/kernels/test_c.py")
    harness.commit({f"tests/{name}": "def test_it(): pass" for name in files})
    kernels = "unittest/kernels --ignore=unittest/kernels/test_c.py"
    job = harness.run("test_a.py", kernels, tests_root="tests/integration/defs")

    assert job.outcomes("test_a.py") == {"test_a.py::test_it": "passed"}
    assert job.outcomes(kernels) == {"unittest/kernels/test_b.py::test_it": "passed"}
