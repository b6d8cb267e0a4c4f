"""Hides secrets in text. It is part of the worker so that a job can mask its output as it writes it."""

import dataclasses
import json
import os
import re
import shlex
from collections.abc import Iterable, Iterator
from functools import cache
from html import escape
from typing import Any, TypeVar
from urllib.parse import quote, quote_plus

from .find_secrets import PASS_ENV, credentials_in
from .protocol.spec_and_report import EntryReport, JobReport, TestReport

Report = TypeVar("Report", JobReport, EntryReport, TestReport)

# Shorter values are often ordinary text, and masking that text would reveal the secret.
_SHORTEST_SECRET = 6
_SHORTEST_WORD_OR_NUMBER = 8
# pytest abbreviates long values and long lines are cut, so a secret's prefix or suffix is hidden too, from
# these lengths on. Next to a sign of a cut, a shorter match is enough.
_SHORTEST_PIECE = 12
_SHORTEST_AT_LINE_EDGE = 8
_SHORTEST_AT_ELLIPSIS = 4

# Three or more dots, or the ellipsis character in UTF-8.
_ELLIPSIS = re.compile(rb"\.\.\.+|\xe2\x80\xa6")
_LONGEST_MATCH = 2_100
# Credentials recognized by their format; group 1 is hidden. Each pattern starts with a literal, which makes
# the search fast. The look-behinds keep names such as `test_weighs_each_shard_by_its_stored_duration` from
# matching as a GitHub token.
_CREDENTIAL_PATTERNS = (
    re.compile(
        rb"(g(?:(?:hs_\d{1,20}_eyJ|(?<![A-Za-z]g)h(?:s_[\w.-]{30}|[pousr]_\w{4,29}\.\.\.))[\w.-]{0,2000}"
        rb"|(?:h[pousr]_[A-Za-z0-9]{30}|(?<![A-Za-z]g)h[pousr]_\w{30}|ithub_pat_\w{30})\w{0,225}))"
    ),
    re.compile(rb"://(?!git@)([^\s/\"'`<>]{1,2000})@(?!sha256:)"),
    re.compile(rb"uthorization[\"']?[:=,] ?b?[\"']?(?:Basic|Bearer|token) ([\w.~+/=-]{12,2000})"),
    re.compile(
        rb"[?&;](?i:(?:\w{1,20}_|x-amz-security-)?token|api_?key|password|sig|(?:x-amz-|x-goog-)?signature)"
        rb"=([\w%.~+/=-]{8,2000})"
    ),
)


class Redactor:
    """Hides each line of each secret, also when escaped, and any text in a known credential format."""

    def __init__(self, secrets: Iterable[str]) -> None:
        lines = {line.strip() for secret in secrets for line in secret.splitlines()}
        self._secrets = {encoded for line in lines if _can_hide(line) for encoded in _encodings(line)}
        lengths = range(_SHORTEST_AT_ELLIPSIS, _SHORTEST_PIECE)
        # The secrets' short prefixes and suffixes, which are hidden only next to an ellipsis.
        self._heads = {secret[:length] for secret in self._secrets for length in lengths}
        self._tails = {secret[-length:] for secret in self._secrets for length in lengths}
        # Whether a byte is hidden depends only on the bytes within this distance of it.
        self.margin = max([_LONGEST_MATCH, *(len(secret) + 3 for secret in self._secrets)])

    def text(self, text: str) -> str:
        """Put `***` in place of each secret."""
        data = text.encode(errors="surrogatepass")
        kept, position = [], 0
        for start, end in sorted(self._spans(data)):
            if start >= position:
                kept.append(data[position:start])
            position = max(position, end)
        if not kept:
            return text
        # A partial secret can end in the middle of a UTF-8 character.
        return b"***".join([*kept, data[position:]]).decode(errors="replace")

    def mask(self, data: bytes) -> bytes:
        """Overwrite secrets with asterisks. The length does not change, so file offsets stay valid."""
        masked = bytearray(data)
        for start, end in self._spans(data):
            masked[start:end] = b"*" * (end - start)
        return bytes(masked)

    def report(self, report: Report) -> Report:
        """Redact a report's messages. The ids of its tests and entries stay, since results are kept by id."""
        changes: dict[str, Any] = {}
        for name, value in vars(report).items():
            if value and name in ("message", "details", "error", "debug_command"):
                changes[name] = self.text(value)
            elif name in ("entries", "tests"):
                changes[name] = tuple(map(self.report, value))
        return dataclasses.replace(report, **changes) if changes else report

    def unsettled(self, data: bytes) -> int:
        """Return how many trailing bytes could turn out to be part of a secret once more is written."""
        most = min(self.margin, len(data))
        for length in range(most):
            edge = data[max(0, len(data) - length - 2) : len(data) - length]
            if edge[-1:].isspace() and not any(edge in secret for secret in self._secrets):
                return length
        return most

    def _spans(self, data: bytes) -> Iterator[tuple[int, int]]:
        for pattern in _CREDENTIAL_PATTERNS:
            # Overlapping matches too, so that what is found does not depend on where the data begins.
            found = pattern.search(data)
            while found:
                yield found.span(1)
                found = pattern.search(data, found.start() + 1)
        backwards = data[::-1]
        for secret in self._secrets:
            yield from _long_prefixes(data, secret)
            # Read backwards, a suffix is a prefix.
            for start, end in _long_prefixes(backwards, secret[::-1]):
                yield len(data) - end, len(data) - start
        for ellipsis in _ELLIPSIS.finditer(data) if self._secrets else ():
            start, end = ellipsis.span()
            for length in range(_SHORTEST_AT_ELLIPSIS, _SHORTEST_PIECE):
                if start >= length and data[start - length : start] in self._heads:
                    yield start - length, start
                if end + length <= len(data) and data[end : end + length] in self._tails:
                    yield end, end + length
            for secret in self._secrets:
                yield from _pieces_beside(data, start, end, secret)


