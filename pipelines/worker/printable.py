"""Removes from text what could disturb a terminal, a page or a database."""

import re

_ESCAPE_SEQUENCE = re.compile(r"\x1b\[[0-9;?]*[A-Za-z]")
# Control characters other than tab and line ends, text direction overrides, and lone surrogates.
_UNPRINTABLE = re.compile("[\0-\x08\x0b\x0c\x0e-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]")


def without_escapes(text: str) -> str:
    """Remove terminal escape sequences, such as colours."""
    return _ESCAPE_SEQUENCE.sub("", text)


def printable(text: str, *, replacement: str = "\ufffd") -> str:
    """Remove escape sequences and replace each unprintable character. Tabs and line ends stay."""
    return _UNPRINTABLE.sub(replacement, without_escapes(text))
