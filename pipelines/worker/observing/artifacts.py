"""Tells which builds decide what a job finds at a path."""

import posixpath
from collections.abc import Collection, Sequence
from fnmatch import fnmatchcase
from functools import cached_property
from typing import NamedTuple

from .checkout_paths import CheckoutPaths, outermost_first
from .record_chain import Field

# pytest looks for these in folders that no test uses.
_SOUGHT_BY_PYTEST = (
    "conftest.py",
    "__init__.py",
    "pytest.ini",
    "pytest.toml",
    "pyproject.toml",
    "tox.ini",
    "setup.cfg",
)


class Build(NamedTuple):
    # The ids of the records of what it read.
    records: Sequence[str]
    artifacts: frozenset[str]
    # Its artifact patterns, each split at the slashes.
    patterns: Collection[tuple[str, ...]]


class Artifacts:
    """A build's next run may make any path that its patterns match, and the folders above it."""

    def __init__(self, checkout: CheckoutPaths, builds: Sequence[Build]):
        self._checkout = checkout
        self._builds = builds
        self.all_records = [record for build in builds for record in build.records]

    def records_behind(self, field: Field, path: str) -> list[str]:
        """Return the records of the builds whose next run could change what this access finds."""
        builds = (build for build in self._builds if self._is_behind(build, field, path))
        return [record for build in builds for record in build.records]

    def _is_behind(self, build: Build, field: Field, path: str) -> bool:
        if path in build.artifacts:
            return True
        if field == "listed":
            return any(self._may_add_to(path, pattern) for pattern in build.patterns)
        if not path or path in self._committed or (field == "sought" and f"{path}.py" in self._committed):
            return False
        patterns = list(build.patterns)
        if field == "sought":
            # An extension module has its platform between its name and `.so`.
            patterns += [
                (*parts[:-1], parts[-1].partition(".")[0]) for parts in patterns if _is_module(parts)
            ]
        return not path.endswith(_SOUGHT_BY_PYTEST) and any(_left_after(one, path) for one in patterns)

    def _may_add_to(self, folder: str, pattern: tuple[str, ...]) -> bool:
        left = _left_after(pattern, folder)
        return any(not rest or posixpath.join(folder, rest[0]) not in self._committed for rest in left)

    @cached_property
    def _committed(self) -> set[str]:
        files = self._checkout.files.difference(*(build.artifacts for build in self._builds))
        return files.union(*map(outermost_first, set(map(posixpath.dirname, files))))


def _is_module(pattern: tuple[str, ...]) -> bool:
    return bool(pattern) and pattern[-1].endswith((".py", ".pyc", ".so", "*"))


def _left_after(pattern: tuple[str, ...], path: str) -> list[tuple[str, ...]]:
    """Return what is left of a pattern after a path, for each way that the path matches its start.

    Nothing is left if the pattern matches the path, or a folder above it.
    """
    if not (pattern and path):
        return [pattern]
    name, _, rest = path.partition("/")
    if pattern[0] == "**":
        return _left_after(pattern, rest) + _left_after(pattern[1:], path)
    return _left_after(pattern[1:], rest) if fnmatchcase(name, pattern[0]) else []
