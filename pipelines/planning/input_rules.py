"""Applies the stage table's `inputs` rules: which modules do not matter to a test that only imports them."""

import posixpath
from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

from pathspec import PathSpec

from pipelines.catalog.model import InputRule, StageTable
from pipelines.catalog.path_patterns import matching_paths
from pipelines.planning.trees import is_inside
from pipelines.worker.observing.in_process.paths import is_test_file
from pipelines.worker.protocol.tests_root import entry_path, entry_paths


@dataclass(frozen=True, eq=False)
class InputRules:
    """A module that several rules match affects the tests of all of them. A pipeline stores this as JSON."""

    tests_root: str = "."
    rules: tuple[InputRule, ...] = ()
    # The test files that the change adds. The rules are older, so every rule with an `affects` includes them.
    added: tuple[str, ...] = ()

    @classmethod
    def of(cls, table: StageTable, paths: Collection[str], *, added: Collection[str] = ()) -> "InputRules":
        """Take a table's rules for a commit with these `paths`."""
        root = posixpath.normpath(table.tests_root)
        tests = entry_paths(root, paths) if table.inputs else []
        # Obeying an `affects` that is stale or mistyped would let changes through untested.
        rules = tuple(
            replace(rule, affects=("*",))
            if rule.affects and not matching_paths(rule.affects, tests)
            else rule
            for rule in table.inputs
        )
        return cls(root, rules, tuple(path for path in added if rules and path.endswith(".py")))

    def sparing(self, module: str, test_files: Collection[str]) -> InputRule | None:
        """Return a rule that spares all these test files from the module, or None if it affects one.

        A test file whose name ends in a slash stands for files that no rule can name.
        """
        numbers = self._numbers(module)
        if not numbers or any(
            _is_loaded_for(module, file) or self._affects(numbers, file) for file in test_files
        ):
            return None
        return self.rules[numbers[0]]

    def matching(self, paths: Sequence[str]) -> list[InputRule]:
        return [rule for rule in self.rules if matching_paths(rule.paths, paths)]

    def _numbers(self, module: str) -> list[int]:
        if module not in self._by_module:
            self._by_module[module] = [
                n for n, (paths, _) in enumerate(self._specs) if paths.match_file(module)
            ]
        return self._by_module[module]

    def _affects(self, numbers: Sequence[int], file: str) -> bool:
        if file.endswith("/") or file in self.added:
            return any(self.rules[number].affects for number in numbers)
        test = entry_path(self.tests_root, file)
        return any(self._specs[number][1].match_file(test) for number in numbers)

    @cached_property
    def _by_module(self) -> dict[str, list[int]]:
        return {}

    @cached_property
    def _specs(self) -> list[tuple[PathSpec, PathSpec]]:  # type: ignore[type-arg]
        return [
            (PathSpec.from_lines("gitignore", rule.paths), PathSpec.from_lines("gitignore", rule.affects))
            for rule in self.rules
        ]


def _is_loaded_for(module: str, file: str) -> bool:
    """Return whether pytest itself loads the module for a test file, or for any in a folder."""
    folder, name = posixpath.split(module)
    if file.endswith("/") and is_inside(module, file.rstrip("/")):
        return is_test_file(module) or name == "conftest.py"
    return module == file or (name in ("conftest.py", "__init__.py") and is_inside(file, folder))
