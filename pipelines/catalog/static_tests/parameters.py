"""Works out a test's parameter ids from its `parametrize` marks and its fixtures."""

import ast
from collections.abc import Sequence
from functools import lru_cache
from itertools import product
from math import prod
from typing import NamedTuple

from pipelines.catalog.static_tests.modules import Definition, Module, Modules, dotted_name, spelling

Function = ast.FunctionDef | ast.AsyncFunctionDef
# A decorator, or an item of `pytestmark`, and the module that it is written in.
Mark = tuple[Module, ast.expr]

_MAX_CASES = 10_000


class Parameters(NamedTuple):
    """The exact parameter ids if they are literal, or else the source's words that they may be built from."""

    cases: Sequence[str] = ()
    words: frozenset[str] = frozenset()


def parameters_of(
    modules: Modules,
    test_module: Module,
    function: Function,
    marks: Sequence[Mark],
    methods: dict[str, Definition],
) -> Parameters:
    """Return a test's parameters, given its marks (innermost first) and its classes' methods."""
    fixture_words = _fixture_words(modules, test_module, function, marks, methods)
    mark_words: set[str] = set()
    axes: list[list[str]] = []
    for module, mark in marks:
        name = _callee(mark)
        if "mark." in name and not name.endswith(".parametrize"):
            continue
        words = modules.words(module, [mark])
        if any("parametri" in word for word in words):
            axes.append(_literal_cases(module, mark))
            mark_words |= words
    if axes and not fixture_words and 0 < prod(map(len, axes)) <= _MAX_CASES:
        return Parameters(cases=["-".join(case) for case in product(*axes)])
    return Parameters(words=frozenset(fixture_words | mark_words))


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


def _fixture_words(
    modules: Modules,
    test_module: Module,
    function: Function,
    marks: Sequence[Mark],
    methods: dict[str, Definition],
) -> set[str]:
    """Collect the words in the `params` of the test's fixtures, and in `pytest_generate_tests` for them."""
    scopes = [test_module, *filter(None, map(modules.module, modules.texts.conftests(test_module.path)))]
    wanted = _arguments(function) + [name for scope in scopes for name in _autouse(scope)]
    for module, mark in marks:
        if _callee(mark).endswith("usefixtures"):
            wanted += modules.words(module, [mark])
    words: set[str] = set()
    seen = set()
    while wanted:
        if (name := wanted.pop()) in seen:
            continue
        seen.add(name)
        for found in filter(None, (methods.get(name), *(modules.resolve(scope, name) for scope in scopes))):
            fixture = found.statements[-1]
            if isinstance(fixture, Function) and (options := fixture_options(fixture)) is not None:
                wanted += _arguments(fixture)
                if "params" in options:
                    words |= {name} | modules.words(found.module, options.values())
    for scope in scopes:
        hook = modules.words(scope, scope.definitions.get("pytest_generate_tests", ()))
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
    if not (
        isinstance(mark, ast.Call) and _callee(mark).endswith("mark.parametrize") and len(mark.args) == 2
    ):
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
