"""File locks. One belongs to an open file, so it passes to a child process and dies with its last holder."""

import fcntl
from pathlib import Path
from typing import BinaryIO


def acquire(path: Path) -> BinaryIO:
    """Wait for a lock. Closing the file lets it go."""
    file = path.open("a+b", buffering=0)
    fcntl.flock(file, fcntl.LOCK_EX)
    return file


def try_acquire(path: Path) -> BinaryIO | None:
    file = path.open("a+b", buffering=0)
    try:
        fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        file.close()
        return None
    return file


def is_held(path: Path) -> bool:
    """Look at a lock in a way that others who only look cannot mistake for holding it."""
    try:
        with path.open("rb") as file:
            fcntl.flock(file, fcntl.LOCK_SH | fcntl.LOCK_NB)
    except FileNotFoundError:
        return False
    except BlockingIOError:
        return True
    return False
