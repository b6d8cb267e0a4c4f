"""Gives a folder's file the `sys.path` that it would have if pytest imported the folder's other files too.

pytest adds each test file's folder. A module in one of them can serve, or shadow, another file's import.
"""

import sys
from pathlib import Path

import pytest

from ..observing.in_process.observer import Observer
from ..observing.in_process.paths import ABSENT, state_of
from ..protocol.entry_options import with_parents


class SearchPathPlugin:
    def __init__(self, observer: Observer):
        self._observer = observer
        # By folder, the first test file that is left out, until pytest passes the place where it would be.
        self._left_out: dict[Path, Path] = {}
        # The test file that put each folder on the path.
        self._added_by: dict[str, Path] = {}

    def leave_out(self, file: Path, config: pytest.Config) -> None:
        if file.parent not in self._left_out and any(map(file.match, config.getini("python_files"))):
            self._left_out[file.parent] = file

    def pytest_collectstart(self, collector: pytest.Collector) -> None:
        path = collector.path
        for folder, file in list(self._left_out.items()):
            if not (path.is_relative_to(folder) and path.parts < file.parts):
                self._add(self._left_out.pop(folder), collector.config)
        if isinstance(collector, pytest.Module):
            self._note_cause(str(import_root(path)), path)

    @pytest.hookimpl(tryfirst=True)
    def pytest_collection_modifyitems(self, config: pytest.Config) -> None:
        while self._left_out:
            self._add(self._left_out.popitem()[1], config)

    def pytest_sessionfinish(self) -> None:
        """If a module came from such a folder, removing the test file could break its import."""
        used = {folder for file in self._observer.imported_files() for folder in with_parents(file)}
        for folder, file in self._added_by.items():
            if (self._observer.in_checkout(folder) or ".") in used:
                self._observer.log("probed", self._observer.in_checkout(str(file)) or "")

    def _add(self, file: Path, config: pytest.Config) -> None:
        mode = config.getoption("importmode")
        uses_namespaces = pytest.version_tuple >= (8, 1) and config.getini("consider_namespace_packages")
        folder = str(import_root(file))
        if mode != "importlib" and not uses_namespaces and folder != sys.path[0]:
            self._note_cause(folder, file)
            sys.path.insert(0 if mode == "prepend" else len(sys.path), folder)

    def _note_cause(self, folder: str, file: Path) -> None:
        if folder not in sys.path:
            self._added_by[folder] = file


def import_root(file: Path) -> Path:
    """Return the folder that pytest adds for a test file: the nearest that is no package."""
    return next(
        folder
        for folder in file.parents
        if not folder.name.isidentifier() or state_of(f"{folder}/__init__.py") == ABSENT
    )
