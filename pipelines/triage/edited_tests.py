"""Finds the tests that a pull request adds, edits or removes, by comparing syntax trees."""

import ast
from collections.abc import Iterator, Mapping, Sequence
from typing import Literal, NamedTuple

from pipelines.catalog.files import Files
from pipelines.triage.blame_rules import id_on_base
from pipelines.worker.protocol.tests_root import repository_path

_MAX_SOURCE = 2 << 20
# Each file costs two reads from git. After the first 200, a changed file counts as wholly edited.
_MAX_FILES = 200

_Definition = ast.FunctionDef | ast.AsyncFunctionDef | ast.ClassDef
_Edit = Literal["added", "edited", "removed"]


class TestEdits(NamedTuple):
    """The ids of the changed files, classes and functions."""

    added: tuple[str, ...]
    edited: tuple[str, ...]
    # Ids on the merge base. Deleted files are not included.
    removed: tuple[str, ...] = ()


def edits_to_tests(
    *, head: Files, merge_base: Files, tests_root: str, changed: Sequence[str], moved: Mapping[str, str]
) -> TestEdits:
    """Compare the `changed` files, named as in test ids. `moved` maps moved files to their old paths.

    A change to something that a file's tests share, such as a fixture or a constant, edits all of them.
    Comments, formatting and new definitions next to them do not.
    """
    found: dict[_Edit, list[str]] = {"added": [], "edited": [], "removed": []}
    sources = [path for path in changed if path.endswith(".py")]
    for path in sources[:_MAX_FILES]:
        old = merge_base.read(repository_path(tests_root, moved.get(path, path)), limit=_MAX_SOURCE)
        new = head.read(repository_path(tests_root, path), limit=_MAX_SOURCE)
        if new is None:
            continue
        if old is None:
            found["added"].append(path)
            continue
        try:
            changes = list(_compare(ast.parse(old).body, ast.parse(new).body, path))
        except (SyntaxError, ValueError, RecursionError, MemoryError):
            changes = [(path, "edited")]
        for node, edit in changes:
            found[edit].append(id_on_base(node, moved) if edit == "removed" else node)
    return TestEdits(
        tuple(found["added"]), (*found["edited"], *sources[_MAX_FILES:]), tuple(found["removed"])
    )


def _compare(old: Sequence[ast.stmt], new: Sequence[ast.stmt], container: str) -> Iterator[tuple[str, _Edit]]:
    """Yield each changed node's id, and how it changed."""
    before, after = _tests(old), _tests(new)
    # Editing a base class also edits the tests of its subclasses.
    bases = {ast.unparse(base) for node in new if isinstance(node, ast.ClassDef) for base in node.bases}
    base_edited = any(
        name in after and ast.dump(after[name]) != ast.dump(before[name]) for name in bases & before.keys()
    )
    if base_edited or not _shared_code(old) <= _shared_code(new):
        yield container, "edited"
    yield from ((f"{container}::{name}", "removed") for name in before if name not in after)
    for name, node in after.items():
        earlier = before.get(name)
        if earlier is None:
            yield f"{container}::{name}", "added"
        elif (
            isinstance(node, ast.ClassDef)
            and isinstance(earlier, ast.ClassDef)
            and _class_header(node) == _class_header(earlier)
        ):
            yield from _compare(earlier.body, node.body, f"{container}::{name}")
        elif ast.dump(node) != ast.dump(earlier):
            yield f"{container}::{name}", "edited"


def _tests(body: Sequence[ast.stmt]) -> dict[str, ast.stmt]:
    definitions = (node for node in body if isinstance(node, _Definition))
    return {node.name: node for node in definitions if _is_test(node)}


def _is_test(node: _Definition) -> bool:
    named = node.name.lower().startswith("test")
    if isinstance(node, ast.ClassDef):
        # A unittest class may have any name, and may inherit all its tests.
        inherits = any("test" in ast.unparse(base).lower() for base in node.bases)
        return named or inherits
    return named and not any("fixture" in ast.unparse(one).partition("(")[0] for one in node.decorator_list)


def _shared_code(body: Sequence[ast.stmt]) -> set[str]:
    tests = set(_tests(body).values())
    return {
        ast.dump(node)
        for node in body
        if node not in tests and not isinstance(node, ast.Import | ast.ImportFrom)
    }


def _class_header(node: ast.ClassDef) -> list[str]:
    return [ast.dump(part) for part in (*node.decorator_list, *node.bases)]
