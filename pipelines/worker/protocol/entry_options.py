"""An entry's targets and options, sorted into what selects tests and what only pytest understands."""

import posixpath
from dataclasses import dataclass

from .matching import containers
from .model import EntrySpec


@dataclass(frozen=True, kw_only=True)
class Options:
    """Paths are relative to the tests root, and normalised."""

    # None leaves the repository's own `-k` or `-m` in force.
    keyword: str | None = None
    marks: str | None = None
    ignore: tuple[str, ...] = ()
    ignore_glob: tuple[str, ...] = ()
    deselect: tuple[str, ...] = ()
    others: tuple[str, ...] = ()


def parse_options(entry: EntrySpec) -> Options:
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
    return Options(
        keyword=values["-k"][-1] if values["-k"] else None,
        marks=values["-m"][-1] if values["-m"] else None,
        ignore=tuple(map(posixpath.normpath, values["--ignore"])),
        ignore_glob=tuple(values["--ignore-glob"]),
        # As in pytest, these are plain prefixes of ids, so a closing slash counts.
        deselect=tuple(prefix.removeprefix("./") for prefix in values["--deselect"]),
        others=tuple(others),
    )


def targets_of(entry: EntrySpec) -> list[str]:
    """Spell the entry's targets as test ids are spelled. The tests root itself is `.`."""
    parts = (target.partition("::") for target in entry.targets or ["."])
    return [posixpath.normpath(path) + separator + names for path, separator, names in parts]


def lineage(node_id: str) -> list[str]:
    """Give an id, and then those of all that holds it, up to the tests root."""
    holders = containers(node_id)[::-1]
    return holders if node_id == "." or node_id.startswith("../") else [*holders, "."]
