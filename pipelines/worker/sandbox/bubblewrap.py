"""Builds the bubblewrap command that runs a program with a job's view of this machine."""

import contextlib
import getpass
import os
import shutil
from collections.abc import Iterable
from pathlib import Path

from ..errors import InfrastructureError
from .job_view import JobView
from .system_files import (
    SYSTEM_FOLDERS,
    gpu_devices,
    interpreter_files,
    links_to,
    private_system_files,
    searched_folders,
    sockets,
)

INSTALL = "install bubblewrap (`apt-get install bubblewrap`)"

# The network is shared: jobs download packages, and their ranks connect to each other.
_ISOLATION = (
    *("--unshare-user-try", "--unshare-pid", "--unshare-ipc", "--unshare-cgroup-try"),
    *("--cap-drop", "ALL", "--die-with-parent"),
)
# These name folders of the bot's user, in place of which the job has its own /tmp and home.
_USERS_FOLDERS = (
    *("TMPDIR", "TEMP", "TMP", "XDG_RUNTIME_DIR"),
    *("XDG_CACHE_HOME", "XDG_CONFIG_HOME", "XDG_DATA_HOME", "XDG_STATE_HOME"),
)


def sandbox_command(view: JobView) -> tuple[list[str], dict[str, str]]:
    """Return the words to put before a command, and the variables to start them with."""
    program = shutil.which("bwrap", path=view.variables.get("PATH"))
    if program is None:
        raise InfrastructureError(f"there is no bwrap on the PATH: {INSTALL}")
    variables = {name: value for name, value in view.variables.items() if name not in _USERS_FOLDERS}
    variables["HOME"] = str(view.user_home)
    # torch looks up the user's name, and a directory service cannot be asked from inside.
    with contextlib.suppress(KeyError, OSError):
        variables.setdefault("USER", getpass.getuser())
    return [program, *_ISOLATION, *_file_system(view).arguments(), "--chdir", "/", "--"], variables


def _file_system(view: JobView) -> "_FileSystem":
    files = _FileSystem()
    homes = [view.user_home, *view.hidden]

    def without_homes(paths: Iterable[Path]) -> list[Path]:
        """A search path can name a whole home, which only `mounts` may show."""
        return [path for path in paths if not any(home.is_relative_to(_real(path)) for home in homes)]

    files.show([*map(Path, SYSTEM_FOLDERS), *without_homes(searched_folders(view.variables))])
    files.hide(private_system_files())
    for python in view.interpreters:
        files.show(without_homes(interpreter_files(python, view.variables, homes=homes)))
    files.add(Path("/proc"), "--proc")
    files.add(Path("/dev"), "--dev")
    for device in gpu_devices(view.variables) if view.has_gpus else ():
        files.add(device, "--dev-bind", device)
    if view.hidden[0].is_dir():
        files.add(view.hidden[0], "--tmpfs")
    for folder in (Path("/tmp"), view.user_home):
        files.add_scratch(folder)
    for inside, outside in view.private_folders().items():
        files.add(inside, "--bind", outside)
    files.show((*view.readable, *view.mounts))
    files.hide((*view.hidden, *sockets()))
    return files


class _FileSystem:
    """Mounts by their real path. A later one replaces an earlier one at the same path."""

    def __init__(self) -> None:
        self._mounts: dict[Path, tuple[str, Path | None]] = {}
        self._links: dict[Path, str] = {}
        self._scratch: set[Path] = set()

    def add(self, path: Path, option: str, source: Path | None = None) -> None:
        self._mounts[path] = option, source

    def add_scratch(self, folder: Path) -> None:
        self.add(folder, "--tmpfs")
        self._scratch.add(folder)

    def show(self, paths: Iterable[Path]) -> None:
        """Show those that exist read-only, with the links that lead to them."""
        for path in filter(os.path.exists, paths):
            self.add(_real(path), "--ro-bind", _real(path))
            self._links |= links_to(path)

    def hide(self, paths: Iterable[Path]) -> None:
        """Cover those that would be shown with something empty."""
        for path in map(_real, filter(os.path.exists, paths)):
            if self._option_at(path) != "--ro-bind":
                continue
            if path.is_dir():
                self.add(path, "--tmpfs")
            else:
                self.add(path, "--ro-bind", Path(os.devnull))

    def arguments(self) -> list[str]:
        words: list[str | Path] = []
        # Sorting puts each folder before what is in it.
        for path, (option, source) in sorted(self._mounts.items()):
            if (option, source) != ("--ro-bind", path) or self._option_at(path.parent) != "--ro-bind":
                words += [option, source, path] if source else [option, path]
        for link, target in self._links.items():
            if not self._exists(link):
                words += ["--symlink", target, link]
        # Otherwise, a write to a hidden folder would seem to work, and fill the memory.
        empty = (path for path, (option, _) in self._mounts.items() if option == "--tmpfs")
        for path in (*(path for path in empty if path not in self._scratch), Path("/")):
            words += ["--remount-ro", path]
        return list(map(str, words))

    def _mount_of(self, path: Path) -> Path | None:
        return next((place for place in (path, *path.parents) if place in self._mounts), None)

    def _option_at(self, path: Path) -> str | None:
        mount = self._mount_of(path)
        return self._mounts[mount][0] if mount else None

    def _exists(self, path: Path) -> bool:
        """Return whether a mount brings this path along."""
        mount = self._mount_of(path)
        source = self._mounts[mount][1] if mount else None
        return bool(mount and source and os.path.lexists(source / path.relative_to(mount)))


def _real(path: Path) -> Path:
    # Path.resolve raises for a loop of links.
    return Path(os.path.realpath(path))
