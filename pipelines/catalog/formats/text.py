"""A catalog file's text, however an editor saved it, and the error for one that cannot be used."""

import codecs
import re
from collections.abc import Iterable

from pipelines.catalog.files import Files
from pipelines.catalog.model import Finding, Source
from pipelines.errors import InputError

MAX_FILE_BYTES = 8 * 1024 * 1024
MAX_LINE_LENGTH = 4096

_RUNS_COMPARED = 20
_CHOICES_COMPARED = 25
# What text copied from a web page or a chat brings along.
_SPACES = re.compile("[\xa0\u2000-\u200a\u202f\u205f\u3000]")
_INVISIBLE = re.compile("[\xad\u200b\u200e\u200f\u202a-\u202e\u2060\u2066-\u2069\ufeff]")


class CatalogError(InputError):
    """A file, or a part of one, that cannot be used."""

    def __init__(self, *findings: Finding) -> None:
        super().__init__("\n".join(f"{finding.source}: {finding.message}" for finding in findings))
        self.findings = findings

    @classmethod
    def at(cls, source: Source, message: str) -> "CatalogError":
        return cls(error(source, message))


def error(source: Source, message: str) -> Finding:
    return Finding(severity="error", source=source, message=message)


def warning(source: Source, message: str) -> Finding:
    return Finding(severity="warning", source=source, message=message)


def note(source: Source, message: str) -> Finding:
    return Finding(severity="note", source=source, message=message)


def quoted(word: str) -> str:
    """Show a user's word in a message, cut short if need be."""
    return repr(word if len(word) <= 200 else word[:200] + "...")


def likeliest(word: str, choices: Iterable[str], *, cutoff: float = 0.5) -> str | None:
    """Give the choice nearest to the word, of however many there are."""
    # Only a mistake needs difflib, and `stagebot map` is held to a start-up time.
    from pipelines.suggest import nearest

    # Test ids are long and alike, and comparing two takes a millisecond, so most are ruled out beforehand.
    step = max(len(word) // _RUNS_COMPARED, 1)
    runs = {word.lower()[start : start + 3] for start in range(0, len(word), step)}

    def distance(choice: str) -> tuple[int, int, str]:
        return -sum(map(choice.lower().__contains__, runs)), abs(len(choice) - len(word)), choice

    return nearest(word, sorted(set(choices), key=distance)[:_CHOICES_COMPARED], cutoff=cutoff)


def did_you_mean(word: str, choices: Iterable[str], *, cutoff: float = 0.5) -> str:
    """Give the end of a message that offers the nearest choice, or nothing."""
    found = likeliest(word, choices, cutoff=cutoff)
    return "" if found is None else f"; did you mean {quoted(found)}?"


def encoding_of(data: bytes) -> str:
    """Name the codec that reads the bytes, and that writes them again with their byte order mark."""
    if data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        return "utf-16"
    return "utf-8-sig" if data.startswith(codecs.BOM_UTF8) else "utf-8"


def decode(data: bytes, path: str) -> str:
    """Give the text with `\\n` for every line end, plain spaces, and no zero-width characters."""
    if len(data) > MAX_FILE_BYTES:
        raise CatalogError.at(Source(path, 1), f"the file is larger than {MAX_FILE_BYTES >> 20} MiB")
    try:
        text = data.decode(encoding_of(data))
    except UnicodeDecodeError as problem:
        line = data.count(b"\n", 0, problem.start) + 1
        raise CatalogError.at(Source(path, line), "this is not UTF-8; save the file as UTF-8") from None
    text = text.replace("\r\n", "\n").replace("\r", "\n")
    if not text.isascii():
        text = _INVISIBLE.sub("", _SPACES.sub(" ", text))
    if "\0" in text:
        line = text.count("\n", 0, text.index("\0")) + 1
        raise CatalogError.at(Source(path, line), "this is not text; save the file as UTF-8")
    return text


def read_text(files: Files, path: str) -> str | None:
    """Give a file's text, or None where there is no such file."""
    data = files.read(path, limit=MAX_FILE_BYTES + 1)
    return None if data is None else decode(data, path)
