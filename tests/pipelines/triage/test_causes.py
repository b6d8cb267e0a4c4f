"""The cause and the signature of a failure, and the groups that they form."""

import pytest

from pipelines.triage.blame_rules import BaseTrial
from pipelines.triage.groups import group_failures
from pipelines.worker.protocol.compare_errors import signature
from pipelines.worker.protocol.spec_and_report import TestReport


def report(message="E", outcome="failed", id="t.py::test", **fields):
    return TestReport(id=id, outcome=outcome, message=message, **fields)


def blame(failure, on_base, moved=None):
    return BaseTrial(on_base, here=[failure.id], moved=moved or {}).blame(failure, added=False)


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
        ([report(id="t.py::test_other", outcome="passed")], "this_change"),
        ([report(id="t.py::test_before_its_renaming")], "unknown"),
        ([report(id="other.py::test", outcome="passed")], "unknown"),
        ([report(outcome="deselected")], "unknown"),
        ([], "unknown"),
    ],
)
def test_causes(on_base, cause):
    assert blame(report(), on_base) == cause


@pytest.mark.parametrize(
    ("on_base", "cause"), [("prefill", "fails_on_base"), ("decode", "unknown"), ("", "fails_on_base")]
)
def test_the_same_words_from_another_statement_are_another_error(on_base, cause):
    assert blame(report(raised_by="prefill"), [report(raised_by=on_base)]) == cause


def test_a_file_that_stops_importing_is_this_changes_fault():
    assert blame(report("ImportError", id="t.py"), [report()]) == "this_change"


def test_fewer_tries_on_the_base_convict_nobody():
    assert blame(report(attempts=2), [report(outcome="passed")]) == "unknown"
    assert blame(report(attempts=2), [report(outcome="passed", attempts=2)]) == "this_change"


@pytest.mark.parametrize(
    ("new", "cause"),
    [
        (report(id="t.py::test_new"), "this_change"),
        (report(id="t.py::test_new", in_fixture=True), "unknown"),
        (report(id="t.py::test[2]"), "unknown"),
    ],
)
def test_a_new_test_is_not_blamed_for_an_old_fixture_or_an_old_tests_fault(new, cause):
    old = report(id="t.py::test[1]")
    assert BaseTrial([old], here=[old.id, new.id], moved={}).blame(new, added=True) == cause


def test_a_strict_xfail_that_now_passes_is_this_changes_fault():
    assert blame(report("[XPASS(strict)] known"), [report("expected to fail", "skipped")]) == "this_change"


def test_a_moved_file_is_looked_for_under_its_old_name():
    assert blame(report(), [report(id="old.py::test")], moved={"t.py": "old.py"}) == "fails_on_base"


def test_failures_are_grouped_by_cause_and_signature_with_the_authors_first():
    failures = [report("A"), report("B"), report("B"), report("B", cause="this_change")]
    groups = group_failures(enumerate(failures))
    assert [[place for place, _ in group.failures] for group in groups] == [[3], [1, 2], [0]]
