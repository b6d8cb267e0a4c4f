"""The result of a check: ok, unverified, warning or error."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Literal

State = Literal["ok", "unverified", "warning", "error"]


@dataclass(frozen=True)
class CheckResult:
    state: State
    message: str
    # How to fix it or, if it is unverified, how to check it by hand.
    fix: str | None = None


CheckResults = Iterator[CheckResult]


def ok(message: str) -> CheckResult:
    return CheckResult("ok", message)


def unverified(message: str, fix: str) -> CheckResult:
    return CheckResult("unverified", message, fix)


def warning(message: str, fix: str) -> CheckResult:
    """Report a problem that does not stop stagebot from working."""
    return CheckResult("warning", message, fix)


def error(message: str, fix: str) -> CheckResult:
    return CheckResult("error", message, fix)
