"""Describes an interpreter and the distributions that it can import."""

import contextlib
import os
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

from pipelines.worker.workspace.interpreters import InterpreterError, ask

_PROBE = """
import json, site, sys
user = [site.getusersitepackages()] if site.ENABLE_USER_SITE else []
print(json.dumps([sys.version, sys.path + user]))
"""


@dataclass(frozen=True)
class _Probe:
    version: str
    folders: list[str]
    # What the answer depended on; when this changes, the interpreter is asked again.
    basis: object


class Software:
    """Asks an interpreter for its search path once, but reads the folders each time, to notice upgrades."""

    def __init__(self) -> None:
        self._probes: dict[Path, _Probe] = {}

    def describe(self, python: Path, variables: Mapping[str, str]) -> list[str]:
        """Give lines that change with the interpreter's version, or any distribution's.

        Raise InterpreterError if it does not run.
        """
        try:
            probe = self._probes.get(python)
            installed = _installed(probe.folders) if probe else []
            if probe is None or probe.basis != _basis(python, variables, installed):
                version, folders = _ask(python, variables)
                installed = _installed(folders)
                probe = self._probes[python] = _Probe(version, folders, _basis(python, variables, installed))
        except OSError as error:
            raise InterpreterError(python) from error
        return [str(python.resolve()), probe.version, *installed]


def _ask(python: Path, variables: Mapping[str, str]) -> tuple[str, list[str]]:
    version, folders = ask(python, _PROBE, variables=variables)
    return version, [folder for folder in dict.fromkeys(folders) if folder.startswith("/")]


def _basis(python: Path, variables: Mapping[str, str], installed: list[str]) -> object:
    status = python.stat()
    return status.st_ino, status.st_mtime_ns, variables.get("PYTHONPATH"), installed


def _installed(folders: list[str]) -> list[str]:
    """List the distributions in the order in which they hide each other, without opening most of them."""
    found = []
    for folder in folders:
        with contextlib.suppress(OSError), os.scandir(folder) as entries:
            for name in sorted(entry.name for entry in entries):
                # A .dist-info folder has the version in its name; a .pth file can lengthen the search path.
                if name.endswith((".dist-info", ".egg", ".pth")):
                    found.append(name)
                elif name.endswith(".egg-info"):
                    found.append(f"{name} {_egg_version(Path(folder, name))}")
    return found


def _egg_version(path: Path) -> str:
    with contextlib.suppress(OSError), (path / "PKG-INFO").open(encoding="utf-8", errors="replace") as file:
        return next((line.strip() for line in file if line.startswith("Version:")), "")
    return ""
