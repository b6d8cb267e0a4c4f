"""Collects tests for `check --collect`. It runs in the tests' interpreter, so it cannot import stagebot.

It starts in the repository's root, reads a JSON request on standard input, and writes JSON to `sys.argv[1]`.
"""

import json
import os
import sys
from collections.abc import Generator
from pathlib import Path
from typing import Any

import pytest


class _Recorder:
    def __init__(self, folders: dict[str, str]) -> None:
        self._root = Path.cwd()
        self._folders = folders
        self.tests: dict[str, tuple[str, int]] = {}
        self.failures: dict[str, str] = {}
        self.skipped: list[str] = []
        self.selected: list[str] = []

    def _relative(self, path: Path) -> str:
        return Path(os.path.relpath(path, self._root)).as_posix()

    def _id(self, node: Any) -> str:
        path = Path(self._relative(node.path))
        _, separator, rest = str(node.nodeid).partition("::")
        for folder, name in self._folders.items():
            if path.is_relative_to(folder):
                path = name / path.relative_to(folder)
                break
        return path.as_posix() + separator + rest

    def pytest_itemcollected(self, item: Any) -> None:
        self.tests[self._id(item)] = (self._relative(item.path), (item.location[1] or 0) + 1)

    def pytest_exception_interact(self, node: Any, report: Any) -> None:
        lines = str(report.longrepr).strip().splitlines() or [""]
        errors = [line[1:].strip() for line in lines if line.startswith("E ")]
        self.failures[self._id(node)] = (errors or lines)[-1]

    @pytest.hookimpl(wrapper=True)
    def pytest_make_collect_report(self, collector: Any) -> Generator[None, Any, Any]:
        report = yield
        if report.skipped and self._id(collector) not in self.skipped:
            self.skipped.append(self._id(collector))
        return report

    def pytest_collection_finish(self, session: Any) -> None:
        self.selected += map(self._id, session.items)


def main() -> None:
    request = json.load(sys.stdin)
    sys.path[1:1] = request["import_roots"]
    recorder = _Recorder(request["folders"])
    selected = []
    for options, paths in request["runs"]:
        recorder.selected = []
        flags = ["--collect-only", "-qq", "-p", "no:cacheprovider", "--continue-on-collection-errors"]
        status = pytest.main([*flags, *options, *paths], plugins=[recorder])
        if not options and status in (pytest.ExitCode.USAGE_ERROR, pytest.ExitCode.INTERNAL_ERROR):
            return
        selected.append((options, recorder.selected))
    answer = {
        "tests": recorder.tests,
        "selected": selected,
        "failures": recorder.failures,
        "skipped": recorder.skipped,
    }
    Path(sys.argv[1]).write_text(json.dumps(answer))


if __name__ == "__main__":
    main()
