"""Describes an interpreter with its packages, or an image, for a stage's fingerprint."""

import contextlib
import hashlib
import os
import time
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path

from .interpreters import InterpreterError, query_interpreter

_SCRIPT = """
import json, site, sys
user = [site.getusersitepackages()] if site.ENABLE_USER_SITE else []
print(json.dumps([sys.version, sys.path + user]))
"""
# A folder can take a second to read, and a plan asks once for each stage.
_IMAGE_SECONDS = 2

# From an interpreter, variables and mounts, to the words and variables that start it in a sandbox.
Confine = Callable[[Path, Mapping[str, str], Sequence[str]], tuple[list[str], dict[str, str]]]


class SoftwareInventory:
    """Caches an interpreter's search path, but lists its folders on every call to notice upgrades.

    With `confine`, interpreters start only inside a sandbox.
    """

    def __init__(self, confine: Confine | None = None) -> None:
        self._confine = confine
        # By interpreter and mounts: the version, the search path, and the `_cache_key` of both.
        self._cache: dict[tuple[Path, ...], tuple[str, list[str], object]] = {}
        # By path: when the image was last read, and its digest.
        self._images: dict[str, tuple[float, str]] = {}

    def describe(self, python: Path, variables: Mapping[str, str], mounts: Sequence[str] = ()) -> list[str]:
        """Return the interpreter's path, version and packages. Raise InterpreterError if it does not run."""
        name = (python, *map(Path, mounts))
        version, folders, key = self._cache.get(name, ("", [], None))
        installed = _installed(folders)
        if key != _cache_key(python, variables, installed):
            prefix, inside = self._confine(python, variables, mounts) if self._confine else ([], variables)
            version, search_path = query_interpreter(python, _SCRIPT, variables=inside, prefix=prefix)
            folders = [folder for folder in dict.fromkeys(search_path) if folder.startswith("/")]
            installed = _installed(folders)
            self._cache[name] = version, folders, _cache_key(python, variables, installed)
        return [str(python.resolve()), version, *installed]

    def describe_image(self, image: str) -> list[str]:
        """Return an image's name. For a file or folder, add a digest of the sizes and times of its files."""
        if not image.startswith("/"):
            return [image]
        if image not in self._images or time.monotonic() > self._images[image][0] + _IMAGE_SECONDS:
            digest = _digest_of_files(image)
            self._images[image] = time.monotonic(), digest
        return [image, self._images[image][1]]


def _digest_of_files(image: str) -> str:
    root = os.path.realpath(image)
    below = sorted(f"{parent}/{name}" for parent, _, names in os.walk(root) for name in names)
    digest = hashlib.sha256()
    for file in below or [root]:
        with contextlib.suppress(OSError):
            status = os.lstat(file)
            digest.update(repr((file, status.st_size, status.st_mtime_ns)).encode())
    return digest.hexdigest()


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
