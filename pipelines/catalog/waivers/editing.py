"""Adds and removes lines of the waiver file, leaving every other byte as it was."""

import re
from codecs import BOM_UTF8
from collections.abc import Collection

from pipelines.catalog.model import Waiver


def waiver_line(waiver: Waiver) -> str:
    """Format a waiver as a line of the waiver file."""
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
    """Append a line, with the line ending that the file already uses."""
    ending = found[0] if (found := re.search(rb"\r\n|\r|\n", data)) else b"\n"
    if data.removeprefix(BOM_UTF8) and not data.endswith((b"\r", b"\n")):
        data += ending
    return data + line.encode() + ending


def without_lines(data: bytes, numbers: Collection[int]) -> bytes:
    """Remove the lines with these numbers, counted from 1. A byte order mark stays."""
    mark = BOM_UTF8 if data.startswith(BOM_UTF8) else b""
    lines = data.removeprefix(mark).splitlines(keepends=True)
    return mark + b"".join(line for number, line in enumerate(lines, start=1) if number not in numbers)
