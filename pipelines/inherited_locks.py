"""File locks that a child process inherits, and that last until their last holder has died.

Use filelock for any other lock. It does not suit these: it unlocks on release even if a child still has the
descriptor, and it is not installed on Jenkins agents.
"""

import fcntl
from pathlib import Path
from typing import BinaryIO


def acquire(path: Path) -> BinaryIO:
    """Wait for a lock. It is released when every process has closed the returned file."""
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
    """Return whether the lock is held. The test takes a shared lock, so two tests never see each other."""
    try:
        with path.open("rb") as file:
            fcntl.flock(file, fcntl.LOCK_SH | fcntl.LOCK_NB)
    except FileNotFoundError:
        return False
    except BlockingIOError:
        return True
    return False