class MaskedStream:
    """Masks output that arrives in chunks. It holds back the end of a chunk that may be half of a secret."""

    def __init__(self, redactor: Redactor) -> None:
        self._redactor = redactor
        # The last bytes that were returned, before masking, and the bytes held back since.
        self._emitted = self._held = b""

    def feed(self, chunk: bytes, *, final: bool = False) -> bytes:
        """Return the masked bytes that are safe to write now; with `final`, all that are left."""
        start, data = len(self._emitted), self._emitted + self._held + chunk
        end = len(data) if final else max(start, len(data) - self._redactor.unsettled(data))
        self._emitted, self._held = data[max(0, end - self._redactor.margin) : end], data[end:]
        return self._redactor.mask(data)[start:end]


@cache
def job_redactor() -> Redactor:
    """Return the redactor for this job's environment variables. The spec holds no secrets."""
    redactor = Redactor(credentials_in(os.environ))
    # Only the redactor needs PASS_ENV. A job's commands get none of the bot's settings.
    os.environ.pop(PASS_ENV, None)
    return redactor


def _can_hide(line: str) -> bool:
    return len(line) >= (_SHORTEST_WORD_OR_NUMBER if line.isalpha() or line.isdigit() else _SHORTEST_SECRET)


def _encodings(line: str) -> set[bytes]:
    """Return a line as it is, and as Python, pytest's ids, JSON, shells, XML and URLs write it."""
    data, xml = line.encode(errors="surrogateescape"), escape(line, quote=False)
    python = (repr(line)[1:-1], repr(data)[2:-1], line.encode("unicode_escape").decode())
    shell = (line.replace("'", shlex.quote("'")[1:-1]), line.replace("'", r"'\''"))
    urls = (quote(data), quote(data, safe=""), quote_plus(data))
    texts = (*python, *shell, *urls, json.dumps(line)[1:-1], xml, xml.replace('"', "&quot;"))
    return {data, *(text.encode(errors="surrogateescape") for text in texts)}


def _long_prefixes(data: bytes, secret: bytes) -> Iterator[tuple[int, int]]:
    """Find the secret, and its prefixes that are too long to match by chance."""
    start = -1
    while (start := data.find(secret[:_SHORTEST_AT_LINE_EDGE], start + 1)) >= 0:
        end = start + _common_length(data[start : start + len(secret)], secret)
        if end - start >= min(_SHORTEST_PIECE, len(secret)) or data[end : end + 1] in (b"", b"\r", b"\n"):
            yield start, end


def _pieces_beside(data: bytes, start: int, end: int, secret: bytes) -> Iterator[tuple[int, int]]:
    """Find a secret's middle next to the ellipsis at `start:end`, as in pytest's assertion diffs."""
    if start >= _SHORTEST_PIECE and (at := secret.find(data[start - _SHORTEST_PIECE : start])) >= 0:
        piece = secret[: at + _SHORTEST_PIECE]
        yield start - _common_length(data[max(0, start - len(piece)) : start][::-1], piece[::-1]), start
    if end + _SHORTEST_PIECE <= len(data) and (at := secret.find(data[end : end + _SHORTEST_PIECE])) >= 0:
        yield end, end + _common_length(data[end : end + len(secret)], secret[at:])


def _common_length(one: bytes, other: bytes) -> int:
    differences = (index for index, (a, b) in enumerate(zip(one, other, strict=False)) if a != b)
    return next(differences, min(len(one), len(other)))
