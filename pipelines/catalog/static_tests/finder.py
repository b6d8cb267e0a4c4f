"""Finds the tests in a folder, file, class or function, as far as the source shows them."""

import posixpath
import re
from functools import cache, cached_property

from pipelines.catalog.files import Files
from pipelines.catalog.formats.entries import is_single_test
from pipelines.catalog.static_tests.collector import collect
from pipelines.catalog.static_tests.modules import Modules
from pipelines.catalog.static_tests.source_texts import SourceTexts
from pipelines.catalog.static_tests.static_test import StaticTest, can_be_built
from pipelines.worker.observing.in_process.paths import is_test_file
from pipelines.worker.protocol.matching import containers, path_of
from pipelines.worker.protocol.tests_root import repository_path

_DEFINED = re.compile(r"(?:def|class) ([Tt]est\w*)")


class StaticTestFinder:
    """Finds tests under the tests root. Files are parsed on demand, and at most once."""

    def __init__(self, files: Files, tests_root: str) -> None:
        self._files = files
        self._tests_root = tests_root
        self._texts = SourceTexts(files, tests_root)
        self._modules = Modules(self._texts)
        self.test_files = cache(self._find_test_files)
        self._tests_by_container = cache(self._parse_tests)
        self._may_match = cache(self._text_may_match)
        # Many test files share one large conftest and its imports.
        self._has_token = cache(
            lambda path, token: can_be_built(token, (self._texts.text(path) or "").lower())
        )

    @cached_property
    def _listing(self) -> frozenset[str]:
        # Checking each file's existence in a commit would start one git process for each.
        return frozenset(self._files.under("" if self._tests_root == "." else self._tests_root))

    def names(self) -> list[str]:
        """List `file::name` for the tests and classes under the tests root, found without parsing."""
        return [
            f"{file}::{name}"
            for file in self.test_files(".") or ()
            for name in _DEFINED.findall(self._texts.text(repository_path(self._tests_root, file)) or "")
        ]

    def _find_test_files(self, path: str) -> list[str] | None:
        """Return `[path]` for a file, the test files in it for a folder, and None if it does not exist."""
        full_path = repository_path(self._tests_root, path)
        if full_path in self._listing or (path != "." and self._files.read(full_path, limit=1) is not None):
            return [path]
        folder = "" if full_path == "." else full_path
        inside = self._files.under(folder)
        start = len(folder.rstrip("/")) + 1 if folder else 0
        found = [posixpath.normpath(f"{path}/{file[start:]}") for file in inside if is_test_file(file)]
        return found if inside else None

    def tests_in(self, node_id: str, *, pattern: str = "") -> list[StaticTest]:
        """List the tests that the source shows in a node, skipping files that cannot match `pattern`."""
        found = []
        for file in self.test_files(path_of(node_id)) or ():
            if pattern and not self._may_match(file, pattern):
                continue
            by_container = self._tests_by_container(file)
            node = node_id if "::" in node_id else file
            if node in by_container:
                found += by_container[node]
                continue
            # The node may be inside a function or class whose ids only pytest knows.
            unresolved = [
                test
                for container in containers(node)
                for test in by_container.get(container, ())
                if test.words is not None and test.id == container
            ]
            if unresolved:
                found.append(StaticTest(node) if node.endswith("]") else unresolved[-1]._replace(id=node))
        return found

    def assumed_tests_in(self, target: str) -> list[StaticTest]:
        """List a target's tests. If the source is missing or shows none, assume that the target has some."""
        if is_single_test(target):
            return [StaticTest(target)]
        return self.tests_in(target) or [StaticTest(target, words="", unread=True)]

    def is_absent(self, node_id: str, *, within: str) -> bool:
        """Return whether `within` exists in the repository and its source shows no such node."""
        return self.test_files(path_of(within)) is not None and not self.tests_in(node_id)

    def _parse_tests(self, file: str) -> dict[str, list[StaticTest]]:
        """Return a file's tests under each node that contains them: the file, classes and functions."""
        by_container: dict[str, list[StaticTest]] = {}
        for test in collect(self._modules, repository_path(self._tests_root, file), file):
            for container in containers(test.id)[file.count("/") :]:
                by_container.setdefault(container, []).append(test)
        return by_container

    def _text_may_match(self, file: str, pattern: str) -> bool:
        """Rule a file out by a text search, because parsing every file of a large suite takes seconds."""
        heads = [piece.partition("[")[0] for piece in pattern.lower().replace("*", " ").split()]
        for head in heads:
            if ".py::" in head or head.endswith(".py"):
                return path_of(head) in file.lower()
        paths = self._texts.with_imports(repository_path(self._tests_root, file))
        return all(
            token in file.lower() or any(self._has_token(path, token) for path in paths)
            for token in re.findall(r"\w+", " ".join(heads))
        )
