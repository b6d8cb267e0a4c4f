"""Converts between paths in the repository and the paths in entries, which start at the tests root."""

import posixpath
from collections.abc import Iterable

UPSTREAM_TESTS_ROOT = "tests/integration/defs"


def _folders(tests_root: str) -> dict[str, str]:
    """Map each folder with tests to the prefix of its test ids. Each ends in a slash, or is empty."""
    folders = {"" if tests_root == "." else f"{tests_root}/": ""}
    # In TensorRT-LLM, entries that start with `unittest/` are outside the tests root.
    return folders | {"tests/unittest/": "unittest/"} if tests_root == UPSTREAM_TESTS_ROOT else folders


def repository_path(tests_root: str, path: str) -> str:
    """Convert an entry's path to a path in the repository."""
    if tests_root == UPSTREAM_TESTS_ROOT and path.partition("/")[0] == "unittest":
        tests_root = "tests"
    return tests_root if path == "." else path if tests_root == "." else f"{tests_root}/{path}"


def entry_path(tests_root: str, file: str) -> str:
    """Convert a path in the repository to an entry's path, with `..` if it is outside the tests root."""
    for folder, start in _folders(tests_root).items():
        if f"{file}/".startswith(folder):
            return f"{start}{file[len(folder) :]}".rstrip("/") or "."
    return posixpath.relpath(file, tests_root)


def entry_paths(tests_root: str, files: Iterable[str]) -> list[str]:
    """Convert paths in the repository to entries' paths, dropping those outside the test folders."""
    files = list(files)
    return [
        start + file[len(folder) :]
        for folder, start in _folders(tests_root).items()
        for file in files
        if file.startswith(folder)
    ]
