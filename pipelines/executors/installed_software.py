"""Lists an interpreter's version and installed packages, for a stage's fingerprint."""

import contextlib
import os
from collections.abc import Mapping
from pathlib import Path

from pipelines.worker.workspace.interpreters import InterpreterError, query_interpreter

_SCRIPT = """
import json, site, sys
user = [site.getusersitepackages()] if site.ENABLE_USER_SITE else []
print(json.dumps([sys.version, sys.path + user]))
"""


class SoftwareInventory:
    """Caches an interpreter's search path, but lists its folders on every call to notice upgrades."""

    def __init__(self) -> None:
        # By interpreter: its version, its search path, and the `_cache_key` that they are valid for.
        self._cache: dict[Path, tuple[str, list[str], object]] = {}

    def describe(self, python: Path, variables: Mapping[str, str]) -> list[str]:
        """Return the interpreter's path, version and packages. Raise InterpreterError if it does not run."""
        version, folders, key = self._cache.get(python, ("", [], None))
        installed = _installed(folders)
        if key != _cache_key(python, variables, installed):
            version, search_path = query_interpreter(python, _SCRIPT, variables=variables)
            folders = [folder for folder in dict.fromkeys(search_path) if folder.startswith("/")]
            installed = _installed(folders)
            self._cache[python] = version, folders, _cache_key(python, variables, installed)
        return [str(python.resolve()), version, *installed]


def _cache_key(python: Path, variables: Mapping[str, str], installed: list[str]) -> object:
    try:
        status = python.stat()
    except OSError as error:
        raise InterpreterError(python) from error
    return status.st_ino, status.st_mtime_ns, variables.get("PYTHONPATH"), installed


def _installed(folders: list[str]) -> list[str]:
    """List the installed distributions in search path order, mostly from their file names."""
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
