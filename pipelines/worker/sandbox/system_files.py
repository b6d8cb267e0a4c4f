"""Which of this machine's files a sandbox shows: the system, the job's interpreters and its GPUs.

Nothing is run to find them, since even an interpreter may only start inside the sandbox.
"""

import contextlib
import os
import re
import stat
from collections.abc import Iterator, Mapping
from pathlib import Path

from ..workspace.folder import is_environment
from ..workspace.site_hook import is_installed

SYSTEM_FOLDERS = (
    *("/usr", "/bin", "/sbin", "/lib", "/lib32", "/lib64", "/opt", "/nix/store", "/etc", "/sys"),
    "/var/lib/dpkg",
    # Often a link into /run.
    "/etc/resolv.conf",
)
# How deep to look for private files. Deeper in /opt there are only programs, and too many to list.
_SEARCHED = {"/etc": 5, "/opt": 2}
_INTERPRETER_PARTS = ("bin", "include", "lib", "lib64", "pyvenv.cfg")
_DEVICES, _DRIVERS_GPUS = Path("/dev"), Path("/proc/driver/nvidia/gpus")
_GPU_DEVICES = ("nvidia*", "infiniband", "gdrdrv", "dxg")
_GPU_FACTS = re.compile(r"^GPU UUID:\s*(GPU-[\w-]+)$.*^Device Minor:\s*(\d+)", re.MULTILINE | re.DOTALL)
_MAX_LINKS = 40


def searched_folders(variables: Mapping[str, str]) -> list[Path]:
    """List the folders in which the service looks for programs and libraries, such as a cluster's modules."""
    return [*_folders_in(variables, "PATH"), *_folders_in(variables, "LD_LIBRARY_PATH")]


def private_system_files() -> Iterator[Path]:
    """Yield what could be the bot's own or Slurm's, such as the files that not every user may read."""
    for folder, depth in _SEARCHED.items():
        yield from _private_files(folder, depth)


def sockets() -> set[Path]:
    """List the machine's sockets. A read-only mount still lets a job connect, and munge's commands Slurm."""
    rows = _lines(Path("/proc/net/unix"))
    paths = {row[row.index(" /") + 1 :] for row in rows if " /" in row}
    return {Path(os.path.realpath(path)) for path in paths if os.path.exists(path)}  # noqa: PTH110


def _private_files(folder: str, depth: int) -> Iterator[Path]:
    with contextlib.suppress(OSError), os.scandir(folder) as entries:
        for entry in entries:
            if entry.is_symlink():
                continue
            is_settings = "stagebot" in entry.name and (folder.startswith("/etc") or entry.is_file())
            if is_settings or not entry.stat().st_mode & stat.S_IROTH:
                yield Path(entry.path)
            elif depth > 1 and entry.is_dir():
                yield from _private_files(entry.path, depth - 1)


def interpreter_files(python: Path, variables: Mapping[str, str], *, homes: list[Path]) -> list[Path]:
    """List what an interpreter needs: its environment, its installation and the folders that it imports."""
    prefixes = [python.parent.parent, python.resolve().parent.parent]
    settings = _lines(prefixes[0] / "pyvenv.cfg")
    prefixes += [Path(row.partition("=")[2].strip()).parent for row in settings if re.match(r"home\s*=", row)]
    if not settings or "include-system-site-packages = true" in settings:
        prefixes.append(Path(variables.get("HOME", "/"), ".local"))
    files, imported = [python], list(_folders_in(variables, "PYTHONPATH"))
    for prefix in dict.fromkeys(prefixes):
        # A prefix such as ~/.local also holds what is none of Python's.
        if is_environment(prefix) and not any(home.is_relative_to(prefix.resolve()) for home in homes):
            files.append(prefix)
        elif any(prefix.glob("lib*/python3*")):
            files += [prefix / name for name in _INTERPRETER_PARTS]
        for listing in prefix.glob("lib*/python3*/site-packages/*.pth"):
            imported += [Path(row) for row in _lines(listing) if row.startswith("/")]
    # A working tree is in no fingerprint, and a job must not pass on its code.
    return files + [folder for folder in imported if is_installed(str(folder)) or not _in_clone(folder)]


def gpu_devices(variables: Mapping[str, str]) -> list[Path]:
    """List the GPUs' devices. If CUDA_VISIBLE_DEVICES has UUIDs, leave out the other GPUs.

    Slurm gives indexes, which would shift if a device were left out. Its cgroups do that job.
    """
    wanted = variables.get("CUDA_VISIBLE_DEVICES", "").split(",")
    others = set()
    if all(word.startswith("GPU-") for word in wanted):
        for file in _DRIVERS_GPUS.glob("*/information"):
            if (facts := _GPU_FACTS.search("\n".join(_lines(file)))) and facts[1] not in wanted:
                others.add(f"nvidia{facts[2]}")
    devices = (device for pattern in _GPU_DEVICES for device in _DEVICES.glob(pattern))
    return sorted(device for device in devices if device.name not in others)


def links_to(path: Path) -> dict[Path, str]:
    """Return the symbolic links that lead from a path to its file, with their targets."""
    links: dict[Path, str] = {}
    reached, waiting = Path("/"), list(path.parts)
    for _ in range(_MAX_LINKS):
        while waiting and not (reached / waiting[0]).is_symlink():
            part = waiting.pop(0)
            reached = reached.parent if part == ".." else reached / part
        if not waiting:
            break
        link = reached / waiting.pop(0)
        target = link.readlink()
        links[link], waiting = str(target), [*target.parts, *waiting]
    return links


def _folders_in(variables: Mapping[str, str], name: str) -> list[Path]:
    return [Path(folder) for folder in variables.get(name, "").split(os.pathsep) if folder.startswith("/")]


def _in_clone(folder: Path) -> bool:
    return any(os.path.lexists(place / ".git") for place in (folder, *folder.parents))


def _lines(file: Path) -> list[str]:
    try:
        return [line.strip() for line in os.fsdecode(file.read_bytes()).splitlines()]
    except OSError:
        return []
