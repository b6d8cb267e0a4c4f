"""Points an interpreter's editable installs at the job's checkout.

A copy of this file runs at the start of every Python process of a job. So it imports only what Python has
loaded by then, and it works on Python 3.7.
"""

# ruff: noqa: PTH110, PTH112, PTH117, PTH119, PTH120, PTH208

from __future__ import annotations

import os
import site
import sys

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterator, Sequence
    from importlib.machinery import ModuleSpec
    from typing import Any

_added: set[str] = set()


def install(folders: list[str], prefix: str, tree: str | None, checkout: str) -> None:
    """Add the site-packages `folders` of the interpreter in `prefix`, with editable installs redirected."""
    # Some packages look for their libraries in `site.getsitepackages()`.
    if prefix not in site.PREFIXES:
        site.PREFIXES.append(prefix)
    for folder in folders:
        # Python may read a virtual environment's .pth files twice.
        if folder not in _added:
            _added.add(folder)
            site.addsitedir(folder)
    redirect(tree, checkout)


def redirect(tree: str | None, checkout: str) -> list[str]:
    """Import from `checkout` whatever would come from `tree`, the working tree. Safe to repeat.

    Return the folders of the checkout that a child process needs on its search path to do the same.
    """
    copies = _Copies(tree, checkout)
    roots = []
    # Most editable installs are a folder on the search path.
    for place in [place for place in sys.path if os.path.isabs(place)]:
        copy = copies.of_working_tree(place)
        if copy:
            sys.path[sys.path.index(place)] = copy
        else:
            copy = copies.of_other_clone(place)
            if not copy or copy in sys.path or not _share_a_package(place, copy):
                continue
            sys.path.insert(sys.path.index(place), copy)
        roots.append(copy)
    # The others are import finders. Those of setuptools have tables, which its namespace packages use too.
    for number, finder in enumerate(sys.meta_path):
        name = str(getattr(finder, "__module__", ""))
        if "editable" not in name:
            continue
        sys.meta_path[number] = _RedirectedFinder(finder, copies)
        mapping = getattr(sys.modules.get(name), "MAPPING", {})
        for package, place in mapping.items():
            copy = copies.of_working_tree(place)
            mapping[package] = copy or place
            if copy and os.path.basename(copy) == package:
                roots.append(os.path.dirname(copy))
        for places in getattr(sys.modules.get(name), "NAMESPACES", {}).values():
            places[:] = [copies.of_working_tree(place) or place for place in places]
    return roots


class _Copies:
    """Maps a path to the same path in the checkout, whether that exists or not."""

    def __init__(self, tree: str | None, checkout: str):
        self._tree = tree and os.path.realpath(tree)
        self.checkout = checkout

    def of_working_tree(self, place: str) -> str | None:
        return self._copy(place, self._tree) if self._tree else None

    def of_other_clone(self, place: str) -> str | None:
        """The project may be installed from another clone or git worktree than the one being tested."""
        if is_installed(place):
            return None
        clones = (folder for folder in _with_parents(place) if os.path.exists(f"{folder}/.git"))
        copy = self._copy(place, next(clones, self.checkout))
        return copy if copy and os.path.exists(copy) else None

    def _copy(self, place: str, root: str) -> str | None:
        path = os.path.realpath(place)
        # Environments, interpreters and stagebot's home may be inside the working tree.
        apart = (os.path.dirname(self.checkout), os.path.realpath(sys.base_prefix))
        if not _is_in(path, root) or root == self.checkout or is_installed(path[len(root) :]):
            return None
        if any(_is_in(path, folder) and not _is_in(root, folder) for folder in apart):
            return None
        return self.checkout + path[len(root) :]


class _RedirectedFinder:
    """Wraps an editable install's finder, so that it finds the checkout's copy of a module."""

    def __init__(self, finder: Any, copies: _Copies):
        self._finder = finder
        self._copies = copies

    def __getattr__(self, name: str) -> Any:
        return getattr(self._finder, name)

    def find_spec(
        self, name: str, path: Sequence[str] | None = None, target: Any = None
    ) -> ModuleSpec | None:
        spec: ModuleSpec | None = self._finder.find_spec(name, path, target)
        if spec is None or not spec.origin or not spec.has_location:
            return spec
        from importlib.util import spec_from_file_location

        origin, checkout = spec.origin, self._copies.checkout
        copy = self._copies.of_working_tree(origin) or self._copies.of_other_clone(origin)
        if copy:
            # Never fall back to the working tree: its other files are in no fingerprint.
            return spec_from_file_location(name, copy) if os.path.exists(copy) else None
        # If the commit deleted a module from a package, do not let the finder supply it from elsewhere.
        deleted = origin.endswith(".py") and not _is_in(origin, checkout) and not is_installed(origin)
        return None if deleted and any(_is_in(folder, checkout) for folder in path or ()) else spec


def is_installed(path: str) -> bool:
    return "/site-packages/" in f"{path}/" or "/dist-packages/" in f"{path}/"


def _share_a_package(one: str, other: str) -> bool:
    names = set(os.listdir(other) if os.path.isdir(other) else ()) - {"test", "tests"}
    return any(all(os.path.exists(f"{root}/{name}/__init__.py") for root in (one, other)) for name in names)


def _is_in(path: str, folder: str) -> bool:
    return f"{path}/".startswith(f"{folder}/")


def _with_parents(place: str) -> Iterator[str]:
    path = os.path.realpath(place)
    while path != "/":
        yield path
        path = os.path.dirname(path)
