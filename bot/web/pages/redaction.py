"""Makes what a pull request's code wrote fit to show."""

import dataclasses
import re
from collections.abc import Collection
from typing import Any, TypeVar, cast
from xml.sax.saxutils import escape

Value = TypeVar("Value")

# A shorter one is likelier to be an ordinary word, and hiding that would tell what the secret is.
SHORTEST_SECRET = 8

_ESCAPE_SEQUENCE = re.compile(r"\x1b\[[0-9;?]*[A-Za-z]")
# Control characters but tab and the line ends, what reverses text, and what UTF-8 cannot hold.
_UNPRINTABLE = re.compile("[\0-\x08\x0b\x0c\x0e-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]")


class Redactor:
    """Hides each line of each secret, also as JUnit's XML would spell it."""

    def __init__(self, secrets: Collection[str]) -> None:
        lines = {line.strip() for secret in secrets for line in secret.splitlines()}
        lines = {line for line in lines if len(line) >= SHORTEST_SECRET}
        spellings = {*lines, *map(escape, lines), *(escape(line, {'"': "&quot;"}) for line in lines)}
        self._texts = sorted(spellings, key=len, reverse=True)
        self._bytes = [text.encode(errors="surrogateescape") for text in self._texts]
        # How far a secret that touches some range of bytes can stick out of it.
        self.margin = max(map(len, self._bytes), default=1) - 1

    def mask(self, data: bytes) -> bytes:
        """Overwrite the secrets with asterisks. The length stays, so offsets into a file stay true."""
        found = [secret for secret in self._bytes if secret in data]
        if not found:
            return data
        masked = bytearray(data)
        for secret in found:
            start = -1
            while (start := data.find(secret, start + 1)) >= 0:
                masked[start : start + len(secret)] = b"*" * len(secret)
        return bytes(masked)

    def unsettled(self, data: bytes) -> int:
        """Count the last bytes that could still turn out to be the beginning of a secret."""
        for length in range(min(self.margin, len(data)), 0, -1):
            if any(secret.startswith(data[-length:]) for secret in self._bytes):
                return length
        return 0

    def text(self, text: str) -> str:
        """Drop colours, mark what cannot be printed, and hide the secrets."""
        if not text.isprintable():
            text = _UNPRINTABLE.sub("\ufffd", _ESCAPE_SEQUENCE.sub("", text))
        for secret in self._texts:
            if secret in text:
                text = text.replace(secret, "***")
        return text

    def clean(self, value: Value) -> Value:
        """Give a copy of some dataclasses and lists in which every string has been through `text`."""
        return cast(Value, self._clean(value))

    def _clean(self, value: Any) -> Any:
        if isinstance(value, str):
            return self.text(value)
        if isinstance(value, list):
            return [self._clean(item) for item in value]
        if dataclasses.is_dataclass(kind := type(value)):
            return kind(**{name: self._clean(field) for name, field in vars(value).items()})
        return value
