"""What the worker does for speed is not seen by the tests, and loses none of their output."""

import gc

import pytest

SWEEPS = """
    import gc
    {choice}
    AT_IMPORT = gc.get_threshold()[0]

    def test_it():
        assert gc.isenabled() and gc.get_threshold()[0] == {in_test}
        assert {at_import}
"""


@pytest.mark.parametrize(
    ("choice", "in_test", "at_import"),
    [("", gc.get_threshold()[0], "AT_IMPORT > 10_000"), ("gc.set_threshold(5)", 5, "AT_IMPORT == 5")],
)
def test_garbage_is_swept_rarely_only_until_the_first_test(bench, choice, in_test, at_import):
    bench.commit({"tests/test_a.py": SWEEPS.format(choice=choice, in_test=in_test, at_import=at_import)})

    assert bench.run("test_a.py").outcomes("test_a.py") == {"test_a.py::test_it": "passed"}


def test_the_log_names_each_test_under_plain_pytests_header(bench):
    conftest = "def pytest_report_header(config): return f'verbosity: {config.option.verbose}'"
    bench.commit({"tests/conftest.py": conftest, "tests/test_a.py": "def test_it(): pass"})
    log = bench.run("test_a.py").log

    assert "verbosity: 0" in log and "test_a.py::test_it PASSED" in log


def test_a_crash_among_quick_and_noisy_tests_is_charged_to_its_test(bench):
    source = """
        import os, pytest
        @pytest.mark.parametrize("n", range(300))
        def test_it(n):
            print(f"<{n}>", "~" * 9999)
            if n == 200:
                os._exit(3)
    """
    bench.commit({"tests/test_a.py": source})
    job = bench.run("test_a.py -s")

    assert len(job.tests) == 300 and job.log.count("~") == 300 * 9999
    assert [(t.id, t.cause) for t in job.tests.values() if t.outcome != "passed"] == [
        ("test_a.py::test_it[200]", "crash")
    ]
