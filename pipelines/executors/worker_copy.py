"""Copies the worker's code into the home, where local and Slurm jobs start it."""

import contextlib
import hashlib
import marshal
from importlib.util import MAGIC_NUMBER
from pathlib import Path

from pipelines.worker.atomic_write import replacing
from pipelines.worker.workspace.folder import START_SCRIPT

_COMPILED_HEADER_BYTES = 16


class WorkerSource:
    """Reads the worker's code once, at start-up, so that an upgrade on disk cannot mix two versions."""

    def __init__(self) -> None:
        root = START_SCRIPT.parent
        self._files = {path.relative_to(root): path.read_bytes() for path in sorted(root.rglob("*.py"))}
        self._digest = hashlib.sha256(repr(self._files).encode()).hexdigest()[:16]

    def ship(self, folder: Path) -> Path:
        """Return the start script of the jobs' shared copy in `folder`. Rewrite it if missing or damaged."""
        copy = folder / self._digest
        if not self._is_intact(copy):
            # Remove a file or link that has taken the folder's place.
            with contextlib.suppress(FileNotFoundError, IsADirectoryError):
                copy.unlink()
            for compiled in copy.rglob("*.pyc"):
                compiled.unlink(missing_ok=True)
            # Replace each file in one step, since other processes may be running or writing the same copy.
            for name, content in self._files.items():
                (copy / name).parent.mkdir(parents=True, exist_ok=True)
                with replacing(copy / name) as temporary:
                    temporary.write_bytes(content)
        return copy / START_SCRIPT.name

    def _is_intact(self, copy: Path) -> bool:
        try:
            # Python checks only the header of a .pyc file, and fails on one that a crash has truncated.
            for compiled in map(Path.read_bytes, copy.rglob("*.pyc")):
                if compiled.startswith(MAGIC_NUMBER):
                    marshal.loads(compiled[_COMPILED_HEADER_BYTES:])
            return all((copy / name).read_bytes() == content for name, content in self._files.items())
        except (OSError, EOFError, ValueError, TypeError):
            return False
