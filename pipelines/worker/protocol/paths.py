"""Between the paths that entries and test ids spell, and the places of their files in the repository."""

import posixpath
from collections.abc import Iterable

UPSTREAM_TESTS_ROOT = "tests/integration/defs"


def _folders(tests_root: str) -> dict[str, str]:
    """Map the folders that hold tests to how ids begin there. Each ends in a slash, or is empty."""
    folders = {"" if tests_root == "." else f"{tests_root}/": ""}
    # TensorRT-LLM keeps the `unittest/` of its entries in another folder than the rest.
    return folders | {"tests/unittest/": "unittest/"} if tests_root == UPSTREAM_TESTS_ROOT else folders


def repository_path(tests_root: str, path: str) -> str:
    """Give the place in the repository of a path that an entry names."""
    if tests_root == UPSTREAM_TESTS_ROOT and path.partition("/")[0] == "unittest":
        tests_root = "tests"
    return tests_root if path == "." else path if tests_root == "." else f"{tests_root}/{path}"


def entry_path(tests_root: str, place: str) -> str:
    """Spell a place in the repository as an entry would, with `..` if it is outside the tests root."""
    for folder, start in _folders(tests_root).items():
        if f"{place}/".startswith(folder):
            return f"{start}{place[len(folder) :]}".rstrip("/") or "."
    return posixpath.relpath(place, tests_root)


def entry_paths(tests_root: str, places: Iterable[str]) -> list[str]:
    """Spell those of the repository's files that an entry could name."""
    places = list(places)
    return [
        start + place[len(folder) :]
        for folder, start in _folders(tests_root).items()
        for place in places
        if place.startswith(folder)
    ]
