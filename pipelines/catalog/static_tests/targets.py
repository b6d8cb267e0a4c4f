"""Which tests a target holds, as far as the repository's source shows."""

import posixpath
import re
from functools import cached_property, lru_cache
from typing import TYPE_CHECKING

from pipelines.catalog.files import Files
from pipelines.catalog.formats.entries import is_single
from pipelines.catalog.static_tests.source_texts import SourceTexts
from pipelines.catalog.static_tests.static_test import StaticTest, spelled, tokens_of
from pipelines.worker.protocol.matching import containers, path_of
from pipelines.worker.protocol.paths import repository_path

if TYPE_CHECKING:
    from pipelines.catalog.static_tests.modules import Modules

_DEFINED = re.compile(r"(?:def|class) ([Tt]est\w*)")


def is_test_file(path: str) -> bool:
    name = posixpath.basename(path)
    return name.endswith("_test.py") or (name.startswith("test_") and name.endswith(".py"))


class Sources:
    """Reads test files only when asked, and each once."""

    def __init__(self, files: Files, tests_root: str) -> None:
        self._files = files
        self._tests_root = tests_root
        self._texts = SourceTexts(files, tests_root)
        self._test_files: dict[str, list[str] | None] = {}
        self._by_holder: dict[str, dict[str, list[StaticTest]]] = {}
        self._spelling: dict[tuple[str, str], bool] = {}
        self._promising: dict[tuple[str, str], bool] = {}

    @cached_property
    def _modules(self) -> "Modules":
        # Most questions are answered without parsing anything, and `stagebot map` is held to a start-up time.
        from pipelines.catalog.static_tests.modules import Modules

        return Modules(self._texts)

    @cached_property
    def _listing(self) -> frozenset[str]:
        # From a commit, reading each file to learn that it exists would cost a process apiece.
        return frozenset(self._files.under("" if self._tests_root == "." else self._tests_root))

    def names(self) -> list[str]:
        """List `file::name` for the tests and classes under the tests root, found without parsing."""
        return [
            f"{file}::{name}"
            for file in self.test_files(".") or ()
            for name in _DEFINED.findall(self._texts.text(repository_path(self._tests_root, file)) or "")
        ]

    def test_files(self, path: str) -> list[str] | None:
        """List the file itself, or a folder's test files, from the tests root. None means no such path."""
        if path not in self._test_files:
            place = repository_path(self._tests_root, path)
            if place in self._listing or (path != "." and self._files.read(place, limit=1) is not None):
                self._test_files[path] = [path]
            else:
                folder = "" if place == "." else place
                inside = [posixpath.relpath(file, place) for file in self._files.under(folder)]
                found = [posixpath.normpath(f"{path}/{file}") for file in inside if is_test_file(file)]
                self._test_files[path] = found if inside else None
        return self._test_files[path]

    def tests_in(self, node_id: str, *, pattern: str = "") -> list[StaticTest]:
        """List the tests that the source shows in a node, leaving out files that cannot match `pattern`."""
        found = []
        for file in self.test_files(path_of(node_id)) or ():
            if pattern and not self.may_hold(file, pattern):
                continue
            by_holder = self._collected(file)
            node = node_id if "::" in node_id else file
            if node in by_holder:
                found += by_holder[node]
            else:
                # Where only pytest knows the ids inside a holder, the node may well be one of them.
                open_ones = [
                    test
                    for holder in containers(node)
                    for test in by_holder.get(holder, ())
                    if test.words is not None and test.id == holder
                ]
                found += [_inside(open_ones[-1], node)] if open_ones else []
        return found

    def presumed_in(self, target: str) -> list[StaticTest]:
        """List a target's tests, trusting whoever named it where the source is missing or shows none."""
        if is_single(target):
            return [StaticTest(target)]
        return self.tests_in(target) or [StaticTest(target, words="", unread=True)]

    def refutes(self, node_id: str, *, within: str) -> bool:
        """Say whether `within` is in the repository, and its source shows that it holds no such node."""
        return self.test_files(path_of(within)) is not None and not self.tests_in(node_id)

    def _collected(self, file: str) -> dict[str, list[StaticTest]]:
        if file not in self._by_holder:
            from pipelines.catalog.static_tests.collector import collect

            by_holder = self._by_holder[file] = {}
            for test in collect(self._modules, repository_path(self._tests_root, file), file):
                for holder in containers(test.id)[file.count("/") :]:
                    by_holder.setdefault(holder, []).append(test)
        return self._by_holder[file]

    def may_hold(self, path: str, pattern: str) -> bool:
        """Rule a file or folder out by its text and its neighbours', which is far cheaper than parsing."""
        if (path, pattern) not in self._promising:
            file_name, tokens = _clues(pattern)
            promising = False
            for file in [path] if path.endswith(".py") else self.test_files(path) or []:
                promising = promising or (file_name in file.lower() and self._nearby_spells(file, tokens))
            self._promising[path, pattern] = promising
        return self._promising[path, pattern]

    def _nearby_spells(self, file: str, tokens: list[str]) -> bool:
        for token in tokens:
            if token not in file.lower():
                place = repository_path(self._tests_root, file)
                if not any(self._spells(path, token) for path in self._texts.neighbours(place)):
                    return False
        return True

    def _spells(self, path: str, token: str) -> bool:
        if (path, token) not in self._spelling:
            self._spelling[path, token] = spelled(token, (self._texts.text(path) or "").lower())
        return self._spelling[path, token]


@lru_cache(maxsize=16)
def _clues(pattern: str) -> tuple[str, list[str]]:
    """Give the end of the file name in a pattern, or else the words that a match must have nearby."""
    heads = " ".join(piece.partition("[")[0] for piece in pattern.lower().replace("*", " ").split())
    for piece in heads.split():
        if ".py::" in piece or piece.endswith(".py"):
            return path_of(piece), []
    return "", tokens_of(heads)


def _inside(holder: StaticTest, node_id: str) -> StaticTest:
    return StaticTest(node_id) if node_id.endswith("]") else holder._replace(id=node_id)
