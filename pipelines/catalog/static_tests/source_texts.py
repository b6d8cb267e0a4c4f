"""The text of a repository's Python files, and which files each leans on."""

import posixpath
import re

from pipelines.catalog.files import Files

MAX_SOURCE_BYTES = 2 * 1024 * 1024
_IMPORT = re.compile(r"\n(?:from|import) +(\.*)([\w.]*)(?: +import +(\w+))?")


class SourceTexts:
    """Reads each file once."""

    def __init__(self, files: Files, tests_root: str) -> None:
        self._files = files
        self._tests_root = tests_root
        self._texts: dict[str, str | None] = {}
        self._conftests: dict[str, list[str]] = {}
        self._imports: dict[str, list[str]] = {}
        self._located: dict[tuple[str, int, str], str | None] = {}

    def text(self, path: str) -> str | None:
        if path not in self._texts:
            data = self._files.read(path, limit=MAX_SOURCE_BYTES)
            self._texts[path] = None if data is None else data.decode(errors="replace").removeprefix("\ufeff")
        return self._texts[path]

    def conftests(self, path: str) -> list[str]:
        """List the `conftest.py` files that serve a test file, nearest first."""
        folder = path.rpartition("/")[0]
        if folder not in self._conftests:
            own = posixpath.join(folder, "conftest.py")
            above = self.conftests(folder) if folder else []
            self._conftests[folder] = above if self.text(own) is None else [own, *above]
        return self._conftests[folder]

    def neighbours(self, path: str) -> list[str]:
        """List a file, its conftests and the repository's modules that they import, without parsing any."""
        found: list[str] = []
        for importer in (path, *self.conftests(path)):
            if importer not in self._imports:
                located = (
                    self.locate(importer, len(dots), module)
                    for dots, package, name in _IMPORT.findall("\n" + (self.text(importer) or ""))
                    for module in (package, f"{package}.{name}")
                )
                self._imports[importer] = list(filter(None, located))
            found += (importer, *self._imports[importer])
        return found

    def locate(self, importer: str, level: int, module: str) -> str | None:
        """Find the file of an imported module, if it is in the repository. `level` counts leading dots."""
        folder = importer.rpartition("/")[0]
        if (key := (folder, level, module)) not in self._located:
            if level:
                roots = [posixpath.join(folder, *[".."] * (level - 1))]
            else:
                roots = ["", folder, self._tests_root, posixpath.dirname(self._tests_root), "src"]
            stems = (posixpath.normpath(posixpath.join(root, *module.split("."))) for root in roots)
            paths = (stem + end for stem in stems if stem[0] != "." for end in (".py", "/__init__.py"))
            self._located[key] = next((path for path in paths if self.text(path) is not None), None)
        return self._located[key]
