"""Writes a file or a folder completely or not at all."""

import glob
import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from tempfile import TemporaryDirectory

from filelock import FileLock

from engine.errors import EngineError


@contextmanager
def atomic_write(path: Path) -> Iterator[Path]:
    """Yield a path at which to create a file or folder. It replaces `path` if the block succeeds."""
    prefix = f".{path.name[:50]}.partial-"
    with write_errors(path):
        path.parent.mkdir(parents=True, exist_ok=True)
        # A killed process leaves a folder that may be as large as the model. A live one still holds the lock.
        for leftover in path.parent.glob(glob.escape(prefix) + "?" * 8):
            with suppress(OSError), FileLock(leftover / "lock", blocking=False):
                shutil.rmtree(leftover)
        with (
            TemporaryDirectory(prefix=prefix, dir=path.parent, ignore_cleanup_errors=True) as scratch,
            FileLock(Path(scratch, "lock"), blocking=False),
        ):
            new, old = Path(scratch, f"new{path.suffix}"), Path(scratch, "old")
            yield new
            try:
                # A rename cannot replace a folder that has files in it.
                if new.is_dir() and path.exists():
                    path.rename(old)
                new.replace(path)
            finally:
                if old.exists() and not path.exists():
                    old.rename(path)


@contextmanager
def write_errors(path: Path) -> Iterator[None]:
    """Turn an OSError, such as a full disk, into an EngineError that names `path`."""
    try:
        yield
    except OSError as error:
        raise EngineError(f"{path}: cannot write there: {error.strerror or error}") from error
