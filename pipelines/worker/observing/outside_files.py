"""Decides which files outside the checkout are inputs. Only the local executor can check them later."""

import os
import shutil
import tempfile
from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import islice
from pathlib import Path

from ..protocol.spec_and_report import JobSpec
from ..protocol.variables import can_count
from ..redaction import job_redactor
from .in_process.paths import ABSENT, is_file, state_of

_NEVER = ("/proc/", "/sys/", "/dev/")
_KERNEL_FOLDERS = (Path("/proc/self"), Path("/sys/kernel"))
_NOT_DATA = ("/usr/", "/etc/", "/bin/", "/lib/")
_SEARCH_PATHS = ("PATH", "PYTHONPATH", "PYTHONPYCACHEPREFIX", "LD_LIBRARY_PATH")
# Watching a folder of a network file system can take a millisecond.
_MAX_DATA_FOLDERS = 500


class OutsideFiles:
    """`own` are the folders of the job and of stagebot."""

    def __init__(self, spec: JobSpec, own: Sequence[Path], *, started: float, search_path: str):
        self._search_path = search_path
        self._redactor = job_redactor()
        self._spec = spec
        self._own = tuple(f"{folder}/" for folder in own)
        self._started = started
        self._mounts = tuple(f"{mount.rstrip('/')}/" for mount in spec.mounts)
        self._temporary = ("/tmp/", "/var/tmp/", f"{tempfile.gettempdir()}/")
        self._written: tuple[str, ...] = ()
        # A link such as /etc/mtab leads to one of these file systems from elsewhere.
        self._kernel_devices = {folder.stat().st_dev for folder in _KERNEL_FOLDERS if folder.exists()}

    def note_written(self, paths: Iterable[str]) -> None:
        """Keep only the outermost of these files and folders, since a test may write thousands."""
        kept: list[str] = []
        for path in sorted({*self._written, *(f"{path}/" for path in paths)}):
            if not kept or not path.startswith(kept[-1]):
                kept.append(path)
        self._written = tuple(kept)

    def counts(self, path: str, state: str) -> bool:
        """Return whether a path, which was in this state when the job first looked, is an input."""
        folder = f"{path.rstrip('/')}/"
        if not self._spec.watch_outside or folder.startswith((*_NEVER, *self._own)):
            return False
        if folder.startswith(self._written):
            return False
        # A confined job has its own /tmp and home, and the bot would find other files at the same paths.
        is_confined = (self._spec.sandboxed or self._spec.image) and not folder.startswith(self._mounts)
        if is_confined and (self._spec.image or folder == path or not is_file(state)):
            return False
        try:
            # pathlib would take a second over torch's and transformers' files.
            status = os.stat(path)  # noqa: PTH116
        except OSError:
            # What the job saw, and has removed since, was its own.
            return state == ABSENT and not (folder.startswith(self._temporary) and self._in_new_folder(path))
        if status.st_dev in self._kernel_devices:
            return False
        is_new = status.st_ctime >= self._started
        # Otherwise, someone else may have changed it while the job ran.
        return not (is_new and (state == ABSENT or is_confined or folder.startswith(self._temporary)))

    def has_secret(self, path: str) -> bool:
        return "-packages/" not in path and self._redactor.text(path) != path

    def locate(self, word: str) -> str | None:
        """Return the file that a word of a command names, as an absolute path or as a program."""
        if word.startswith("/"):
            return word if is_file(state_of(word)) else None
        program = None if "/" in word else shutil.which(word, path=self._search_path)
        # The job's own environment has links to the stage's programs.
        return program and (os.path.realpath(program) if program.startswith(self._own) else program)

    def data_folders(self, variables: Mapping[str, str]) -> Iterator[str]:
        """Yield the folders in which native code may open files: mounts, and those that variables name."""
        too_wide = (*self._own, *self._temporary, f"{Path.home()}/")

        def holds_data(folder: str) -> bool:
            is_elsewhere = folder.startswith("/") and not folder.startswith((*_NEVER, *_NOT_DATA, *self._own))
            return (
                is_elsewhere
                and not any(other.startswith(folder) for other in too_wide)
                and not _is_software(folder)
            )

        named = (
            f"{value.rstrip('/')}/"
            for name, value in variables.items()
            if can_count(name) and name not in _SEARCH_PATHS
        )
        for root in (
            dict.fromkeys((*self._mounts, *filter(holds_data, named))) if self._spec.watch_outside else ()
        ):
            yield from islice(_outermost_first(root.rstrip("/")), _MAX_DATA_FOLDERS)

    def _in_new_folder(self, path: str) -> bool:
        parent = Path(path).parent
        return f"{parent}/" not in self._temporary and not self.counts(str(parent), state_of(str(parent)))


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
