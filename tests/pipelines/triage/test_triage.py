import pytest

from pipelines.triage.causes import BaseRun
from pipelines.triage.edits import edits_to_tests
from pipelines.triage.groups import group_failures
from pipelines.triage.signatures import signature
from pipelines.worker.protocol import TestReport


def report(message="E", outcome="failed", id="t.py::test", **fields):
    return TestReport(id=id, outcome=outcome, message=message, **fields)


@pytest.mark.parametrize(
    ("one", "other", "same"),
    [
        ("<Model at 0x7f3a91c2d0> is None", "<Model at 0x7f00aa11bb> is None", True),
        ("No such file: '/w/0123456789abcdef0123/src/x.json'", "No such file: '/v/job/src/x.json'", True),
        ("CUDA out of memory. 1.25 GiB is free", "CUDA out of memory. 20.00 MiB is free", True),
        ("assert 1 == 2", "assert 1 == 3", False),
        ("No such file: '/w/x.json'", "No such file: '/w/y.json'", False),
        ("ValueError: bad", "TypeError: bad", False),
    ],
)
def test_a_signature_ignores_only_what_differs_between_runs(one, other, same):
    assert (signature(report(one)) == signature(report(other))) == same


@pytest.mark.parametrize(
    ("on_base", "cause"),
    [
        ([report(outcome="passed")], "this_change"),
        ([report()], "fails_on_base"),
        ([report("another error")], "unknown"),
        ([report(outcome="skipped")], "unknown"),
        ([report(outcome="flaky")], "unknown"),
        ([report(id="t.py")], "fails_on_base"),
        ([report(), report(outcome="passed")], "this_change"),
        ([report(id="t.py::test_other")], None),
    ],
)
def test_causes(on_base, cause):
    assert BaseRun(on_base).cause(report()) == cause


@pytest.mark.parametrize(
    ("on_base", "cause"),
    [
        ("    def test():\n>       assert_close(prefill)\nE  not close\n\nt.py:3", "fails_on_base"),
        ("    def test():\n>       assert_close(decode)\nE  not close\n\nt.py:9", "unknown"),
        ("E  not close", "fails_on_base"),
    ],
)
def test_the_same_words_from_another_statement_are_another_error(on_base, cause):
    here = report(details=">       assert_close(prefill)\nE  not close\n\nt.py:8")
    assert BaseRun([report(details=on_base)]).cause(here) == cause


def test_a_file_that_stops_importing_is_this_changes_fault():
    assert BaseRun([report()]).cause(report("ImportError", id="t.py")) == "this_change"


def test_failures_are_grouped_by_cause_and_signature_with_the_authors_first():
    failures = [report("A"), report("B"), report("B"), report("B", cause="this_change")]
    groups = group_failures(enumerate(failures))
    assert [[place for place, _ in group.failures] for group in groups] == [[3], [1, 2], [0]]


class OneFile:
    def __init__(self, text):
        self._text = text

    def read(self, path, *, limit):
        return self._text and self._text.encode()


SOURCE = "LIMIT = 1\n\ndef test_a():\n    assert 1\n\nclass TestB:\n    def test_c(self):\n        assert 2\n"


@pytest.mark.parametrize(
    ("old", "new", "added", "edited"),
    [
        (None, SOURCE, ["t.py"], []),
        (SOURCE, None, [], []),
        (SOURCE, "import os  # Why.\r\n" + SOURCE.replace("assert 1", "assert (1)"), [], []),
        (SOURCE, SOURCE + "    def test_d(self): pass\ndef helper(): pass\n", ["t.py::TestB::test_d"], []),
        (SOURCE, SOURCE.replace("assert 2", "assert 3"), [], ["t.py::TestB::test_c"]),
        (SOURCE, SOURCE.replace("def test_a", "@mark\ndef test_a"), [], ["t.py::test_a"]),
        (SOURCE, SOURCE.replace("LIMIT = 1", "LIMIT = 2"), [], ["t.py"]),
        (SOURCE, "def broken(", [], ["t.py"]),
    ],
)
def test_which_tests_a_change_adds_or_edits(old, new, added, edited):
    edits = edits_to_tests(head=OneFile(new), fork=OneFile(old), prefix="tests/", changed=["t.py"])
    assert (list(edits.added), list(edits.edited)) == (added, edited)
