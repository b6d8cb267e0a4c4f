"""Checks that an interpreter has the Python and pytest versions that jobs need."""

import re
from collections.abc import Sequence
from pathlib import Path

from pipelines.worker.start import OLDEST_PYTEST, OLDEST_PYTHON
from pipelines.worker.workspace.interpreters import InterpreterError, query_interpreter

_PROBE = """
import json, sys
try:
    from pytest import __version__ as version
except ImportError:
    version = ""
print(json.dumps([sys.version_info[:2], version]))
"""
_PROBE_SECONDS = 15


def version_problem(python: Sequence[int], pytest: str) -> str | None:
    """Return why jobs cannot use these versions, and the fix. The text follows the interpreter's name."""
    if tuple(python) < OLDEST_PYTHON:
        return (
            f"is older than Python {'.'.join(map(str, OLDEST_PYTHON))}; make the environment with a newer "
            "one, or give the stage `run: python -m pytest` in place of its `list`"
        )
    if int(re.sub(r"\D.*", "", pytest) or 0) < OLDEST_PYTEST:
        return f"has no pytest {OLDEST_PYTEST} or later; install 'pytest>={OLDEST_PYTEST}' there"
    return None


def interpreter_problem(python: Path) -> str | None:
    """Ask an interpreter for its versions. Return why jobs cannot use it, or None if they can."""
    try:
        return version_problem(*query_interpreter(python, _PROBE, seconds=_PROBE_SECONDS))
    except InterpreterError as problem:
        if isinstance(problem.__cause__, FileNotFoundError):
            return "does not exist; create it here, or in `setup`"
        return f"fails; see what `{python} -m pytest --version` says"
