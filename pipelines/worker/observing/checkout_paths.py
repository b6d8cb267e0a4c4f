"""Turns the paths that a job used into paths that a commit can change."""

import os
import posixpath
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from functools import cached_property
from pathlib import Path


class CheckoutPaths:
    """A checkout's files and folders before anything ran in it. Paths are relative, and the root is ""."""

    def __init__(self, checkout: Path):
        self._root = f"{checkout}/"
        self.files: set[str] = set()
        self.folders: set[str] = set()
        # The `.git` of the checkout and of its submodules, without what is in them.
        self.git_folders: list[str] = []
        self._links: set[str] = set()
        waiting = [""]
        while waiting:
            self.folders.add(folder := waiting.pop())
            for child in os.scandir(self._root + folder):
                path = posixpath.join(folder, child.name)
                if not child.is_dir(follow_symlinks=False):
                    (self._links if child.is_symlink() else self.files).add(path)
                else:
                    (self.git_folders if child.name == ".git" else waiting).append(path)

    @cached_property
    def files_in(self) -> Mapping[str, list[str]]:
        return _by_folder(self.files)

    @cached_property
    def links_in(self) -> Mapping[str, list[str]]:
        return _by_folder(self._links)

    def absolute(self, path: str) -> str:
        return (self._root + path).rstrip("/")

    def relative(self, path: str) -> str | None:
        return path[len(self._root) :].rstrip("/") if f"{path}/".startswith(self._root) else None

    def follow_links(self, path: str) -> str:
        """Return the path without the commit's links. It is absolute if they lead outside."""
        if self._links.isdisjoint(outermost_first(path)):
            return path
        real = os.path.realpath(self._root + path)
        inside = self.relative(real)
        return real if inside is None else inside

    def first_missing(self, path: str) -> str | None:
        """Return the outermost part of a path that the commit lacks, or None if the commit has it all."""
        missing = (
            part for part in outermost_first(path) if part not in self.folders and part not in self.files
        )
        return next(missing, None)


def _by_folder(paths: Iterable[str]) -> Mapping[str, list[str]]:
    found = defaultdict(list)
    for path in paths:
        found[posixpath.dirname(path)].append(path)
    return found


def outermost_first(path: str) -> Iterator[str]:
    parts = path.split("/")
    return ("/".join(parts[:count]) for count in range(1, len(parts) + 1))
