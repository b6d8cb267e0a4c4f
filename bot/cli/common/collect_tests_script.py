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

_ROOT = Path.cwd()


def _id(node: Any) -> str:
    """Return the node's id with its path relative to the repository's root, wherever pytest's rootdir is."""
    _, separator, rest = str(node.nodeid).partition("::")
    return os.path.relpath(node.path, _ROOT) + separator + rest


class _Recorder:
    def __init__(self) -> None:
        self.lines: dict[str, int] = {}
        self.failures: dict[str, str] = {}
        self.skipped: list[str] = []
        self.selected: list[str] = []

    def pytest_itemcollected(self, item: Any) -> None:
        self.lines[_id(item)] = (item.location[1] or 0) + 1

    def pytest_exception_interact(self, node: Any, report: Any) -> None:
        lines = str(report.longrepr).strip().splitlines() or [""]
        errors = [line[1:].strip() for line in lines if line.startswith("E ")]
        self.failures[_id(node)] = (errors or lines)[-1]

    @pytest.hookimpl(wrapper=True)
    def pytest_make_collect_report(self, collector: Any) -> Generator[None, Any, Any]:
        report = yield
        if report.skipped and _id(collector) not in self.skipped:
            self.skipped.append(_id(collector))
        return report

    def pytest_collection_finish(self, session: Any) -> None:
        self.selected += map(_id, session.items)


def main() -> None:
    request = json.load(sys.stdin)
    sys.path[1:1] = request["import_roots"]
    recorder = _Recorder()
    selected = []
    for options, paths in request["runs"]:
        recorder.selected = []
        flags = ["--collect-only", "-qq", "-p", "no:cacheprovider", "--continue-on-collection-errors"]
        status = pytest.main([*flags, *options, *paths], plugins=[recorder])
        # A wrong `-k` or `-m` is the finding of one entry, and not the end of the check.
        if {"-k", "-m"}.isdisjoint(options) and status in (
            pytest.ExitCode.USAGE_ERROR,
            pytest.ExitCode.INTERNAL_ERROR,
        ):
            return
        selected.append((options, recorder.selected))
    Path(sys.argv[1]).write_text(json.dumps(vars(recorder) | {"selected": selected}))


if __name__ == "__main__":
    main()
