"""Which tests a pull request adds or edits, from their source."""

import ast
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from pipelines.catalog.files import Files

_MAX_SOURCE = 2 << 20
# Each file costs two reads from git. Beyond this many, whole files count as edited.
_MAX_FILES = 200


class TestEdits(NamedTuple):
    """Files, classes and functions, by their ids."""

    added: tuple[str, ...]
    edited: tuple[str, ...]


def edits_to_tests(*, head: Files, fork: Files, prefix: str, changed: Sequence[str]) -> TestEdits:
    """Compare the changed files, which are named from the tests root; `prefix` leads to that root.

    A change to what a file's tests share, such as a fixture or a constant, is an edit of them all. Comments,
    layout and additions beside them are not.
    """
    added: list[str] = []
    edited: list[str] = []
    sources = [path for path in changed if path.endswith(".py")]
    for path in sources[:_MAX_FILES]:
        old, new = (files.read(prefix + path, limit=_MAX_SOURCE) for files in (fork, head))
        if new is None:
            continue
        if old is None:
            added.append(path)
            continue
        try:
            changes = list(_compare(ast.parse(old).body, ast.parse(new).body, path))
        except (SyntaxError, ValueError, RecursionError, MemoryError):
            changes = [(path, False)]
        for node, is_new in changes:
            (added if is_new else edited).append(node)
    return TestEdits(tuple(added), (*edited, *sources[_MAX_FILES:]))


def _compare(old: Sequence[ast.stmt], new: Sequence[ast.stmt], holder: str) -> Iterator[tuple[str, bool]]:
    """Yield each changed node's id, and whether it is new."""
    before, after = _tests(old), _tests(new)
    if not _shared(old) <= _shared(new):
        yield holder, False
    for name, node in after.items():
        earlier = before.get(name)
        if earlier is None:
            yield f"{holder}::{name}", True
        elif (
            isinstance(node, ast.ClassDef)
            and isinstance(earlier, ast.ClassDef)
            and _head(node) == _head(earlier)
        ):
            yield from _compare(earlier.body, node.body, f"{holder}::{name}")
        elif ast.dump(node) != ast.dump(earlier):
            yield f"{holder}::{name}", False


def _tests(body: Sequence[ast.stmt]) -> dict[str, ast.stmt]:
    definitions = (
        node for node in body if isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef | ast.ClassDef)
    )
    return {node.name: node for node in definitions if node.name.lower().startswith("test")}


def _shared(body: Sequence[ast.stmt]) -> set[str]:
    tests = set(_tests(body).values())
    return {
        ast.dump(node)
        for node in body
        if node not in tests and not isinstance(node, ast.Import | ast.ImportFrom)
    }


def _head(node: ast.ClassDef) -> list[str]:
    return [ast.dump(part) for part in (*node.decorator_list, *node.bases)]
