"""Works out a test's parameter ids from its `parametrize` marks and its fixtures."""

import ast
from collections.abc import Sequence
from functools import lru_cache
from itertools import product
from math import prod
from typing import NamedTuple

from pipelines.catalog.static_tests.modules import Definition, Module, Modules, dotted_name, spelling
from pipelines.catalog.static_tests.static_test import StaticTest

Function = ast.FunctionDef | ast.AsyncFunctionDef
# A decorator, or an item of `pytestmark`, and the module that it is written in.
Mark = tuple[Module, ast.expr]

_MAX_CASES = 10_000
# Parameters built with one of these come from files or the environment, so the source cannot show them.
_EXTERNAL_INPUTS = (
    "glob",
    "rglob",
    "iterdir",
    "listdir",
    "scandir",
    "environ",
    "getenv",
    "getoption",
    "open",
)


class Scope(NamedTuple):
    """What a test inherits from its file and from the classes around it."""

    modules: Modules
    test_module: Module
    # Innermost first.
    marks: Sequence[Mark]
    methods: dict[str, Definition]


def function_tests(scope: Scope, node_id: str, function: Function) -> list[StaticTest]:
    """Return a test for each case if all parameters are literal, or else one with the source's words."""
    words = _fixture_words(scope, function)
    is_literal = not words
    axes: list[list[str]] = []
    for module, mark in scope.marks:
        name = _callee(mark)
        if "mark." in name and not name.endswith(".parametrize"):
            continue
        mark_words = scope.modules.words(module, [mark])
        if any("parametri" in word for word in mark_words):
            axes.append(_literal_cases(module, mark))
            words |= mark_words
    if not words:
        return [StaticTest(node_id)]
    if is_literal and 0 < prod(map(len, axes)) <= _MAX_CASES:
        return [StaticTest(f"{node_id}[{'-'.join(case)}]") for case in product(*axes)]
    return [StaticTest(node_id, "\n".join(words).lower(), computed=not words.isdisjoint(_EXTERNAL_INPUTS))]


def _callee(node: ast.expr) -> str:
    return dotted_name(node.func if isinstance(node, ast.Call) else node)


def _keywords(node: ast.expr) -> dict[str | None, ast.expr]:
    return {keyword.arg: keyword.value for keyword in node.keywords} if isinstance(node, ast.Call) else {}


def fixture_options(statement: ast.stmt) -> dict[str | None, ast.expr] | None:
    """Return the keyword arguments of a function's `fixture` decorator, or None if it is not a fixture."""
    for decorator in statement.decorator_list if isinstance(statement, Function) else ():
        if _callee(decorator).endswith("fixture"):
            return _keywords(decorator)
    return None


def _arguments(function: Function) -> list[str]:
    return [argument.arg for argument in (*function.args.args, *function.args.kwonlyargs)]


def _fixture_words(scope: Scope, function: Function) -> set[str]:
    """Collect the words in the `params` of the test's fixtures, and in `pytest_generate_tests` for them."""
    modules, test_module, marks, methods = scope
    files = [test_module, *filter(None, map(modules.module, modules.texts.conftests(test_module.path)))]
    wanted = _arguments(function) + [name for file in files for name in _autouse(file)]
    for module, mark in marks:
        if _callee(mark).endswith("usefixtures"):
            wanted += modules.words(module, [mark])
    words: set[str] = set()
    seen = set()
    while wanted:
        if (name := wanted.pop()) in seen:
            continue
        seen.add(name)
        for found in filter(None, (methods.get(name), *(modules.resolve(file, name) for file in files))):
            fixture = found.statements[-1]
            if isinstance(fixture, Function) and (options := fixture_options(fixture)) is not None:
                wanted += _arguments(fixture)
                if "params" in options:
                    words |= {name} | modules.words(found.module, options.values())
    for file in files:
        hook = modules.words(file, file.definitions.get("pytest_generate_tests", ()))
        if any(part.strip() in seen for word in hook for part in word.split(",")):
            words |= hook
    return words


@lru_cache(maxsize=64)
def _autouse(module: Module) -> list[str]:
    return [
        name for name, found in module.definitions.items() if "autouse" in (fixture_options(found[-1]) or ())
    ]


def _literal_cases(module: Module, mark: ast.expr) -> list[str]:
    """Return the ids that one `parametrize` mark generates, or [] unless all of them are literal."""
    is_parametrize = _callee(mark).endswith("mark.parametrize")
    if not (is_parametrize and isinstance(mark, ast.Call) and len(mark.args) == 2):
        return []
    rows = _items(module, mark.args[1])
    names = _items(module, mark.args[0]) or str(_constant_id(mark.args[0])).rstrip(", ").split(",")
    given = _keywords(mark).get("ids")
    labels = [None] * len(rows) if given is None else _items(module, given)
    if len(labels) != len(rows):
        return []
    cases = [_case(row, label, len(names)) for row, label in zip(rows, labels, strict=True)]
    # pytest adds a suffix to repeated ids, and its form differs between releases.
    return [] if None in cases or len(set(cases)) < len(cases) else [case for case in cases if case]


def _case(row: ast.expr, label: ast.expr | None, width: int) -> str | None:
    if isinstance(row, ast.Call) and _callee(row).endswith("param"):
        values, label = row.args, _keywords(row).get("id", label)
    else:
        values = row.elts if width > 1 and isinstance(row, ast.Tuple | ast.List) else [row]
    parts = [_constant_id(value) for value in (values if label is None else [label])]
    return "-".join(filter(None, parts)) if parts and all(parts) else None


def _items(module: Module, node: ast.expr) -> Sequence[ast.expr]:
    """Return the items of a list or tuple that is written in place, or assigned once to a name."""
    if isinstance(node, ast.Name):
        match module.definitions.get(node.id):
            case [ast.Assign([ast.Name()], value)]:
                node = value
    return node.elts if isinstance(node, ast.List | ast.Tuple) else ()


def _constant_id(node: ast.expr) -> str | None:
    """Return a constant as pytest writes it in an id, or None if it is no constant or needs escaping."""
    if not isinstance(node, ast.Constant) or isinstance(node.value, bytes):
        return None
    text = spelling(node.value)
    return text if text.isascii() and text.isprintable() and "\\" not in text else None
