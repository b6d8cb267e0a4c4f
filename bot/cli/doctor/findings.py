"""What a check says."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Literal

State = Literal["ok", "unverified", "warning", "error"]


@dataclass(frozen=True)
class CheckResult:
    state: State
    message: str
    # What to do about it; for what is unverified, how to see for yourself.
    fix: str | None = None


Findings = Iterator[CheckResult]


def ok(message: str) -> CheckResult:
    return CheckResult("ok", message)


def unverified(message: str, fix: str) -> CheckResult:
    return CheckResult("unverified", message, fix)


def warning(message: str, fix: str) -> CheckResult:
    """stagebot would work, but not as it should."""
    return CheckResult("warning", message, fix)


def error(message: str, fix: str) -> CheckResult:
    return CheckResult("error", message, fix)
