"""What real pytest does with each kind of test, and what the report then says."""

from xml.etree import ElementTree

import pytest

from pipelines.worker.protocol.spec_and_report import TestFilter, WaiverRule
from tests.pipelines.worker.job_harness import entry

KINDS = """
    import unittest
    import pytest

    @pytest.fixture
    def bad_setup():
        raise OSError("no device")

    @pytest.fixture
    def bad_teardown():
        yield
        raise OSError("leak")

    def test_passes(): print("quiet words")
    def test_asserts(): assert 1 + 1 == 3
    def test_raises(): raise ValueError("first line\\nsecond line")
    def test_setup(bad_setup): pass
    def test_teardown(bad_teardown): pass
    def test_exits(): raise SystemExit(0)
    def test_skips(): pytest.skip("no GPU")
    @pytest.mark.xfail(reason="known")
    def test_xfails(): assert False
    @pytest.mark.xfail(strict=True, reason="known")
    def test_xpasses_strictly(): pass
    @pytest.mark.parametrize("x", ["a::b/c [d]"])
    def test_odd_id(x): pass
    def test_odd_text(): raise ValueError("\\0 \\udc80 <b>")

    class TestSub(unittest.TestCase):
        def test_part_fails(self):
            for n in (1, 2):
                with self.subTest(n=n):
                    self.assertEqual(n, 2)
"""


class TestKindsOfTest:
    @pytest.fixture(scope="class")
    @staticmethod
    def job(shared_harness):
        shared_harness.commit(
            {
                "tests/test_kinds.py": KINDS,
                "tests/test_import.py": "import no_such_module",
                "tests/test_syntax.py": "def test_a(:",
                "tests/test_optional.py": "import pytest\npytest.importorskip('no_such_module')",
                "tests/test_empty.py": "",
            }
        )
        return shared_harness.run(
            *("test_absent.py", "test_kinds.py::test_absent", "test_import.py::test_a", "test_syntax.py"),
            *("test_optional.py", "test_empty.py", "test_kinds.py -k nothing", "test_kinds.py -m 'a b'"),
            *("../../outside.py", "test_kinds.py", "'test_kinds.py::test_odd_id[a::b/c [d]]'"),
        )

    @pytest.mark.parametrize(
        ("name", "outcome", "message"),
        [
            ("test_passes", "passed", ""),
            ("test_asserts", "failed", "AssertionError: assert (1 + 1) == 3"),
            ("test_raises", "failed", "ValueError: first line"),
            ("test_setup", "failed", "OSError: no device"),
            ("test_teardown", "failed", "OSError: leak"),
            ("test_exits", "failed", "SystemExit: 0"),
            ("test_skips", "skipped", "no GPU"),
            ("test_xfails", "skipped", "expected to fail: known"),
            ("test_xpasses_strictly", "failed", "[XPASS(strict)] known"),
            ("test_odd_text", "failed", "ValueError: \ufffd \ufffd <b>"),
            ("TestSub::test_part_fails", "failed", "AssertionError: 1 != 2"),
        ],
    )
    def test_a_test_is_reported_with_its_first_error_line(self, job, name, outcome, message):
        test = job.tests[f"test_kinds.py::{name}"]
        assert (test.outcome, test.message) == (outcome, message)
        assert test.cause == ("unknown" if outcome == "failed" else None)

    @pytest.mark.parametrize(
        ("text", "outcome", "message"),
        [
            ("test_absent.py", "error", "tests/test_absent.py does not exist"),
            ("test_kinds.py::test_absent", "error", "test_kinds.py::test_absent names no test"),
            ("test_import.py::test_a", "failed", "ModuleNotFoundError: No module named 'no_such_module'"),
            ("test_syntax.py", "failed", "SyntaxError: "),
            ("test_optional.py", "skipped", "could not import 'no_such_module'"),
            ("test_empty.py", "error", "test_empty.py names no test"),
            ("test_kinds.py -k nothing", "error", "it collects no test"),
            ("test_kinds.py -m 'a b'", "error", "Wrong expression passed to '-m'"),
            ("../../outside.py", "error", "../../outside.py is outside the checkout"),
            ("'test_kinds.py::test_odd_id[a::b/c [d]]'", "passed", ""),
        ],
    )
    def test_a_bad_entry_costs_the_others_nothing(self, job, text, outcome, message):
        assert job.entries[text].outcome == outcome
        assert job.entries[text].message.startswith(message)

    def test_the_job_is_complete_after_one_start_of_pytest(self, job):
        assert (job.report.complete, job.report.error) == (True, None)
        assert job.log.count("test session starts") == 1
        assert job.report.machine.packages["pytest"] == pytest.__version__

    def test_the_log_has_tracebacks_but_not_the_output_of_passing_tests(self, job):
        assert "second line" in job.log
        assert "second line" in job.tests["test_kinds.py::test_raises"].details
        assert "quiet words" not in job.log

    def test_junit_holds_the_tests_and_the_entries_in_error(self, job):
        cases = {
            case.get("name"): case for case in ElementTree.parse(job.folder / "junit.xml").iter("testcase")
        }
        assert cases["test_raises"].find("failure").get("message") == "ValueError: first line"
        assert cases["test_absent.py"].find("failure") is not None
        assert list(cases["test_passes"]) == []


