"""Applies each entry's own `-k` and `-m`, with pytest's own code."""

from collections.abc import Mapping

import pytest
from _pytest.mark import deselect_by_keyword, deselect_by_mark

from ..options import Options


class Filters:
    """A pytest plugin. Its hook comes just before pytest's, so it sees the marks that conftest files add."""

    def __init__(self, options: Mapping[int, Options], candidates: Mapping[int, list[pytest.Item]]):
        self._options = options
        self._candidates = candidates
        self._expressions: tuple[str, str] | None = None
        self.kept: dict[int, list[pytest.Item]] = {}
        self.errors: dict[int, str] = {}

    def pytest_collection_modifyitems(self, config: pytest.Config, items: list[pytest.Item]) -> None:
        # On a command line, the entry's expression would replace the one in `addopts`.
        keyword, marks = config.option.keyword, config.option.markexpr
        for index, candidates in self._candidates.items():
            options = self._options[index]
            config.option.keyword = keyword if options.keyword is None else options.keyword
            config.option.markexpr = marks if options.marks is None else options.marks
            kept = list(candidates)
            try:
                deselect_by_keyword(kept, config)
                deselect_by_mark(kept, config)
            except pytest.UsageError as error:
                self.errors[index] = str(error)
            else:
                self.kept[index] = kept
        wanted = {item for kept in self.kept.values() for item in kept}
        items[:] = [item for item in items if item in wanted]
        # Left in place, they would make pytest's own hook deselect for all entries at once.
        self._expressions = keyword, marks
        config.option.keyword = config.option.markexpr = ""

    @pytest.hookimpl(tryfirst=True)
    def pytest_collection_finish(self, session: pytest.Session) -> None:
        if self._expressions:
            session.config.option.keyword, session.config.option.markexpr = self._expressions
