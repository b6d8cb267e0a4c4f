"""Keeps Python's garbage collector from slowing pytest's collection."""

import gc

import pytest

# Python's own is 700 or 2,000 new objects. An odd number, so that a repository's own choice is told from it.
_THRESHOLD = 100_003


class RareSweeps:
    """A pytest plugin. Tests run with the collector as they would find it under plain pytest.

    Imports and syntax trees are a great many objects and little garbage. At the usual rate, looking for some
    takes a quarter of the time until the first test.
    """

    def __init__(self) -> None:
        self._usual = gc.get_threshold()[0]
        # 0 means that the collector is off.
        if self._usual:
            gc.set_threshold(_THRESHOLD)

    @pytest.hookimpl(trylast=True)
    def pytest_collection_finish(self) -> None:
        if gc.get_threshold()[0] == _THRESHOLD:
            gc.set_threshold(self._usual)
