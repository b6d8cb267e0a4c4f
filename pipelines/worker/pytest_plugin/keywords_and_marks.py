"""Applies each entry's own `-k` and `-m`, with pytest's own code."""

import copy
from collections.abc import Mapping
from types import SimpleNamespace
from typing import Any, cast

import pytest
from _pytest.mark import deselect_by_keyword, deselect_by_mark

from ..protocol.entry_options import EntryOptions


class KeywordAndMarkPlugin:
    """Its hook runs just before pytest's own, so it sees the marks that conftest files add."""

    def __init__(self, options: Mapping[int, EntryOptions], candidates: Mapping[int, list[pytest.Item]]):
        self._options = options
        self._candidates = candidates
        self._expressions: tuple[str, str] | None = None
        self.kept: dict[int, list[pytest.Item]] = {}
        self.errors: dict[int, str] = {}

    def pytest_collection_modifyitems(self, config: pytest.Config, items: list[pytest.Item]) -> None:
        # As on a command line, an entry's expression replaces the one in `addopts`.
        keyword, marks = config.option.keyword, config.option.markexpr
        # Mute the `pytest_deselected` hook, since another entry may still select the test.
        quiet = copy.copy(config)
        quiet.hook = cast(Any, SimpleNamespace(pytest_deselected=lambda items: None))
        for index, candidates in self._candidates.items():
            options = self._options[index]
            config.option.keyword = keyword if options.keyword is None else options.keyword
            config.option.markexpr = marks if options.marks is None else options.marks
            kept = list(candidates)
            try:
                deselect_by_keyword(kept, quiet)
                deselect_by_mark(kept, quiet)
            except pytest.UsageError as error:
                self.errors[index] = str(error)
            else:
                self.kept[index] = kept
        wanted = {item for kept in self.kept.values() for item in kept}
        config.hook.pytest_deselected(items=[item for item in items if item not in wanted])
        items[:] = [item for item in items if item in wanted]
        # Clear the expressions until collection ends, or pytest would apply them to all entries.
        self._expressions = keyword, marks
        config.option.keyword = config.option.markexpr = ""

    @pytest.hookimpl(tryfirst=True)
    def pytest_collection_finish(self, session: pytest.Session) -> None:
        if self._expressions:
            session.config.option.keyword, session.config.option.markexpr = self._expressions
