"""Reads Python files as text, and finds their conftests and imports without parsing them."""

import posixpath
import re
from functools import cache

from pipelines.catalog.files import Files
from pipelines.worker.protocol.matching import containers

MAX_SOURCE_BYTES = 2 * 1024 * 1024
_IMPORT = re.compile(r"\n(?:from|import) +(\.*)([\w.]*)(?: +import +(\w+))?")


class SourceTexts:
    """A repository's Python sources. Each file is read at most once."""

    def __init__(self, files: Files, tests_root: str) -> None:
        self._files = files
        self._tests_root = tests_root
        self.text = cache(self._read)
        self._imports = cache(self._find_imports)

    def _read(self, path: str) -> str | None:
        data = self._files.read(path, limit=MAX_SOURCE_BYTES)
        return None if data is None else data.decode("utf-8-sig", errors="replace")

    def conftests(self, path: str) -> list[str]:
        """List the `conftest.py` files that apply to a test file, nearest first."""
        folders = [*reversed(containers(path)[:-1]), ""]
        candidates = (posixpath.join(folder, "conftest.py") for folder in folders)
        return [candidate for candidate in candidates if self.text(candidate) is not None]

    def with_imports(self, path: str) -> list[str]:
        """List a file, its conftests, and the repository's modules that any of them imports directly."""
        importers = [path, *self.conftests(path)]
        return [*importers, *(imported for importer in importers for imported in self._imports(importer))]

    def _find_imports(self, importer: str) -> list[str]:
        located = (
            self.locate(importer, len(dots), module)
            for dots, package, name in _IMPORT.findall("\n" + (self.text(importer) or ""))
            for module in (package, f"{package}.{name}")
        )
        return list(filter(None, located))

    def locate(self, importer: str, level: int, module: str) -> str | None:
        """Return the file of an imported module, if it is in the repository. `level` counts leading dots."""
        folder = posixpath.dirname(importer)
        if level:
            roots = [posixpath.join(folder, *[".."] * (level - 1))]
        else:
            roots = ["", folder, self._tests_root, posixpath.dirname(self._tests_root), "src"]
        stems = (posixpath.normpath(posixpath.join(root, *module.split("."))) for root in roots)
        paths = (stem + end for stem in stems if stem[0] != "." for end in (".py", "/__init__.py"))
        return next((path for path in paths if self.text(path) is not None), None)
