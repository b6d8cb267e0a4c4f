"""Decides which files outside the checkout are inputs. Only the local executor can check them later."""

import os
import re
import tempfile
from collections.abc import Iterator, Mapping, Sequence
from itertools import islice
from pathlib import Path

from ..protocol.spec_and_report import JobSpec
from ..protocol.variables import can_count, steers_native_code
from .observer import ABSENT, outside_state

_NEVER = ("/proc/", "/sys/", "/dev/", "/run/")
_NOT_DATA = ("/usr/", "/etc/", "/bin/", "/lib/")
_ABSOLUTE_PATH = re.compile(r"(?<![\w.})/])/[^\s'\"=:;,|&<>()$*]+")
# Watching a folder of a network file system can take a millisecond.
_MAX_DATA_FOLDERS = 500


class OutsideFiles:
    """`own` are the folders of the job and of stagebot."""

    def __init__(self, spec: JobSpec, own: Sequence[Path], *, started: float):
        self._spec = spec
        self._own = tuple(f"{folder}/" for folder in own)
        self._started = started
        self._mounts = tuple(f"{mount.rstrip('/')}/" for mount in spec.mounts)
        self._temporary = ("/tmp/", "/var/tmp/", f"{tempfile.gettempdir()}/")
        self.written: set[str] = set()

    def counts(self, path: str, state: str) -> bool:
        """Return whether a path, which was in this state when the job first looked, is an input."""
        folder = f"{path.rstrip('/')}/"
        if not self._spec.watch_outside or folder.startswith((*_NEVER, *self._own)):
            return False
        if not self.written.isdisjoint(map(str, (Path(path), *Path(path).parents))):
            return False
        # A confined job has its own /tmp and home, and the bot would find other files at the same paths.
        is_confined = (self._spec.sandboxed or self._spec.image) and not folder.startswith(self._mounts)
        if is_confined and (self._spec.image or folder == path or not state[0].isdigit()):
            return False
        try:
            is_new = Path(path).stat().st_ctime >= self._started
        except OSError:
            # What the job saw, and has removed since, was its own.
            return state == ABSENT and not (folder.startswith(self._temporary) and self._in_new_folder(path))
        # Otherwise, someone else may have changed it while the job ran.
        return not (is_new and (state == ABSENT or is_confined or folder.startswith(self._temporary)))

    def data_folders(self, variables: Mapping[str, str]) -> Iterator[str]:
        """Yield the folders in which native code may open files: mounts, and those that variables name."""
        named = (
            value for name, value in variables.items() if can_count(name) and not steers_native_code(name)
        )
        too_wide = (*self._own, *self._temporary, f"{Path.home()}/")
        for root in dict.fromkeys((*self._spec.mounts, *named)) if self._spec.watch_outside else ():
            folder = f"{root.rstrip('/')}/"
            is_data = root.startswith("/") and not folder.startswith((*_NEVER, *_NOT_DATA, *self._own))
            if is_data and not any(other.startswith(folder) for other in too_wide) and not _is_software(root):
                yield from islice(_outermost_first(root.rstrip("/")), _MAX_DATA_FOLDERS)

    def _in_new_folder(self, path: str) -> bool:
        parent = Path(path).parent
        return f"{parent}/" not in self._temporary and not self.counts(
            str(parent), outside_state(str(parent))
        )


def files_named_in(command: str) -> list[str]:
    """List the existing files that a command names by their absolute paths."""
    return [path for path in _ABSOLUTE_PATH.findall(command) if os.path.isfile(path)]  # noqa: PTH113


def _is_software(folder: str) -> bool:
    """Other programs open an installation's files all the time, and Python logs its own use of them."""
    return any(os.path.exists(f"{folder}/{name}") for name in ("bin", "pyvenv.cfg"))  # noqa: PTH110


def _outermost_first(root: str) -> Iterator[str]:
    folders = [root]
    for folder in folders:
        children = next(os.walk(folder), None)
        if children:
            yield folder
            folders += (f"{folder}/{name}" for name in sorted(children[1]) if not name.startswith("."))
