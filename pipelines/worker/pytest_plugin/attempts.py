"""Reads pytest's reports on one test, or on one file's collection."""

import hashlib
import linecache
import re
import textwrap
from collections.abc import Sequence
from dataclasses import replace

import pytest

from ..error_lines import first_line, telling_line, without_colour
from ..protocol.model import Cause, TestOutcome, TestReport
from ..protocol.outcomes import Attempt, end_of, failure

Report = pytest.TestReport | pytest.CollectReport

_MAX_ERROR_CHARACTERS = 20_000
_ERROR_LINE = re.compile(r"^E {3}(.*)", re.MULTILINE)
# How pytest-timeout's `signal` method fails a test.
_PYTEST_TIMEOUT = re.compile(r"Failed: Timeout \(?>[\d.]+s")
_DOCTEST_FAILURE = re.compile(
    r"^\S+ +(?:>>>|\.\.\.).*\n((?:Expected|Differences|UNEXPECTED EXCEPTION)(?s:.*?))\n(?:\n|Traceback)",
    re.MULTILINE,
)


def attempt_of(test_id: str, reports: Sequence[Report], *, seconds: float = 0, retried: str = "") -> Attempt:
    """Sum up a test's phases. It passes only if its body ran and passed, and nothing else failed.

    `retried` is the error of an earlier try, if a plugin made more than one.
    """
    failed = [report for report in reports if report.failed]
    if failed:
        details = "\n\n".join(end_of(_traceback_of(report)) for report in reversed(failed))
        errors = list(map(error_of, failed))
        cause: Cause = "timeout" if any(map(_PYTEST_TIMEOUT.match, errors)) else "unknown"
        attempt = failure(test_id, *errors, details=details, cause=cause, seconds=seconds)
        in_fixture = failed[0].when in ("setup", "teardown")
        return replace(
            attempt, report=replace(attempt.report, raised_by=_raised_by(failed), in_fixture=in_fixture)
        )
    # A subtest's report has a context. Its failure counts, but its pass or skip is not the test's.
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


def _traceback_of(report: Report) -> str:
    """Give the traceback, with the error's lines marked by `E` in Python's own style too."""
    text, crash = report.longreprtext, getattr(report.longrepr, "reprcrash", None)
    if not (crash and text.startswith("Traceback")):
        return text
    frames = text.rpartition(crash.message.strip())[0].rpartition("\n")[0] or text
    return f"{frames}\n{textwrap.indent(error_of(report), 'E   ')}"


def _raised_by(failed: Sequence[Report]) -> str:
    """Digest the line that raised the first error, and which subtests failed."""
    crash = getattr(failed[0].longrepr, "reprcrash", None)
    line = "".join(linecache.getline(crash.path, crash.lineno).split()) if crash else ""
    subtests = [report.context for report in failed if hasattr(report, "context")]
    return line and hashlib.sha256(ascii([line, subtests]).encode()).hexdigest()[:12]


def _reason_of(report: Report) -> str:
    if hasattr(report, "wasxfail"):
        return f"expected to fail: {report.wasxfail}".rstrip(": ")
    reason = report.longrepr[2] if isinstance(report.longrepr, tuple) else report.longreprtext
    return reason.removeprefix("Skipped: ")
