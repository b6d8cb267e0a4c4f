"""The rules for lost tests, for holding the gate and for flakes that the merge base shows."""

from itertools import product
from typing import get_args

import pytest

from pipelines.planning.verdict import (
    DecidingPipeline,
    Hold,
    LostTests,
    PipelineState,
    excuse_base_flakes,
    gate,
    group_gate,
    hold,
    lost_tests,
)
from pipelines.worker.protocol.spec_and_report import EntryReport, TestReport, Trial


@pytest.mark.parametrize(
    ("on_base", "here", "kind"),
    [
        ({"a.py::t": "passed"}, {}, "unexplained"),
        ({"a.py::t": "failed"}, {"a.py::t": "skipped"}, "unexplained"),
        ({"a.py::t": "passed"}, {"a.py": "skipped"}, "unexplained"),
        ({"a.py::t": "skipped"}, {}, None),
        ({"a.py::t": "passed"}, {"a.py::t": "waived"}, None),
        ({"a.py::t": "passed"}, {"a.py": "failed"}, None),
        ({"a.py": "failed"}, {"a.py::t": "passed"}, None),
        ({"edited.py::t": "passed"}, {}, "skipped"),
        ({"edited.py::Gone::t": "passed"}, {}, "removed"),
        ({"edited.py::t": "passed"}, {"edited.py::t": "skipped"}, "skipped"),
        ({"a.py::unlisted": "passed"}, {}, "removed"),
        ({"a.py::t[1]": "passed"}, {"a.py::t[one]": "passed"}, "renamed"),
        ({"a.py::t[1]": "passed"}, {"a.py::t[one]": "skipped"}, "unexplained"),
        ({"a.py::t[1]": "passed"}, {"a.py::t[1]": "skipped", "a.py::t[2]": "passed"}, "unexplained"),
        ({"a.py::t[1]": "passed", "a.py::t[2]": "passed"}, {"a.py::t[2]": "passed"}, "unexplained"),
    ],
)
def test_how_a_test_of_the_base_is_lost(on_base, here, kind):
    found = lost_tests(
        on_base, here, touched_files={"edited.py"}, removed={"a.py::unlisted", "edited.py::Gone"}
    )
    assert found == LostTests(**{kind: (next(iter(on_base)),)} if kind else {})


@pytest.mark.parametrize(
    ("facts", "held"),
    [
        ({}, None),
        ({"lost": LostTests(removed=("t",), renamed=("u",))}, None),
        ({"lost": LostTests(unexplained=("t",))}, "lost_tests"),
        ({"lost": LostTests(unexplained=("t",)), "accepted": True}, None),
        ({"compared": False}, "not_compared"),
        ({"gives_up_coverage": True}, None),
        ({"gives_up_coverage": True, "may_override": False}, "needs_override"),
        ({"behind": True, "accepted": True}, "behind"),
    ],
)
def test_what_holds_the_gate(facts, held):
    usual = {"behind": False, "lost": LostTests(), "compared": True, "accepted": False}
    assert hold(**{**usual, "gives_up_coverage": False, "may_override": True, **facts}) == held


def test_a_group_is_green_exactly_when_a_head_would_be_and_never_stays_pending():
    states = product(get_args(PipelineState), (False, True), (None, *get_args(Hold)))
    for state, voided, held in states:
        pipeline = DecidingPipeline(state, False, False, voided, held)
        expected = (
            "pending" if state == "running" else "success" if gate(pipeline)[0] == "success" else "failure"
        )
        assert group_gate(pipeline)[0] == expected


@pytest.mark.parametrize(
    ("ever_passed", "there", "error", "edited", "message", "outcome"),
    [
        (True, "flaky", "race", (), "race", "passed"),
        (False, "flaky", "race", (), "race", "failed"),
        (True, "flaky", "another error", (), "race", "failed"),
        (True, "failed", "race", (), "race", "failed"),
        (True, "flaky", "race", ("a.py",), "race", "failed"),
        (True, "flaky", "race", (), "pytest exited with status 1", "error"),
    ],
)
def test_a_flake_on_the_base_excuses_only_the_same_error_after_a_fair_pass(
    ever_passed, there, error, edited, message, outcome
):
    test = TestReport(id="a.py::t", outcome="failed", message="race", trial=Trial(ever_passed=ever_passed))
    entry = EntryReport(entry="a.py", outcome="failed", message=message, tests=(test,))
    on_base = {test.id: TestReport(id=test.id, outcome=there, message=error)}
    assert excuse_base_flakes(entry, on_base, edited=edited).outcome == outcome
