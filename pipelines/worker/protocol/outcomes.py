"""Applies waivers to a test's result, and derives an entry's outcome from its tests."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from ..one_line_errors import first_line
from ..printable import without_escapes
from .matching import waiver_for
from .spec_and_report import Cause, EntryOutcome, EntryReport, EntrySpec, TestReport, WaiverRule

_MAX_DETAILS_CHARACTERS = 4000


@dataclass(frozen=True, kw_only=True)
class Attempt:
    """A test's result before waivers are applied. Entries that contain the same test share it."""

    report: TestReport
    # Each error's full text, for waivers to match. Tracebacks are left out: source lines match too much.
    errors: tuple[str, ...] = ()


def truncate_details(details: str) -> str:
    """Keep the end of a long text. The dots tell the redactor that a secret may have been cut there."""
    if len(details) <= _MAX_DETAILS_CHARACTERS:
        return details
    return "..." + details[3 - _MAX_DETAILS_CHARACTERS :]


def failure(
    test_id: str, *errors: str, details: str = "", cause: Cause = "unknown", seconds: float = 0
) -> Attempt:
    report = TestReport(
        id=test_id,
        outcome="failed",
        seconds=round(seconds, 3),
        message=first_line(errors[0]),
        details=without_escapes(truncate_details(details)).strip("\n"),
        cause=cause,
    )
    return Attempt(report=report, errors=errors)


def skipped_by_waiver(test_id: str, entry: EntrySpec) -> TestReport | None:
    """Return the report of a test that a waiver keeps from running, or None if it must run."""
    rule = _waiver_in_force(test_id, entry)
    if rule is None or rule.marker != "SKIP" or rule.error is not None:
        return None
    return TestReport(id=test_id, outcome="waived", message=first_line(rule.reason))


def apply_waivers(attempt: Attempt, entry: EntrySpec) -> TestReport:
    """Return the test's report, as `waived` if a waiver covers the test and all of its errors."""
    report = attempt.report
    rule = _waiver_in_force(report.id, entry) if report.outcome == "failed" else None
    if rule is None or not all((rule.error or "") in error for error in attempt.errors):
        return report
    return replace(report, outcome="waived", message=first_line(rule.reason) or report.message, cause=None)


def entry_report(entry: EntrySpec, tests: Sequence[TestReport], *, error: str | None = None) -> EntryReport:
    """Return an entry's report. With no tests and no error, its outcome is `deselected`."""
    outcomes = {test.outcome for test in tests} - {"deselected"}
    outcome: EntryOutcome
    message = ""
    if "failed" in outcomes:
        first = next(test.message for test in tests if test.outcome == "failed")
        outcome, message = "failed", first_line(error) if error else first
    elif error:
        outcome, message = "error", first_line(error)
    elif not outcomes:
        outcome = "deselected"
    elif outcomes & {"passed", "flaky"}:
        outcome = "passed"
    else:
        outcome, message = "waived" if outcomes == {"waived"} else "skipped", tests[0].message
    seconds = round(sum(test.seconds for test in tests), 3)
    return EntryReport(
        entry=entry.text, outcome=outcome, seconds=seconds, message=message, tests=tuple(tests)
    )


def _waiver_in_force(test_id: str, entry: EntrySpec) -> WaiverRule | None:
    return None if entry.probe else waiver_for(test_id, entry.text, entry.waivers)
