"""What two failures must share to be the same error."""

import re

from .model import TestReport

# These differ from one run of the same code to the next. Other numbers stay: `1 != 2` is not `1 != 3`.
_INCIDENTAL = (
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
    """Give a failure's first error line without its addresses, folders and the like."""
    text = test.message[:_MAX_MESSAGE]
    for pattern, replacement in _INCIDENTAL:
        text = pattern.sub(replacement, text)
    return " ".join(text.split())


def kind_of_error(test: TestReport) -> str:
    """Give the signature without its numbers: a measured error is seldom the same twice."""
    return _NUMBER.sub("N", signature(test))


def same_error(one: TestReport, other: TestReport) -> bool:
    """Compare two failures of one test. Many errors read alike, so where each was raised counts too."""
    places = {one.raised_by, other.raised_by} - {""}
    return signature(one) == signature(other) and len(places) <= 1
