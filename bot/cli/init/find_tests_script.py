"""Collects tests for `init` as plain pytest would, and writes the result as JSON to `sys.argv[1]`.

It runs in a candidate interpreter, which may be old or lack pytest, and starts in the repository's root.
"""

from __future__ import annotations

import contextlib
import json
import os
import sys
from pathlib import Path
from typing import Any


class _Recorder:
    def __init__(self, answer: dict[str, Any]) -> None:
        self._answer = answer

    def pytest_load_initial_conftests(self, early_config: Any) -> None:
        # Read here, because a conftest file that cannot be imported stops pytest before the later hooks.
        self._answer["paths"] = early_config.getini("testpaths")

    def pytest_cmdline_main(self, config: Any) -> None:
        self._answer["parallel"] = bool(getattr(config.option, "numprocesses", None))
        self._answer["paths"] = config.option.file_or_dir or self._answer["paths"]

    def pytest_collectreport(self, report: Any) -> None:
        if report.failed:
            self._answer["failures"][report.nodeid] = str(report.longrepr)

    def pytest_collection_finish(self, session: Any) -> None:
        if session.config.option.pyargs:
            self._answer["paths"] = [_module_path(name) for name in self._answer["paths"]]
        self._answer["tests"] = [str(item.path) for item in session.items]
        files = (getattr(module, "__dict__", {}).get("__file__") for module in list(sys.modules.values()))
        self._answer["imported"] = [file for file in files if isinstance(file, str)]
        _save(self._answer)
        # Exit before plugins overwrite the user's report files.
        os._exit(0)


def _module_path(name: str) -> str:
    """Return the folder or file of a module name given with `--pyargs`."""
    file = getattr(sys.modules.get(name), "__file__", None) or name
    return os.path.relpath(Path(file).parent if file.endswith("__init__.py") else file)


def _save(answer: dict[str, Any]) -> None:
    Path(answer["file"]).write_text(json.dumps(answer))


def main() -> None:
    answer: dict[str, Any] = {
        # Kept here, because a conftest file may change `sys.argv`.
        "file": sys.argv[1],
        "executable": sys.executable,
        "prefix": sys.prefix,
        "python": sys.version_info[:2],
        "paths": [],
        "failures": {},
    }
    request = json.load(sys.stdin)
    # A job imports from the repository's root, wherever the project is.
    sys.path[:1] = [str(Path.cwd()), *request["import_roots"]]
    os.chdir(request["project"])
    # pytest-cov erases the data file as it starts.
    os.environ["COVERAGE_FILE"] = sys.argv[1] + ".coverage"
    with contextlib.suppress(ImportError):
        import pytest

        answer["pytest"] = pytest.__version__
        pytest.hookimpl(tryfirst=True)(_Recorder.pytest_load_initial_conftests)
        pytest.hookimpl(tryfirst=True)(_Recorder.pytest_cmdline_main)
        redirects = ["-o", f"cache_dir={sys.argv[1]}.cache", "-o", f"log_file={os.devnull}"]
        pytest.main(["--collect-only", "-qq", "--maxfail=0", *redirects], plugins=[_Recorder(answer)])
    _save(answer)


if __name__ == "__main__":
    main()
