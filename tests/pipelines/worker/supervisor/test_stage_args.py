"""A stage's `args` reach every pytest of its job."""

import pytest

from bot.cli.common.working_tree import DiskFiles
from pipelines.catalog.trtllm.importer import load_upstream_table
from pipelines.worker.protocol.entry_options import parse_options
from pipelines.worker.protocol.stage_args import with_stage_args
from pipelines.worker.protocol.tests_root import UPSTREAM_TESTS_ROOT
from tests.pipelines.worker.job_harness import entry

UPSTREAM_ARGS = ("--perf", "--run-ray", "--unittest-markexpr=not cpu_only")


@pytest.mark.parametrize(
    ("text", "args", "root", "marks", "words"),
    [
        ("a.py -m gpu", ("-x",), "tests", "gpu", ("-x",)),
        ("a.py -m 'a or b'", ("-m", "not slow"), "tests", "(a or b) and (not slow)", ("-m", "not slow")),
        ("a.py", ("-m", ""), "tests", "", ("-m", "")),
        ("unittest/a.py", UPSTREAM_ARGS, "tests", None, UPSTREAM_ARGS),
        ("a.py", UPSTREAM_ARGS, UPSTREAM_TESTS_ROOT, None, ("--perf", "--run-ray")),
        (
            "unittest -m part0",
            UPSTREAM_ARGS,
            UPSTREAM_TESTS_ROOT,
            "(part0) and (not cpu_only)",
            ("--run-ray",),
        ),
        ("unittest/a.py", ("--unittest-markexpr", "cpu_only"), UPSTREAM_TESTS_ROOT, "cpu_only", ()),
    ],
)
def test_a_test_must_meet_the_stages_expressions_and_its_entrys(text, args, root, marks, words):
    narrowed, for_pytest = with_stage_args(entry(text), args, root)
    assert (parse_options(narrowed).marks, for_pytest) == (marks, words)


def test_the_first_run_and_the_retries_get_the_arguments(harness):
    conftest = "def pytest_addoption(parser): parser.addoption('--flavour')"
    source = """
        import os
        def test_fails(request):
            open(os.environ["NOTES"] + "/flavours", "a").write(request.config.option.flavour + "\\n")
            assert 0
        def test_fails_slowly(): assert 0
        def test_other(): assert 0
    """
    harness.commit({"conftest.py": conftest, "tests/test_a.py": source})
    job = harness.run("test_a.py -k fails", args=("--flavour", "a b", "-k", "not slowly"), retry_seconds=600)

    assert job.outcomes("test_a.py -k fails") == {"test_a.py::test_fails": "failed"}
    assert harness.note("flavours") == ["a", "b"] * 2


def test_an_unknown_argument_is_an_error_that_names_it(harness):
    harness.commit({"tests/test_a.py": "def test_it(): pass"})
    (only,) = harness.run("test_a.py", args=("--run-rey",)).report.entries

    assert only.outcome == "error" and "--run-rey" in only.message


def test_imported_stages_run_the_tests_that_upstream_would(harness):
    unit = """
        import pytest
        def test_gpu(): pass
        @pytest.mark.cpu_only
        def test_cpu(request): assert request.config.option.run_ray
    """
    conftest = "def pytest_addoption(parser):\n" + "    parser.addoption('{}', action='store_true')\n"
    harness.commit(
        {
            "jenkins/L0_Test.groovy": 'c = ["CPU-Ray-Perf-1": ["cpu", "l0_a", 1, 1]]',
            "tests/unittest/conftest.py": conftest.format("--run-ray"),
            "tests/unittest/test_unit.py": unit,
            "tests/integration/defs/conftest.py": conftest.format("--run-ray")
            + "    parser.addoption('--perf', action='store_true')\n",
            "tests/integration/defs/test_e2e.py": "def test_it(request): assert request.config.option.perf",
        }
    )
    table, _ = load_upstream_table(DiskFiles(harness.repository))
    job = harness.run("unittest", "test_e2e.py", args=table.stages[0].args, tests_root=table.tests_root)

    assert {test.id: test.outcome for test in job.tests.values()} == {
        "unittest/test_unit.py::test_cpu": "passed",
        "test_e2e.py::test_it": "passed",
    }
