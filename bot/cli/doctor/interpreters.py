"""The interpreters that a checkout's stages name: whether a job could run pytest with them."""

import sys
from pathlib import Path

from bot.cli.doctor.findings import Findings, error, ok, unverified
from bot.cli.init.find_tests import unfitness
from pipelines.catalog.load import STAGE_TABLE
from pipelines.catalog.model import StageTable
from pipelines.worker.workspace.interpreters import InterpreterError, ask

_PROBE = """
import json, sys
try:
    from pytest import __version__ as version
except ImportError:
    version = ""
print(json.dumps([sys.version_info[:2], version]))
"""
_PROBE_SECONDS = 15
_FIX = f"Or set another `python` in {STAGE_TABLE}."


def check(root: Path, table: StageTable) -> Findings:
    listed = [stage for stage in table.stages if stage.list]
    for python in dict.fromkeys(stage.python for stage in listed):
        name = python or sys.executable
        if not (why := _fault(root / name)):
            yield ok(f"{name} can run pytest")
        elif all(stage.setup for stage in listed if stage.python == python):
            yield unverified(f"that the set-up lets {name} run pytest", "`stagebot run` will show it.")
        else:
            yield error(f"{name} {why}", _FIX)


def _fault(python: Path) -> str | None:
    try:
        return unfitness(*ask(python, _PROBE, seconds=_PROBE_SECONDS))
    except InterpreterError as problem:
        if isinstance(problem.__cause__, FileNotFoundError):
            return "does not exist; create it here, or in `setup`"
        return f"fails; see what `{python} -m pytest --version` says"
