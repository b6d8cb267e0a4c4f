"""Builds the errors, warnings and notes about a catalog's files."""

from collections.abc import Iterable

from pipelines.catalog.model import Finding, Source
from pipelines.errors import InputError
from pipelines.suggest import nearest


class CatalogError(InputError):
    """A file, or a part of one, cannot be used."""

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
    """Quote a user's text for a message, cut to 200 characters."""
    return repr(word if len(word) <= 200 else word[:200] + "...")


def did_you_mean(word: str, choices: Iterable[str], *, cutoff: float = 0.5) -> str:
    """Return "; did you mean ...?" to append to a message, or "" if no choice is close."""
    found = nearest(word, choices, cutoff=cutoff)
    return "" if found is None else f"; did you mean {quoted(found)}?"
