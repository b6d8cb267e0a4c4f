"""Collects a file's tests from its syntax tree, by pytest's default rules."""

import ast
from collections.abc import Iterator

from pipelines.catalog.static_tests.modules import (
    Definition,
    Module,
    Modules,
    bound_names,
    dotted_name,
    flattened,
)
from pipelines.catalog.static_tests.parameters import Function, Mark, Scope, fixture_options, function_tests
from pipelines.catalog.static_tests.static_test import StaticTest

# Base classes from outside the repository that are known to add no tests.
_BASES_WITHOUT_TESTS = frozenset(("object", "TestCase", "IsolatedAsyncioTestCase", "ABC"))
_MAX_CLASSES = 20
_MAX_NESTING = 3


def collect(modules: Modules, path: str, file_id: str) -> list[StaticTest]:
    """List the tests of the file at `path`, whose ids begin with `file_id`."""
    module = modules.module(path)
    if module is None:
        return [StaticTest(file_id, words=(modules.texts.text(path) or "").lower(), unread=True)]
    names = [*module.definitions, *module.imports]
    for star in module.star_imports:
        other = modules.imported(module, star.level, star.module)
        names += other.definitions if other else ()
    members = {
        name: found
        for name in names
        if (name in module.definitions or name.lower().startswith("test"))
        and (found := modules.resolve(module, name))
    }
    marks = _pytestmark(Definition(module, module.definitions.get("pytestmark", [])))
    return list(_tests(Scope(modules, module, marks, {}), file_id, members))


def _pytestmark(found: Definition | None) -> list[Mark]:
    match found:
        case Definition(module, [*_, ast.Assign(_, ast.List(items) | ast.Tuple(items))]):
            return [(module, item) for item in items]
        case Definition(module, [*_, ast.Assign(_, value)]):
            return [(module, value)]
    return []


def _tests(scope: Scope, prefix: str, members: dict[str, Definition]) -> Iterator[StaticTest]:
    """Yield the tests among the members of a file or a class."""
    for name, (module, statements) in members.items():
        node_id, node = f"{prefix}::{name}", statements[-1]
        if isinstance(node, ast.ClassDef) and prefix.count("::") < _MAX_NESTING:
            yield from _class_tests(scope, node_id, module, node)
        elif not name.startswith("test") or fixture_options(node) is not None:
            continue
        elif isinstance(node, Function):
            own = [(module, decorator) for decorator in reversed(node.decorator_list)]
            yield from function_tests(scope._replace(marks=[*own, *scope.marks]), node_id, node)
        elif isinstance(node, ast.Assign) and isinstance(node.value, ast.Call | ast.Name | ast.Attribute):
            yield StaticTest(node_id, words="", unread=True)


def _class_tests(scope: Scope, node_id: str, module: Module, node: ast.ClassDef) -> Iterator[StaticTest]:
    lineage = [(module, node)]
    external_bases = set()
    for owner, ancestor in lineage:
        for base in map(dotted_name, ancestor.bases if len(lineage) < _MAX_CLASSES else ()):
            match scope.modules.resolve(owner, base):
                case Definition(other, [*_, ast.ClassDef() as parent]):
                    lineage.append((other, parent))
                case _:
                    external_bases.add(base.rpartition(".")[2])
    named = node_id.rpartition("::")[2].startswith("Test")
    if not named and not any(base.endswith("TestCase") for base in external_bases):
        return
    members: dict[str, Definition] = {}
    own: list[Mark] = []
    for owner, ancestor in reversed(lineage):
        own += [(owner, decorator) for decorator in reversed(ancestor.decorator_list)]
        for statement in flattened(ancestor.body):
            members |= dict.fromkeys(bound_names(statement), Definition(owner, [statement]))
    own += _pytestmark(members.get("pytestmark"))
    inner = scope._replace(marks=[*own, *scope.marks], methods=scope.methods | members)
    yield from _tests(inner, node_id, members)
    if external_bases - _BASES_WITHOUT_TESTS:
        yield StaticTest(node_id, words="", unread=True)
