"""Sees which files and folders any process opens, through inotify. That needs no root."""

import contextlib
import ctypes
import os
import select
import struct
import threading
import time
from collections import Counter

_ATTRIB, _CLOSE, _OPEN, _MOVED_FROM, _CREATE = 0x4, 0x18, 0x20, 0x40, 0x100
_OVERFLOW, _ONLY_FOLDER, _IS_FOLDER = 0x4000, 0x01000000, 0x40000000
# A file that is renamed or linked to can be read under another name, so that counts as opening it.
_USES = _OPEN | _MOVED_FROM | _ATTRIB
_EVENT = struct.Struct("iIII")
# The kernel queues 16,384 events. Reading them in batches is cheaper than waking up for each.
_PAUSE_SECONDS = 0.005


class FileWatcher:
    """Counts the openings of each path. A folder's path ends in a slash.

    Creating a file in `marks` ends one count and starts the next, at that very point among the openings.
    """

    def __init__(self, marks: str):
        self._marks = f"{marks}/"
        self._libc = ctypes.CDLL(None, use_errno=True)
        self._descriptor = self._libc.inotify_init1(os.O_NONBLOCK | os.O_CLOEXEC)
        self._lock = threading.RLock()
        self._folders: dict[int, str] = {}
        self._ended: dict[str, Counter[str]] = {}
        self._opened: Counter[str] = Counter()
        self._own: Counter[str] = Counter()
        # Why some openings may be missing.
        self.problem = ""
        if self._descriptor < 0:
            self.problem = f"inotify is unavailable ({os.strerror(ctypes.get_errno())})"
            return
        self.watch(marks)
        threading.Thread(target=self._keep_reading, daemon=True).start()

    def watch(self, folder: str) -> None:
        """Watch a folder and the files in it, but not its subfolders."""
        # Without the closings between them, the kernel would merge two openings of one file.
        events = _USES | _CLOSE | _CREATE | _ONLY_FOLDER
        with self._lock:
            number = self._libc.inotify_add_watch(self._descriptor, os.fsencode(folder), events)
            if number >= 0:
                self._folders[number] = f"{folder}/"
            elif os.path.isdir(folder):  # noqa: PTH112
                self.problem = self.problem or "fs.inotify.max_user_watches is too low for all its folders"

    def ignore_once(self, path: str) -> None:
        """Leave out an opening that this process is about to make."""
        with self._lock:
            self._own[path] += 1

    def take(self) -> tuple[dict[str, Counter[str]], Counter[str]]:
        """Return the counts that each mark ended, in order, and the count since the last mark."""
        with self._lock:
            self._read()
            taken = self._ended, self._opened
            self._ended, self._opened, self._own = {}, Counter(), Counter()
        return taken

    def _keep_reading(self) -> None:
        waiting = select.poll()
        waiting.register(self._descriptor, select.POLLIN)
        while waiting.poll():
            with self._lock:
                self._read()
            time.sleep(_PAUSE_SECONDS)

    def _read(self) -> None:
        with contextlib.suppress(OSError):
            while data := os.read(self._descriptor, 2**20):
                position = 0
                while position < len(data):
                    number, events, _, length = _EVENT.unpack_from(data, position)
                    position += _EVENT.size + length
                    if events & _OVERFLOW:
                        self.problem = "files were opened faster than they could be counted"
                    elif not events & _CLOSE and number in self._folders:
                        name = os.fsdecode(data[position - length : position].rstrip(b"\0"))
                        self._note(self._folders[number], name, events)

    def _note(self, folder: str, name: str, events: int) -> None:
        if folder == self._marks:
            if events & _CREATE:
                self._ended[name], self._opened = self._opened, Counter()
        elif name and events & _IS_FOLDER:
            # A subfolder's own watch reports its listing. A module can be loaded from this one alone.
            if events & _CREATE and name == "__pycache__":
                self.watch(folder + name)
        elif events & (_USES | _CREATE):
            if self._own[folder + name] and events & _OPEN:
                self._own[folder + name] -= 1
            elif not events & _CREATE:
                self._opened[folder + name] += 1
