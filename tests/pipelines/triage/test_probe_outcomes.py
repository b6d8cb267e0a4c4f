"""What a probe's report says about one waiver."""

import pytest

from pipelines.triage.probe_outcomes import probe_outcomes
from pipelines.worker.protocol.spec_and_report import (
    EntryReport,
    EntrySpec,
    JobReport,
    JobSpec,
    TestReport,
    WaiverRule,
)

PATTERN = "a/test_a.py::TestA::test_*"


def outcome_of(*reported, pattern=PATTERN):
    """The job has two entries; each argument gives one's tests by their ids, or is missing."""
    entries = tuple(EntrySpec(text=text, waivers=(WaiverRule(pattern=pattern),), probe=True) for text in "ab")
    place = dict.fromkeys(("id", "stage", "local_repository", "clone_url", "commit", "platform"), "")
    reports = tuple(
        EntryReport(
            entry=text, outcome="passed", tests=tuple(TestReport(id=i, outcome=o) for i, o in tests.items())
        )
        for text, tests in zip("ab", reported, strict=False)
    )
    found = probe_outcomes(
        JobSpec(entries=entries, **place), JobReport(job="", commit="", entries=reports), {}
    )
    return found[pattern, ()][None].outcome if found else None


PASS = {"a/test_a.py::TestA::test_one": "passed"}


@pytest.mark.parametrize(
    ("second", "outcome"),
    [
        ({}, "passed"),
        ({"a/test_a.py::TestA::test_two": "skipped"}, "skipped"),
        ({"a/test_a.py::TestA::test_two": "flaky"}, "failed"),
        ({"a/test_a.py::TestB::test_two": "failed", "a/test_b.py": "failed"}, "passed"),
        ({"a/test_a.py": "failed"}, "failed"),
        ({"a/test_a.py::TestA": "failed"}, "failed"),
        ({"a": "skipped"}, "skipped"),
    ],
)
def test_the_worst_of_the_waivers_own_tests_decides(second, outcome):
    assert outcome_of(PASS, second) == outcome


def test_a_waiver_that_meets_no_test_has_not_passed():
    assert outcome_of({}, {}) == "absent"


def test_of_an_unfinished_probe_only_a_failure_counts():
    assert outcome_of(PASS) is None
    assert outcome_of(dict.fromkeys(PASS, "failed")) == "failed"


@pytest.mark.parametrize(
    ("pattern", "failed", "outcome"),
    [
        ("literal:a.py::A::t[*]", "a.py::A::t[+]", "absent"),
        ("literal:a.py::A::t[*]", "a.py::A", "failed"),
        ("a.py::A::t[+]", "a.py::A::t[*]", "absent"),
    ],
)
def test_a_star_in_an_id_is_no_wildcard(pattern, failed, outcome):
    assert outcome_of({failed: "failed"}, {}, pattern=pattern) == outcome