WAIVED = """
    import os, pathlib

    def test_skip(): pathlib.Path(os.environ["NOTES"], "ran").touch()
    def test_xfail(): assert False
    def test_mended(): pass
    def test_unstable(): assert False
    def test_same_error(): raise ValueError("scale\\nmax error 0.3")
    def test_other_error():
        open("absent")
        assert False, "max error"
    def test_llama(): assert False
    def test_gpt_oss(): assert False
"""


class TestWaivers:
    @pytest.fixture(scope="class")
    @staticmethod
    def job(shared_harness):
        shared_harness.commit(
            {
                "tests/test_a.py": WAIVED,
                "tests/test_b.py": "import absent",
                "tests/test_c.py": "import absent",
            }
        )
        rules = (
            WaiverRule(pattern="test_a.py::test_skip", reason="bug 1"),
            WaiverRule(pattern="test_a.py::test_xfail", marker="XFAIL"),
            WaiverRule(pattern="test_a.py::test_mended", marker="XFAIL"),
            WaiverRule(pattern="test_a.py::test_unstable", marker="UNSTABLE"),
            WaiverRule(pattern="test_a.py::*_error", error="max error"),
            WaiverRule(pattern="*", model_patterns=("*GPT_OSS*",)),
            WaiverRule(pattern="test_b.py"),
            WaiverRule(pattern="test_c.py::test_one"),
        )
        waived = ("test_a.py", "test_a.py::test_skip", "test_b.py", "test_c.py")
        return shared_harness.run(
            *(entry(text, waivers=rules) for text in waived),
            "test_a.py::test_xfail",
            entry("test_a.py -k test", only=TestFilter(patterns=("MENDED",))),
            entry("test_a.py -k llama", only=TestFilter(patterns=("mended",))),
        )

    def test_each_marker_excuses_what_it_should(self, job):
        assert job.outcomes("test_a.py") == {
            "test_a.py::test_skip": "waived",
            "test_a.py::test_xfail": "waived",
            "test_a.py::test_mended": "passed",
            "test_a.py::test_unstable": "waived",
            "test_a.py::test_same_error": "waived",
            "test_a.py::test_other_error": "failed",
            "test_a.py::test_llama": "failed",
            "test_a.py::test_gpt_oss": "waived",
        }

    def test_skip_does_not_run_the_test(self, job, shared_harness):
        skipped = job.entries["test_a.py::test_skip"]
        assert (skipped.outcome, skipped.message) == ("waived", "bug 1")
        assert not (shared_harness.notes / "ran").exists()

    def test_only_a_waiver_of_the_whole_file_covers_its_import_error(self, job):
        assert job.outcomes("test_b.py") == {"test_b.py": "waived"}
        assert job.outcomes("test_c.py") == {"test_c.py": "failed"}

    def test_one_entrys_waiver_does_not_excuse_the_test_in_another(self, job):
        assert job.entries["test_a.py::test_xfail"].outcome == "failed"

    def test_a_filter_narrows_an_entry(self, job):
        assert job.outcomes("test_a.py -k test") == {"test_a.py::test_mended": "passed"}
        assert job.entries["test_a.py -k llama"].outcome == "deselected"


def test_a_detailed_log_has_every_tests_output_and_changes_no_outcome(harness):
    source = """
        import logging

        def test_talks():
            print("printed words")
            logging.getLogger("engine").debug("logged words")

        def test_checks_its_records(caplog):
            logging.getLogger("engine").debug("unseen")
            assert not caplog.records
    """
    harness.commit({"tests/test_a.py": source})
    job = harness.run("test_a.py", detailed_log=True)

    assert job.entries["test_a.py"].outcome == "passed"
    assert "printed words" in job.log
    assert "logged words" in job.log


FROZEN = """
import time, pytest, _pytest.timing

@pytest.fixture
def frozen(monkeypatch):
    for module in (time, _pytest.timing):
        monkeypatch.setattr(module, "perf_counter", lambda: 4e9)

def test_it(frozen):
    time.sleep(0.05)
"""


def test_a_fixture_that_moves_the_clock_changes_no_duration(harness):
    harness.commit({"tests/test_a.py": FROZEN})
    (test,) = harness.run("test_a.py").tests.values()

    assert test.outcome == "passed" and 0.05 <= test.seconds < 3600


def test_a_failed_doctest_is_told_by_what_it_expected_and_got(harness):
    harness.commit({"tests/a.txt": "Text\n\n>>> 1 + 1\n3\n", "tests/b.txt": ">>> (1 /\n... 0)\n1\n"})
    job = harness.run("a.txt b.txt")

    assert [test.message for test in job.tests.values()] == [
        "DocTestFailure: Expected: 3 Got: 2",
        "DocTestFailure: UNEXPECTED EXCEPTION: ZeroDivisionError('division by zero')",
    ]
