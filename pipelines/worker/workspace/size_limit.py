"""Enforces a workspace's size limit by measuring it repeatedly, which needs no quota or privilege."""

import contextlib
import os
import stat
import time
from collections.abc import Iterator
from pathlib import Path

from ..errors import WorkspaceTooLargeError

# Measuring takes at most 5% of the time, in slices of 10 ms, however many files there are.
_TIME_SHARE = 0.05
_SLICE_SECONDS = 0.01
_PAUSE_SECONDS = 1
_BLOCK_BYTES = 512


class SizeLimit:
    """Raises `WorkspaceTooLargeError` when the folder takes more than `gigabytes`; 0 means no limit."""

    def __init__(self, folder: Path, gigabytes: float):
        self._folder = folder
        self._gigabytes = gigabytes
        self._walk = self._steps()
        self._due = 0.0

    def check(self) -> None:
        """Measure all of the folder now."""
        for _ in self._steps():
            pass

    def check_some(self) -> None:
        """Measure a little more of the folder, if that is due. Call it often."""
        began = time.monotonic()
        if began < self._due:
            return
        for _ in self._walk:
            if (spent := time.monotonic() - began) > _SLICE_SECONDS:
                self._due = began + spent / _TIME_SHARE
                return
        self._walk, self._due = self._steps(), time.monotonic() + _PAUSE_SECONDS

    def _steps(self) -> Iterator[None]:
        if not self._gigabytes:
            return
        total = 0
        for size in _sizes(self._folder):
            total += size
            if total > self._gigabytes * 1e9:
                raise WorkspaceTooLargeError(
                    f"the workspace grew past its limit of {self._gigabytes:g} GB (STAGEBOT_WORKSPACE_GB)"
                )
            yield


def _sizes(folder: Path) -> Iterator[int]:
    """Yield the disk space of everything in a folder that may be changing. Follow no links or mounts."""
    linked: set[int] = set()
    waiting = [str(folder)]
    while waiting:
        parent = waiting.pop()
        with contextlib.suppress(OSError), os.scandir(parent) as children:
            device = os.lstat(parent).st_dev
            for child in children:
                try:
                    status = child.stat(follow_symlinks=False)
                except OSError:
                    continue
                if stat.S_ISDIR(status.st_mode):
                    if status.st_dev == device:
                        waiting.append(child.path)
                elif status.st_nlink > 1:
                    if status.st_ino in linked:
                        yield 0
                        continue
                    linked.add(status.st_ino)
                yield status.st_blocks * _BLOCK_BYTES
