"""From what a test did to what is reported: waivers are applied, and an entry gets its outcome."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from ..error_lines import first_line, without_colour
from .matching import waiver_for
from .model import Cause, EntryOutcome, EntryReport, EntrySpec, TestReport, WaiverRule

_MAX_DETAILS_CHARACTERS = 4000


@dataclass(frozen=True, kw_only=True)
class Attempt:
    """What a test did, before waivers. It is shared by the entries that hold the test."""

    report: TestReport
    # The whole text of each error, without the traceback, whose source lines would match too many waivers.
    errors: tuple[str, ...] = ()


def end_of(details: str) -> str:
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
        details=without_colour(end_of(details)).strip("\n"),
        cause=cause,
    )
    return Attempt(report=report, errors=errors)


def waived_unrun(test_id: str, entry: EntrySpec) -> TestReport | None:
    """Give the report of a test that a waiver keeps from running, or None if it must run."""
    rule = _waiver_in_force(test_id, entry)
    if rule is None or rule.marker != "SKIP" or rule.error is not None:
        return None
    return TestReport(id=test_id, outcome="waived", message=first_line(rule.reason))


def judge(attempt: Attempt, entry: EntrySpec) -> TestReport:
    """Excuse a failure if a waiver of the entry covers the test, and each of its errors."""
    report = attempt.report
    rule = _waiver_in_force(report.id, entry) if report.outcome == "failed" else None
    if rule is None or not all((rule.error or "") in error for error in attempt.errors):
        return report
    return replace(report, outcome="waived", message=first_line(rule.reason) or report.message, cause=None)


def entry_report(entry: EntrySpec, tests: Sequence[TestReport], *, error: str | None = None) -> EntryReport:
    """Sum up an entry. With neither tests nor an error, a filter has left nothing to run."""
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
