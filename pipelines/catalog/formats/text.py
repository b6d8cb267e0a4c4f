"""Decodes a catalog file as UTF-8, within the size limit."""

import re

from pipelines.catalog.files import Files
from pipelines.catalog.findings import CatalogError
from pipelines.catalog.model import Source

MAX_FILE_BYTES = 8 * 1024 * 1024
MAX_LINE_LENGTH = 4096

# Text pasted from a web page or a chat often has these. In a test id they would silently match nothing.
_UNUSUAL_SPACES = re.compile("[\xa0\u2000-\u200a\u202f\u205f\u3000]")
_ZERO_WIDTH = re.compile("[\xad\u200b\u200e\u200f\u202a-\u202e\u2060\u2066-\u2069\ufeff]")


def decode(data: bytes, path: str) -> str:
    """Return the text with `\\n` line endings, plain spaces and no zero-width characters."""
    if len(data) > MAX_FILE_BYTES:
        raise CatalogError.at(Source(path, 1), f"the file is larger than {MAX_FILE_BYTES >> 20} MiB")
    try:
        text = data.replace(b"\r\n", b"\n").replace(b"\r", b"\n").decode("utf-8-sig")
    except UnicodeDecodeError as problem:
        line = problem.object.count(b"\n", 0, problem.start) + 1
        cause = f"this is not UTF-8 (byte {problem.object[problem.start]:#x}), but perhaps UTF-16 or Latin-1"
        raise CatalogError.at(Source(path, line), f"{cause}; save the file as UTF-8") from None
    # UTF-16 without a byte order mark decodes as UTF-8, with a NUL beside each ASCII character.
    if "\0" in text:
        line = text.count("\n", 0, text.index("\0")) + 1
        cause = "this is not text (a NUL byte), or it is UTF-16"
        raise CatalogError.at(Source(path, line), f"{cause}; save the file as UTF-8")
    return _ZERO_WIDTH.sub("", _UNUSUAL_SPACES.sub(" ", text))


def read_text(files: Files, path: str) -> str | None:
    """Return a file's text, or None if there is no such file."""
    data = files.read(path, limit=MAX_FILE_BYTES + 1)
    return None if data is None else decode(data, path)
