"""What a check says."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Literal

State = Literal["ok", "unverified", "warning", "error"]


@dataclass(frozen=True)
class Finding:
    state: State
    message: str
    # What to do about it; for what is unverified, how to see for yourself.
    fix: str | None = None


Findings = Iterator[Finding]


def ok(message: str) -> Finding:
    return Finding("ok", message)


def unverified(message: str, fix: str) -> Finding:
    return Finding("unverified", message, fix)


def warning(message: str, fix: str) -> Finding:
    """stagebot would work, but not as it should."""
    return Finding("warning", message, fix)


def error(message: str, fix: str) -> Finding:
    return Finding("error", message, fix)
