"""Adds and removes lines of the waiver file, leaving every other byte as it was."""

import re
from collections.abc import Collection

from pipelines.catalog.formats.text import encoding_of
from pipelines.catalog.model import Waiver

_LINE = re.compile(r"[^\r\n]*(?:\r\n|\r|\n)|[^\r\n]+")


def waiver_line(waiver: Waiver) -> str:
    """Spell a waiver as a line of the file."""
    sms = waiver.sms and "-".join(f"sm{sm}" for sm in dict.fromkeys(waiver.sms))
    prefixes = (("full", waiver.scope), ("full", sms), ("model", waiver.model))
    words = ["".join(f"{kind}:{value}/" for kind, value in prefixes if value) + waiver.entry, waiver.marker]
    if waiver.reason:
        words.append(f"({waiver.reason})")
    for key, value in (("owner", waiver.owner), ("expires", waiver.expires), ("error", waiver.error)):
        if value is not None:
            text = str(value)
            plain = key != "error" and re.fullmatch(r"[\w@./-]+", text)
            words.append(f"{key}={text}" if plain else key + '="' + re.sub(r'(["\\])', r"\\\1", text) + '"')
    return " ".join(words)


def with_line(data: bytes, line: str) -> bytes:
    """Append a line, in the file's own encoding and with its own line ending."""
    text = data.decode(encoding_of(data))
    ending = found[0] if (found := re.search(r"\r\n|\r|\n", text)) else "\n"
    if text and not text.endswith(("\r", "\n")):
        text += ending
    return (text + line + ending).encode(encoding_of(data))


def without_lines(data: bytes, numbers: Collection[int]) -> bytes:
    """Remove the lines with these numbers, counted from 1."""
    lines = _LINE.findall(data.decode(encoding_of(data)))
    kept = (line for number, line in enumerate(lines, start=1) if number not in numbers)
    return "".join(kept).encode(encoding_of(data))
