"""Tells the process's observer which test file is being collected or run."""

import os
import sys
from collections.abc import Generator, Iterable
from pathlib import Path
from typing import Any

import pytest

from ..observing.in_process.observer import LATER_TESTS, install
from ..observing.in_process.paths import absolute, state_of
from ..protocol.entry_options import targets_of
from ..protocol.matching import path_of
from ..protocol.pytest_messages import PytestRequest
from ..protocol.tests_root import repository_path
from ..workspace.site_hook import is_installed
from .loaded_tests import LoadedTests
from .search_path import import_root

__tracebackhide__ = True


class ObservingPlugin:
    def __init__(self, request: PytestRequest):
        self._observer = observer = install(request.observations)
        observer.current, observer.is_collecting = LATER_TESTS, True
        paths = (path_of(target) for one in request.assignments for target in targets_of(one.entry))
        observer.test_files |= {repository_path(request.tests_root, p) for p in paths if p.endswith(".py")}
        self._running = ""
        # The fixtures that are torn down after the files that use them have ended.
        self._lasting: set[str] = set()
        observer.ignore_searches_by(str(Path(__file__).parent))
        self._loaded_tests = LoadedTests(observer)

    @pytest.hookimpl(trylast=True)
    def pytest_sessionstart(self, session: pytest.Session) -> None:
        self._observer.end_aside()
        config = session.config
        patterns = ["conftest.py", *config.getini("python_files")]
        if config.pluginmanager.has_plugin("doctest"):
            patterns += config.getoption("doctestglob") or ["test*.txt", "test*.rst"]
            patterns += ["*.py"] if config.getoption("doctestmodules") else []
        for pattern in patterns:
            self._observer.log("pattern", pattern.rpartition("/")[2])

    def pytest_collection_finish(self, session: pytest.Session) -> None:
        self._observer.end_aside()
        self._observer.is_collecting = False
        hooks = session.config.pluginmanager.hook
        plugins = {one.plugin_name for one in hooks.pytest_collect_file.get_hookimpls()}
        if plugins - {"python", "doctest"}:
            self._observer.log("pattern", "*")

    @pytest.hookimpl(wrapper=True, tryfirst=True)
    def pytest_make_collect_report(self, collector: pytest.Collector) -> Generator[None, object, object]:
        is_folder = isinstance(collector, pytest.Session | pytest.Directory)
        before = self._charge(LATER_TESTS if is_folder else self._file(collector))
        search_path, plugins = list(sys.path), collector.config.pluginmanager.get_plugins()
        try:
            return (yield)
        finally:
            has_new_plugins = len(collector.config.pluginmanager.get_plugins()) > len(plugins)
            if has_new_plugins or self._extended(search_path, collector.path):
                self._observer.share_current_file("read")
            self._charge(before)

    @pytest.hookimpl(wrapper=True, tryfirst=True)
    def pytest_runtest_protocol(self, item: pytest.Item) -> Generator[None, object, object]:
        self._run(self._file(item))
        if not self._lasting.isdisjoint(getattr(item, "fixturenames", ())):
            self._observer.log("lasting", self._running)
        return (yield)

    @pytest.hookimpl(wrapper=True, tryfirst=True)
    def pytest_fixture_setup(self, fixturedef: Any) -> Generator[None, object, object]:
        outlives_file = fixturedef.scope in ("session", "package")
        before = self._charge(LATER_TESTS if outlives_file else self._observer.current)
        finalizers = len(fixturedef._finalizers)
        try:
            return (yield)
        finally:
            if outlives_file and len(fixturedef._finalizers) > finalizers:
                self._lasting.add(fixturedef.argname)
                self._observer.log("lasting", self._running)
            self._charge(before)

    @pytest.hookimpl(wrapper=True, tryfirst=True)
    def pytest_sessionfinish(self, session: pytest.Session) -> Generator[None, object, object]:
        self._observer.end_aside()
        self._run("")
        self._observer.is_finishing = True
        # Only the plugin's own options have a threshold that comes from coverage.py's configuration.
        coverage = session.config.pluginmanager.get_plugin("_cov")
        if coverage and coverage.options.cov_fail_under:
            self._observer.log("incomplete", "pytest-cov's threshold needs all files to run together")
        try:
            return (yield)
        finally:
            # No import searches a folder that is absent.
            for folder in filter(None, map(self._observer.in_checkout, map(str, sys.path))):
                self._observer.log("probed", os.path.normpath(folder))
            for path in _mapped_files():
                self._observer.log("library", path, state_of(path))

    def _file(self, node: pytest.Item | pytest.Collector) -> str:
        return self._observer.in_checkout(str(node.path)) or LATER_TESTS

    def _extended(self, search_path: list[str], file: Path) -> bool:
        """Return whether importing the file has put one of the checkout's folders on `sys.path`."""
        if sys.path == search_path:
            return False
        own = import_root(file)
        added = {absolute(str(place)) for place in sys.path} - {absolute(str(p)) for p in (*search_path, own)}
        return any(
            self._observer.in_checkout(place) is not None and not is_installed(place) for place in added
        )

    def _charge(self, owner: str) -> str:
        """Charge what follows to `owner`, and return who it was charged to."""
        observer, before = self._observer, self._observer.current
        observer.current = owner
        if owner != before:
            self._loaded_tests.switch_from(before)
            if observer.calls:
                observer.calls.restart()
        return before

    def _run(self, file: str) -> None:
        if file != self._running:
            self._running = file
            self._charge(file)
            self._observer.mark("running", file)


def _mapped_files() -> Iterable[str]:
    """List the files in this process's memory, such as the libraries that other libraries link to."""
    lines = os.fsdecode(Path("/proc/self/maps").read_bytes()).splitlines()
    return {line[line.index(" /") + 1 :] for line in lines if " /" in line and not line.endswith("(deleted)")}
