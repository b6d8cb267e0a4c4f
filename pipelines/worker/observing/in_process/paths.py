"""Handles paths without the functions that a test may have replaced."""

from __future__ import annotations

import os
import stat
import sys

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

# The workspace's folder for observations. It lies beside the checkout.
OBSERVATIONS = "observations"
# What that folder holds. The last three are switches, which are on if they exist.
LOG, MARKS, WATCH_OUTSIDE, MONITOR_CALLS, PROFILE_CALLS = "log", "marks", "outside", "monitor", "profile"
ABSENT, FOLDER = "absent", "folder"
# What `is_test_file` takes.
TEST_FILE_NAMES = ("test_*.py", "*_test.py")

_ENCODING = sys.getfilesystemencoding()


class Real:
    """pyfakefs replaces these functions even in the globals of other modules, but not in a class."""

    stat: Any = getattr(os.stat, "__wrapped__", os.stat)
    readlink: Any = getattr(os.readlink, "__wrapped__", os.readlink)
    open: Any = os.open
    write: Any = os.write
    close: Any = os.close
    listdir: Any = os.listdir
    getcwd: Any = os.getcwd
    getpid: Any = os.getpid
    fspath: Any = os.fspath
    frame: Any = sys._getframe


def to_text(name: Any) -> str:
    name = Real.fspath(name)
    return name.decode(_ENCODING, "surrogateescape") if isinstance(name, bytes) else str(name)


def to_bytes(text: str) -> bytes:
    return text.encode(_ENCODING, "surrogateescape")


def absolute(name: Any) -> str:
    """Like `os.path.abspath`."""
    path = to_text(name)
    ended = f"{path}/"
    if path.startswith("/") and "/./" not in ended and "/../" not in ended and "//" not in ended:
        return path
    parts: list[str] = []
    for part in (path if path.startswith("/") else f"{Real.getcwd()}/{path}").split("/"):
        if part == "..":
            del parts[-1:]
        elif part not in ("", "."):
            parts.append(part)
    return "/" + "/".join(parts)


def in_open_folder(name: Any, descriptor: int | None) -> Any:
    """Resolve a path that comes with a `dir_fd`."""
    if descriptor is None or to_text(name).startswith("/"):
        return name
    return f"{Real.readlink(f'/proc/self/fd/{descriptor}')}/{to_text(name)}"


def is_test_file(path: str) -> bool:
    """Go by pytest's default names."""
    name = path.rpartition("/")[2]
    return name.endswith("_test.py") or (name.startswith("test_") and name.endswith(".py"))


def state_of(path: str) -> str:
    """Describe a file by its size and time. If `path` ends in a slash, describe a folder by its names."""
    try:
        if path.endswith("/"):
            # Python adds that folder whenever it likes. No module with a hash function is loaded yet.
            names = sorted(set(Real.listdir(to_bytes(path))) - {b"__pycache__"})
            return f"{len(names)} {int.from_bytes(b'/'.join(names), 'big') % (2**61 - 1)}"
        status = Real.stat(path)
    except (OSError, ValueError):
        return ABSENT
    if stat.S_ISREG(status.st_mode):
        return f"{status.st_size} {status.st_mtime_ns}"
    return FOLDER if stat.S_ISDIR(status.st_mode) else "special"


def is_file(state: str) -> bool:
    return state[0].isdigit()


def names_a_file(name: str) -> bool:
    """Tell a code's file name from a made-up one, such as `<string>`."""
    return name.startswith("/") or (not name.startswith("<") and is_file(state_of(name)))
