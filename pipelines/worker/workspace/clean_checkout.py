"""Restores a job's checkout to its state after the set-up, so that a retry sees no leftover files."""

import os
import stat
from collections.abc import Callable
from pathlib import Path

from .folder import remove
from .processes import descendants

# By path: the mode, size and modification time. For a folder, only the mode.
_Listing = dict[str, tuple[int, int, int]]


class CleanCheckout:
    """Create it right after the set-up. `rebuild` checks out the commit and runs the set-up again."""

    def __init__(self, folder: Path, *, rebuild: Callable[[], None]):
        self._folder = folder
        self._rebuild = rebuild
        self._listing = _list(folder)
        # A server that the set-up started has state outside the files, so only a rebuild resets it.
        self._has_servers = bool(descendants(os.getpid()))

    def is_clean(self) -> bool:
        now = {path: facts for path, facts in _list(self._folder).items() if "/.pytest_cache" not in path}
        return now == self._listing and not self._has_servers

    def restore(self) -> None:
        """Remove what tests have added. If they changed or removed anything, set everything up again."""
        now = _list(self._folder)
        if self._has_servers or not self._listing.items() <= now.items():
            self._rebuild()
            self._listing = _list(self._folder)
            return
        for path in map(Path, sorted(now.keys() - self._listing.keys())):
            if path.is_dir() and not path.is_symlink():
                remove(path)
            else:
                path.unlink(missing_ok=True)


def _list(folder: Path) -> _Listing:
    """List a tree, except for Python bytecode, which changes no outcome and is slow to rebuild."""
    listing = {}
    for parent, folders, files in os.walk(folder):
        for name in (*folders, *files):
            if name == "__pycache__" or name.endswith(".pyc"):
                continue
            path = f"{parent}/{name}"
            try:
                status = os.lstat(path)
            except OSError:
                # A server may remove its files meanwhile.
                continue
            is_folder = stat.S_ISDIR(status.st_mode)
            listing[path] = (
                (status.st_mode, 0, 0) if is_folder else (status.st_mode, status.st_size, status.st_mtime_ns)
            )
    return listing
