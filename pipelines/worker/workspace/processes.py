"""Finds and kills a job's processes, wherever they have wandered.

On Linux the worker adopts orphans, so all of them stay its descendants. Where it cannot, and once the
worker itself is dead, they are known by a mark: a variable that they inherit.
"""

import contextlib
import ctypes
import os
import signal
import subprocess
import sys
import time
from collections import defaultdict
from collections.abc import Callable, Collection
from pathlib import Path

# The rest of the name is the job's own, so a job that runs inside another job carries both marks.
MARK_PREFIX = "CI_JOB_MARK_"

_PR_SET_DUMPABLE = 4
_PR_SET_CHILD_SUBREAPER = 36
_PROC = Path("/proc")
_LINUX = sys.platform == "linux"


def adopt_orphans() -> None:
    """Become the parent of every descendant whose own parent dies."""
    _prctl(_PR_SET_CHILD_SUBREAPER, 1)


def hide_memory() -> None:
    """Keep this user's other processes from reading this one's environment and memory."""
    _prctl(_PR_SET_DUMPABLE, 0)


def descendants(root: int, *, sparing: Collection[int] = ()) -> set[int]:
    """Find the live processes below `root`, leaving out those in `sparing` and all below them."""
    children = defaultdict(list)
    for pid, parent in _parents().items():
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
    needle = f"{mark}="
    if _LINUX:
        found = {pid for pid in _pids() if needle.encode() in _read(pid, "environ")}
    else:
        found = {int(row.split()[0]) for row in _ps("-Eww", "-o", "pid=,command=") if needle in row}
    return found - {os.getpid()}


def kill_all(find: Callable[[], Collection[int]], *, patience: float) -> bool:
    """Kill what `find` gives until it gives nothing, and say whether that happened within `patience` seconds.

    It looks again since a process may fork as it is killed, and a large one takes time to free its GPU.
    """
    deadline = time.monotonic() + patience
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


def _parents() -> dict[int, int]:
    """Map each live process to its parent."""
    if not _LINUX:
        rows = map(str.split, _ps("-o", "pid=,ppid=,state="))
        return {int(pid): int(parent) for pid, parent, state in rows if not state.startswith("Z")}
    parents = {}
    for pid in _pids():
        # The fields follow the command's name, which may itself hold brackets and spaces.
        fields = _read(pid, "stat").rpartition(b")")[2].split()
        # A process whose main thread has ended shows as a zombie while its other threads run.
        if fields and (fields[0] != b"Z" or int(fields[17]) > 1):
            parents[pid] = int(fields[1])
    return parents


def _pids() -> list[int]:
    return [int(path.name) for path in _PROC.iterdir() if path.name.isdigit()]


def _read(pid: int, name: str) -> bytes:
    try:
        return (_PROC / f"{pid}/{name}").read_bytes()
    except OSError:
        return b""


def _ps(*options: str) -> list[str]:
    with subprocess.Popen(["ps", "-ax", *options], stdout=subprocess.PIPE, text=True, errors="replace") as ps:
        rows = ps.communicate()[0].splitlines()
    return [row for row in rows if row.split()[:1] != [str(ps.pid)]]


def _prctl(option: int, value: int) -> None:
    if _LINUX:
        ctypes.CDLL(None).prctl(option, *map(ctypes.c_ulong, (value, 0, 0, 0)))
