"""Parses an entry's targets and pytest options. The worker applies the options that select tests itself."""

import posixpath
from dataclasses import dataclass

from .matching import containers, path_of
from .spec_and_report import EntrySpec


@dataclass(frozen=True, kw_only=True)
class EntryOptions:
    """Paths are relative to the tests root, and normalised."""

    # None leaves the repository's own `-k` or `-m` in force.
    keyword: str | None = None
    marks: str | None = None
    ignore: frozenset[str] = frozenset()
    ignore_glob: tuple[str, ...] = ()
    deselect: tuple[str, ...] = ()
    others: tuple[str, ...] = ()


def parse_options(entry: EntrySpec) -> EntryOptions:
    values: dict[str, list[str]] = {
        name: [] for name in ("-k", "-m", "--ignore", "--ignore-glob", "--deselect")
    }
    others = []
    words = iter(entry.options)
    for word in words:
        name, equals, value = word.partition("=")
        if name in values and equals:
            values[name].append(value)
        elif word in values and (following := next(words, None)) is not None:
            values[word].append(following)
        elif word[:2] in values and word[2:]:
            values[word[:2]].append(word[2:])
        else:
            others.append(word)
    return EntryOptions(
        keyword=values["-k"][-1] if values["-k"] else None,
        marks=values["-m"][-1] if values["-m"] else None,
        ignore=frozenset(map(posixpath.normpath, values["--ignore"])),
        ignore_glob=tuple(values["--ignore-glob"]),
        # As in pytest, these are plain prefixes of ids, so a trailing slash matters.
        deselect=tuple(prefix.removeprefix("./") for prefix in values["--deselect"]),
        others=tuple(others),
    )


def targets_of(entry: EntrySpec) -> list[str]:
    """Return the entry's targets, normalised like test ids. The tests root itself is `.`."""
    parts = (target.partition("::") for target in entry.targets or ["."])
    return [posixpath.normpath(path) + separator + names for path, separator, names in parts]


def with_parents(node_id: str) -> list[str]:
    """Return an id, then its function, classes, file and folders, up to the tests root."""
    holders = containers(node_id)[::-1]
    return holders if node_id == "." or node_id.startswith("../") else [*holders, "."]


def roots_of(entry: EntrySpec) -> list[str]:
    """Return the paths that pytest is given. For a part, those are the whole entry's."""
    return [posixpath.normpath(path_of(target)) for target in entry.within or entry.targets or ["."]]
