"""Makes what a pull request's code wrote fit to show."""

import dataclasses
import re
from collections.abc import Callable, Collection, Iterator
from datetime import datetime
from functools import cache
from typing import Any, TypeVar, cast
from xml.sax.saxutils import escape

from bot.replies.markup import ESCAPE_SEQUENCE
from bot.service.secrecy import GITHUB_TOKEN, LONGEST_TOKEN, secret_lines

Value = TypeVar("Value")

_PLAIN = frozenset((type(None), bool, int, float, datetime))
_TOKEN_BYTES = re.compile(GITHUB_TOKEN.pattern.encode())
# An unfinished word that is too short to tell from a token.
_TOKEN_BEGUN = re.compile(rb"g\w{0,39}\Z")
# Control characters but tab and the line ends, what reverses text, and what UTF-8 cannot hold.
_UNPRINTABLE = re.compile("[\0-\x08\x0b\x0c\x0e-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]")


class Redactor:
    """Hides each line of each secret, also as JUnit's XML would spell it, and what is shaped like a token."""

    def __init__(self, secrets: Collection[str]) -> None:
        lines = secret_lines(secrets)
        spellings = {*lines, *map(escape, lines), *(escape(line, {'"': "&quot;"}) for line in lines)}
        self._texts = sorted(spellings, key=len, reverse=True)
        self._bytes = [text.encode(errors="surrogateescape") for text in self._texts]
        # How far a secret that touches some range of bytes can stick out of it.
        self.margin = max([LONGEST_TOKEN, *map(len, self._bytes)])

    def mask(self, data: bytes) -> bytes:
        """Overwrite the secrets with asterisks. The length stays, so offsets into a file stay true."""
        masked = bytearray(data)
        for start, end in self._spans(data):
            masked[start:end] = b"*" * (end - start)
        return bytes(masked)

    def _spans(self, data: bytes) -> Iterator[tuple[int, int]]:
        """Overlapping ones too, so that what is found does not depend on where the data begins."""
        for secret in self._bytes:
            start = -1
            while (start := data.find(secret, start + 1)) >= 0:
                yield start, start + len(secret)
        token = _TOKEN_BYTES.search(data)
        while token:
            yield token.span()
            token = _TOKEN_BYTES.search(data, token.start() + 1)

    def unsettled(self, data: bytes) -> int:
        """Count the last bytes that could still turn out to be the beginning of a secret."""
        for length in range(min(self.margin, len(data)), 0, -1):
            end = data[-length:]
            if _TOKEN_BEGUN.match(end) or any(secret.startswith(end) for secret in self._bytes):
                return length
        return 0

    def text(self, text: str) -> str:
        """Drop colours, mark what cannot be printed, and hide the secrets."""
        if not text.isprintable():
            text = _UNPRINTABLE.sub("\ufffd", ESCAPE_SEQUENCE.sub("", text))
        for secret in self._texts:
            if secret in text:
                text = text.replace(secret, "***")
        return GITHUB_TOKEN.sub("***", text)

    def clean(self, value: Value) -> Value:
        """Give a copy of some dataclasses and lists in which every string has been through `text`."""
        # Most strings, such as commits and states, come again and again.
        return cast(Value, _cleaned(value, cache(self.text)))


def _cleaned(value: Any, text: Callable[[str], str]) -> Any:
    if isinstance(value, str):
        return text(value)
    if isinstance(value, list):
        return [_cleaned(item, text) for item in value]
    if dataclasses.is_dataclass(kind := type(value)):
        fields = {
            name: field if type(field) in _PLAIN else _cleaned(field, text)
            for name, field in vars(value).items()
        }
        return kind(**fields)
    return value
