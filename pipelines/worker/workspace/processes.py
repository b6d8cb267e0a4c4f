"""Finds and kills a job's processes, including those that have detached from it.

The worker adopts orphans, so they all remain its descendants. Once the worker is dead, they are found by a
mark: an environment variable that they inherit.
"""

import contextlib
import ctypes
import os
import signal
import subprocess
import threading
import time
from collections import defaultdict
from collections.abc import Callable, Collection, Mapping, Sequence
from pathlib import Path

# Each job adds its own suffix, so a job that runs inside another job has both marks.
MARK_PREFIX = "CI_JOB_MARK_"

_PR_SET_DUMPABLE = 4
_PR_SET_CHILD_SUBREAPER = 36
_PROC = Path("/proc")


def start_detached(command: Sequence[str | Path], env: Mapping[str, str]) -> None:
    """Start a background process that outlives this one."""
    null = subprocess.DEVNULL
    process = subprocess.Popen(
        command, cwd="/", env=env, stdin=null, stdout=null, stderr=null, start_new_session=True
    )
    # Reap it when it ends, so that it does not stay a zombie.
    threading.Thread(target=process.wait, daemon=True).start()


def adopt_orphans() -> None:
    """Become the parent of every descendant whose own parent dies."""
    _prctl(_PR_SET_CHILD_SUBREAPER, 1)


def hide_memory() -> None:
    """Keep this user's other processes from reading this one's environment and memory."""
    _prctl(_PR_SET_DUMPABLE, 0)


def descendants(root: int, *, sparing: Collection[int] = ()) -> set[int]:
    """Find the live processes below `root`, leaving out those in `sparing` and all below them."""
    children = defaultdict(list)
    for pid in _pids():
        # The fields follow the command's name, which may itself hold brackets and spaces.
        fields = _read(pid, "stat").rpartition(b")")[2].split()
        # A process whose main thread has ended shows as a zombie while its other threads run.
        if fields and (fields[0] != b"Z" or int(fields[17]) > 1):
            parent = int(fields[1])
            children[parent].append(pid)
    found: set[int] = set()
    waiting = [root]
    while waiting:
        fresh = [pid for pid in children.pop(waiting.pop(), ()) if pid not in sparing]
        found.update(fresh)
        waiting += fresh
    return found


def marked(mark: str) -> set[int]:
    """Find the other live processes that were started with the variable `mark`."""
    variable = f"{mark}=".encode()
    return {pid for pid in _pids() if variable in _read(pid, "environ")} - {os.getpid()}


def kill_all(find: Callable[[], Collection[int]], *, seconds: float) -> bool:
    """Kill what `find` returns until it returns nothing. Return whether that took less than `seconds`.

    One pass is not enough: a process may fork as it is killed, and a large one is slow to free its GPU.
    """
    deadline = time.monotonic() + seconds
    while pids := find():
        for pid in pids:
            send_signal(pid, signal.SIGKILL)
        if time.monotonic() > deadline:
            return False
        time.sleep(0.01)
    return True


def send_signal(pid: int, number: int) -> None:
    """Signal a process, or the group `-pid`, unless it has gone."""
    with contextlib.suppress(ProcessLookupError, PermissionError):
        os.kill(pid, number)


def _pids() -> list[int]:
    return [int(path.name) for path in _PROC.iterdir() if path.name.isdigit()]


def _read(pid: int, name: str) -> bytes:
    try:
        return (_PROC / f"{pid}/{name}").read_bytes()
    except OSError:
        return b""


def _prctl(option: int, value: int) -> None:
    ctypes.CDLL(None).prctl(option, *map(ctypes.c_ulong, (value, 0, 0, 0)))
