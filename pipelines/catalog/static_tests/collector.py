"""Collects a file's tests from its syntax tree, by pytest's default rules."""

import ast
from collections.abc import Iterator, Sequence

from pipelines.catalog.static_tests.modules import (
    Definition,
    Module,
    Modules,
    bound_names,
    dotted_name,
    flattened,
)
from pipelines.catalog.static_tests.parameters import Function, Mark, fixture_options, parameters_of
from pipelines.catalog.static_tests.static_test import StaticTest

# Base classes from outside the repository that are known to add no tests.
_BASES_WITHOUT_TESTS = frozenset(("object", "TestCase", "IsolatedAsyncioTestCase", "ABC"))
# Parameters built with one of these come from files or the environment, so the source cannot show them.
_EXTERNAL_INPUTS = frozenset(
    ("glob", "rglob", "iterdir", "listdir", "scandir", "environ", "getenv", "getoption", "open")
)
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
    return list(_Collector(modules, module).tests(file_id, members, marks, {}))


def _pytestmark(found: Definition | None) -> list[Mark]:
    match found:
        case Definition(module, [*_, ast.Assign(_, ast.List(items) | ast.Tuple(items))]):
            return [(module, item) for item in items]
        case Definition(module, [*_, ast.Assign(_, value)]):
            return [(module, value)]
    return []


class _Collector:
    def __init__(self, modules: Modules, owner: Module) -> None:
        self._modules = modules
        self._test_module = owner

    def tests(
        self,
        prefix: str,
        members: dict[str, Definition],
        marks: Sequence[Mark],
        methods: dict[str, Definition],
    ) -> Iterator[StaticTest]:
        for name, (module, statements) in members.items():
            node_id, node = f"{prefix}::{name}", statements[-1]
            if isinstance(node, ast.ClassDef) and prefix.count("::") < _MAX_NESTING:
                yield from self._class(node_id, module, node, marks, methods)
            elif not name.startswith("test") or fixture_options(node) is not None:
                continue
            elif isinstance(node, Function):
                own = [(module, decorator) for decorator in reversed(node.decorator_list)]
                cases, words = parameters_of(self._modules, self._test_module, node, [*own, *marks], methods)
                if words:
                    yield StaticTest(
                        node_id, "\n".join(words).lower(), computed=not words.isdisjoint(_EXTERNAL_INPUTS)
                    )
                else:
                    yield from [StaticTest(f"{node_id}[{case}]") for case in cases] or [StaticTest(node_id)]
            elif isinstance(node, ast.Assign) and isinstance(node.value, ast.Call | ast.Name | ast.Attribute):
                yield StaticTest(node_id, words="", unread=True)

    def _class(
        self,
        node_id: str,
        module: Module,
        node: ast.ClassDef,
        marks: Sequence[Mark],
        methods: dict[str, Definition],
    ) -> Iterator[StaticTest]:
        lineage = [(module, node)]
        external_bases = set()
        for owner, ancestor in lineage:
            for base in map(dotted_name, ancestor.bases if len(lineage) < _MAX_CLASSES else ()):
                match self._modules.resolve(owner, base):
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
        yield from self.tests(node_id, members, [*own, *marks], methods | members)
        if external_bases - _BASES_WITHOUT_TESTS:
            yield StaticTest(node_id, words="", unread=True)
