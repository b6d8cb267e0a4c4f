"""Parses a repository's Python files, and resolves names through their imports. Nothing is executed."""

import ast
import warnings
from collections.abc import Iterable, Iterator
from functools import cache
from typing import NamedTuple

from pipelines.catalog.static_tests.source_texts import MAX_SOURCE_BYTES, SourceTexts

_MAX_FOLLOWED = 500
_MAX_IMPORT_DEPTH = 10


class Import(NamedTuple):
    level: int
    module: str
    # None where the module itself is imported.
    name: str | None


class Module:
    """A file's top-level names."""

    def __init__(self, path: str, tree: ast.Module) -> None:
        self.path = path
        self.definitions: dict[str, list[ast.stmt]] = {}
        self.imports: dict[str, Import] = {}
        self.star_imports: list[Import] = []
        for statement in flattened(tree.body):
            if isinstance(statement, ast.Import):
                for alias in statement.names:
                    self.imports[alias.asname or alias.name] = Import(0, alias.name, None)
            elif isinstance(statement, ast.ImportFrom):
                for alias in statement.names:
                    found = Import(statement.level, statement.module or "", alias.name)
                    if alias.name == "*":
                        self.star_imports.append(found)
                    else:
                        self.imports[alias.asname or alias.name] = found
            for name in bound_names(statement):
                self.definitions.setdefault(name, []).append(statement)


class Definition(NamedTuple):
    module: Module
    statements: list[ast.stmt]


def flattened(body: Iterable[ast.AST]) -> Iterator[ast.stmt]:
    """Yield a body's statements, including those nested in `if`, `try`, `with` and `for`."""
    for node in body:
        if isinstance(node, ast.If | ast.Try | ast.ExceptHandler | ast.With | ast.For):
            yield from flattened(ast.iter_child_nodes(node))
        if isinstance(node, ast.stmt):
            yield node


def bound_names(statement: ast.stmt) -> list[str]:
    """List the names that a statement defines or, as `CASES.append(...)` does, changes."""
    match statement:
        case ast.FunctionDef(name) | ast.AsyncFunctionDef(name) | ast.ClassDef(name):
            return [name]
        case ast.Assign(targets):
            pass
        case ast.AnnAssign(target) | ast.AugAssign(target) | ast.For(target):
            targets = [target]
        case ast.Expr(ast.Call(ast.Attribute(ast.Name(name), "append" | "extend" | "update" | "add"))):
            return [name]
        case _:
            return []
    return [node.id for target in targets for node in ast.walk(target) if isinstance(node, ast.Name)]


class Modules:
    """A repository's modules. Each file is parsed at most once."""

    def __init__(self, texts: SourceTexts) -> None:
        self.texts = texts
        self.module = cache(self._parse)

    def _parse(self, path: str) -> Module | None:
        """Return the parsed file, or None if it is missing, too large or not valid in this Python."""
        if (text := self.texts.text(path)) is None or len(text) >= MAX_SOURCE_BYTES:
            return None
        try:
            with warnings.catch_warnings(action="ignore"):
                return Module(path, ast.parse(text))
        except (SyntaxError, ValueError, RecursionError, MemoryError):
            return None

    def imported(self, importer: Module, level: int, module: str) -> Module | None:
        path = self.texts.locate(importer.path, level, module)
        return None if path is None else self.module(path)

    def resolve(self, module: Module, name: str, depth: int = 0) -> Definition | None:
        """Find where a top-level name, or `module.name`, is defined, if that is in the repository."""
        if name in module.definitions:
            return Definition(module, module.definitions[name])
        owner, _, attribute = name.rpartition(".")
        if depth >= _MAX_IMPORT_DEPTH:
            return None
        if (imported := module.imports.get(name)) and imported.name:
            candidates = [(imported.level, imported.module, imported.name)]
        elif imported := module.imports.get(owner):
            candidates = [(imported.level, f"{imported.module}.{imported.name or ''}", attribute)]
        else:
            # Follow only one level of `import *`: files that import each other would take exponential time.
            candidates = [(star.level, star.module, name) for star in module.star_imports if depth == 0]
        for level, dotted, inner in candidates:
            other = self.imported(module, level, dotted)
            if other and (found := self.resolve(other, inner, depth + 1)):
                return found
        return None

    def words(self, module: Module, nodes: Iterable[ast.AST]) -> set[str]:
        """Collect the constants and names in the nodes, and in all the definitions that they refer to."""
        words: set[str] = set()
        seen: set[tuple[str, str]] = set()
        pending = [(module, node) for node in nodes]
        while pending and len(seen) < _MAX_FOLLOWED:
            owner_module, root = pending.pop()
            docstrings = set()
            for node in ast.walk(root):
                if isinstance(node, ast.Expr):
                    docstrings.add(node.value)
                elif isinstance(node, ast.Constant) and node not in docstrings:
                    words.add(spelling(node.value))
                elif isinstance(node, ast.keyword) and node.arg:
                    words.add(node.arg)
                elif (name := dotted_name(node)) and (owner_module.path, name) not in seen:
                    seen.add((owner_module.path, name))
                    words.add(name.rpartition(".")[2])
                    if found := self.resolve(owner_module, name):
                        pending += [(found.module, statement) for statement in found.statements]
        return words


def spelling(value: object) -> str:
    """Return `str(value)`, or "" for a huge integer, for which `str` could raise."""
    return "" if isinstance(value, int) and value.bit_length() > 256 else str(value)


def dotted_name(node: ast.AST) -> str:
    """Return the text of `a` or `a.b.c`, `.c` for `f().c`, and "" for anything else."""
    attributes = []
    while isinstance(node, ast.Attribute):
        attributes.append(node.attr)
        node = node.value
    return ".".join((node.id if isinstance(node, ast.Name) else "", *reversed(attributes)))
