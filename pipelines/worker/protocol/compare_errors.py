"""Decides whether two failures are the same error."""

import re

from .spec_and_report import TestReport

# Parts of a message that vary between runs. Other numbers are kept: `1 != 2` is not `1 != 3`.
_VOLATILE = (
    (re.compile(r"\b0x[0-9a-fA-F]{6,}"), "ADDRESS"),
    (re.compile(r"\b[0-9a-f]{8}(?:-?[0-9a-f]{4}){3}-?[0-9a-f]{12}\b|\b[0-9a-f]{20,}\b"), "ID"),
    (re.compile(r"(?<![\w/])/(?:[^\s/'\"]+/)+"), "/"),
    (re.compile(r"\btmp[a-z0-9_]{8}\b"), "tmp"),
    (re.compile(r"\b\d{4}-\d\d-\d\d[T ]\d\d:\d\d[\d:.]*"), "TIME"),
    (re.compile(r"\b(pid|process|port|line)\b([ =:]+)\d+", re.IGNORECASE), r"\1\2N"),
    (re.compile(r"\b\d+(?:\.\d+)? ?[KMG]iB\b"), "SIZE"),
    (re.compile(r" \(failed \d+ of \d+\)$"), ""),
)
_NUMBER = re.compile(r"-?\d+(?:\.\d+)?(?:e[-+]?\d+)?")
_MAX_MESSAGE = 1_000


def signature(test: TestReport) -> str:
    """Return a failure's first error line without addresses, folders, times and similar noise."""
    text = test.message[:_MAX_MESSAGE]
    for pattern, replacement in _VOLATILE:
        text = pattern.sub(replacement, text)
    return " ".join(text.split())


def kind_of_error(test: TestReport) -> str:
    """Return the signature without its numbers, since measured values differ between runs."""
    return _NUMBER.sub("N", signature(test))


def same_error(one: TestReport, other: TestReport) -> bool:
    """Return whether two failures of one test have the same signature and were raised by the same line."""
    places = {one.raised_by, other.raised_by} - {""}
    return signature(one) == signature(other) and len(places) <= 1
