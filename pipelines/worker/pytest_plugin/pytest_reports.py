"""Converts pytest's reports on one test, or on one file's collection, to an `Attempt`."""

import hashlib
import linecache
import re
import textwrap
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import pytest

from ..failure_location import find_location
from ..one_line_errors import find_error_line, first_line
from ..printable import without_escapes
from ..protocol.outcomes import Attempt, failure, truncate_details
from ..protocol.spec_and_report import TestOutcome, TestReport
from .failure_causes import cause_of

Report = pytest.TestReport | pytest.CollectReport

# Read before any test can change the working directory.
_CHECKOUT = Path.cwd()
_MAX_ERROR_CHARACTERS = 20_000
_ERROR_LINE = re.compile(r"^E {3}(.*)", re.MULTILINE)
_DOCTEST_FAILURE = re.compile(
    r"^\S+ +(?:>>>|\.\.\.).*\n((?:Expected|Differences|UNEXPECTED EXCEPTION)(?s:.*?))\n(?:\n|Traceback)",
    re.MULTILINE,
)


def attempt_of(test_id: str, reports: Sequence[Report], *, seconds: float = 0, retried: str = "") -> Attempt:
    """Combine a test's phases. It passes only if its body ran and passed, and no phase failed.

    `retried` is the error of an earlier try, if a retry plugin ran the test more than once.
    """
    failed = [report for report in reports if report.failed]
    if failed:
        tracebacks = list(map(_traceback_of, failed))
        details = "\n\n".join(map(truncate_details, reversed(tracebacks)))
        errors = list(map(error_of, failed))
        attempt = failure(test_id, *errors, details=details, cause=cause_of(errors), seconds=seconds)
        path, line = _location(failed[0], tracebacks[0])
        in_fixture = failed[0].when in ("setup", "teardown")
        report = replace(
            attempt.report, path=path, line=line, raised_by=_raised_by(failed), in_fixture=in_fixture
        )
        return replace(attempt, report=report)
    # Subtest reports have a `context`. A subtest can fail the test, but cannot pass or skip it.
    own = [report for report in reports if not hasattr(report, "context")]
    outcome: TestOutcome
    if skipped := [report for report in own if report.skipped]:
        outcome, message = "skipped", _reason_of(skipped[0])
    elif not any(report.when == "call" and report.passed for report in own):
        return failure(test_id, "pytest did not run the test's body", seconds=seconds)
    else:
        outcome, message = ("flaky", retried) if retried else ("passed", "")
    return Attempt(
        report=TestReport(id=test_id, outcome=outcome, seconds=seconds, message=first_line(message))
    )


def error_of(report: Report) -> str:
    crash = getattr(report.longrepr, "reprcrash", None)
    text = without_escapes(crash.message if crash else report.longreprtext)
    if not crash and (example := _DOCTEST_FAILURE.search(text)):
        # pytest's text starts with the docstring's numbered lines, which say nothing about the error.
        text = f"DocTestFailure: {' '.join(example[1].split())}"
    elif not crash:
        text = "\n".join(_ERROR_LINE.findall(text)) or text
    if text.startswith("assert "):
        text = f"AssertionError: {text}"
    elif text.startswith(" ") and (line := find_error_line(text)):
        # A syntax error starts with the source line, so put the error message first.
        text = f"{line}\n{text}"
    return text[:_MAX_ERROR_CHARACTERS]


def _traceback_of(report: Report) -> str:
    """Return the traceback. In a plain Python one, mark the error lines with `E` as pytest does."""
    text, crash = report.longreprtext, getattr(report.longrepr, "reprcrash", None)
    if not (crash and text.startswith("Traceback")):
        return text
    frames = text.rpartition(crash.message.strip())[0].rpartition("\n")[0] or text
    return f"{frames}\n{textwrap.indent(error_of(report), 'E   ')}"


def _location(report: Report, traceback: str) -> tuple[str, int]:
    # With `--tb=line` or `--tb=no`, pytest keeps only the innermost frame.
    crash = getattr(report.longrepr, "reprcrash", None)
    innermost = f"{crash.path}:{crash.lineno}" if crash else ""
    return find_location(f"{innermost}\n{without_escapes(traceback)}", _CHECKOUT) or ("", 0)


def _raised_by(failed: Sequence[Report]) -> str:
    """Return a digest of the source line that raised the first error, and of the failed subtests."""
    crash = getattr(failed[0].longrepr, "reprcrash", None)
    line = "".join(linecache.getline(crash.path, crash.lineno).split()) if crash else ""
    subtests = [report.context for report in failed if hasattr(report, "context")]
    return line and hashlib.sha256(ascii([line, subtests]).encode()).hexdigest()[:12]


def _reason_of(report: Report) -> str:
    if hasattr(report, "wasxfail"):
        return f"expected to fail: {report.wasxfail}".rstrip(": ")
    reason = report.longrepr[2] if isinstance(report.longrepr, tuple) else report.longreprtext
    return reason.removeprefix("Skipped: ")
