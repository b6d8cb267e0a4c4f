"""Reads pytest's reports on one test, or on one file's collection."""

import re
from collections.abc import Sequence

import pytest

from ..error_lines import first_line, telling_line, without_colour
from ..protocol import TestOutcome, TestReport
from ..verdicts import MAX_DETAILS_CHARACTERS, Attempt, failure

Report = pytest.TestReport | pytest.CollectReport

_MAX_ERROR_CHARACTERS = 20_000
_ERROR_LINE = re.compile(r"^E {3}(.*)", re.MULTILINE)
_DOCTEST_FAILURE = re.compile(
    r"^\S+ +(?:>>>|\.\.\.).*\n((?:Expected|Differences|UNEXPECTED EXCEPTION)(?s:.*?))\n(?:\n|Traceback)",
    re.MULTILINE,
)


def attempt_of(test_id: str, reports: Sequence[Report], *, seconds: float = 0) -> Attempt:
    """Sum up a test's phases. It passes only if its body ran and passed, and nothing else failed."""
    failed = [report for report in reports if report.failed]
    if failed:
        details = "\n\n".join(report.longreprtext[-MAX_DETAILS_CHARACTERS:] for report in reversed(failed))
        return failure(test_id, *map(_error_of, failed), details=details, seconds=seconds)
    # A subtest's report has a context. Its failure counts, but its pass or skip is not the test's.
    own = [report for report in reports if not hasattr(report, "context")]
    # pytest-rerunfailures gives this outcome to a failure that it is about to retry.
    retried = [report for report in own if str(report.outcome) == "rerun"]
    outcome: TestOutcome
    if skipped := [report for report in own if report.skipped]:
        outcome, message = "skipped", _reason_of(skipped[0])
    elif not any(report.when == "call" and report.passed for report in own):
        return failure(test_id, "pytest did not run the test's body", seconds=seconds)
    else:
        outcome, message = ("flaky", _error_of(retried[0])) if retried else ("passed", "")
    return Attempt(
        report=TestReport(id=test_id, outcome=outcome, seconds=seconds, message=first_line(message))
    )


def _error_of(report: Report) -> str:
    crash = getattr(report.longrepr, "reprcrash", None)
    text = without_colour(crash.message if crash else report.longreprtext)
    if not crash and (example := _DOCTEST_FAILURE.search(text)):
        # pytest's own text begins with the docstring's numbered lines.
        text = f"DocTestFailure: {' '.join(example[1].split())}"
    elif not crash:
        text = "\n".join(_ERROR_LINE.findall(text)) or text
    if text.startswith("assert "):
        text = f"AssertionError: {text}"
    elif text.startswith(" ") and (line := telling_line(text)):
        # A syntax error begins with the line that it is in.
        text = f"{line}\n{text}"
    return text[:_MAX_ERROR_CHARACTERS]


def _reason_of(report: Report) -> str:
    if hasattr(report, "wasxfail"):
        return f"expected to fail: {report.wasxfail}".rstrip(": ")
    reason = report.longrepr[2] if isinstance(report.longrepr, tuple) else report.longreprtext
    return reason.removeprefix("Skipped: ")
