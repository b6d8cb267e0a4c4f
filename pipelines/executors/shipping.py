"""Copies the worker to where a job can start it."""

import hashlib
import os
import shutil
from pathlib import Path

from pipelines.worker.workspace import START_SCRIPT


class WorkerSource:
    """The worker's code as it was when this was made, so that an upgrade on disk cannot mix two versions."""

    def __init__(self) -> None:
        root = START_SCRIPT.parent
        self._files = {path.relative_to(root): path.read_bytes() for path in sorted(root.rglob("*.py"))}
        self._digest = hashlib.sha256(repr(self._files).encode()).hexdigest()[:16]

    def ship(self, folder: Path) -> Path:
        """Give the start script of a copy under `folder`. Jobs share the copy, and so its compiled files."""
        copy = folder / self._digest
        if not copy.exists():
            draft = folder / f".{os.urandom(6).hex()}"
            try:
                for name, content in self._files.items():
                    (draft / name).parent.mkdir(parents=True, exist_ok=True)
                    (draft / name).write_bytes(content)
                draft.rename(copy)
            finally:
                shutil.rmtree(draft, ignore_errors=True)
        return copy / START_SCRIPT.name
