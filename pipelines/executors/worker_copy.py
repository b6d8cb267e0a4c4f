"""Copies the worker's code into the home, where local and Slurm jobs start it."""

import hashlib
import marshal
import os
import shutil
from importlib.util import MAGIC_NUMBER
from pathlib import Path

from pipelines.worker.workspace.folder import START_SCRIPT, remove

_COMPILED_HEADER_BYTES = 16


class WorkerSource:
    """Reads the worker's code once, at start-up, so that an upgrade on disk cannot mix two versions."""

    def __init__(self) -> None:
        root = START_SCRIPT.parent
        self._files = {path.relative_to(root): path.read_bytes() for path in sorted(root.rglob("*.py"))}
        self._digest = hashlib.sha256(repr(self._files).encode()).hexdigest()[:16]

    def ship(self, folder: Path) -> Path:
        """Return the start script of the jobs' shared copy in `folder`. Recreate it if missing or damaged."""
        copy = folder / self._digest
        if os.path.lexists(copy):
            if self._is_intact(copy):
                return copy / START_SCRIPT.name
            if copy.is_dir() and not copy.is_symlink():
                remove(copy)
            else:
                copy.unlink(missing_ok=True)
        draft = folder / f".{os.urandom(6).hex()}"
        try:
            for name, content in self._files.items():
                (draft / name).parent.mkdir(parents=True, exist_ok=True)
                (draft / name).write_bytes(content)
            draft.rename(copy)
        except OSError:
            # Another process may have made the copy meanwhile.
            if not self._is_intact(copy):
                raise
        finally:
            shutil.rmtree(draft, ignore_errors=True)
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
