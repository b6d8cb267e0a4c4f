"""Checks this machine's home folder, git and GPUs."""

import os
import re
import shutil
import subprocess
from collections import Counter
from pathlib import Path

from bot.cli.doctor.check_result import CheckResults, error, ok, unverified, warning
from bot.settings import Settings
from pipelines.git import Git, GitError
from pipelines.worker.errors import InfrastructureError
from pipelines.worker.workspace.visible_gpus import visible_gpus

# The first version that reads configuration from the environment, which is how git gets the token.
_OLDEST_GIT = (2, 31)
_GIT_SECONDS = 10
_LEAST_FREE_GB = 1


def why_not_writable(folder: Path) -> str | None:
    """Return why files cannot be created in a folder, which need not exist yet. Nothing is created."""
    existing = _nearest_existing(folder)
    if not os.path.isdir(existing):  # noqa: PTH112, since Path.is_dir raises without permission
        return f"{existing} is not a folder"
    return None if os.access(existing, os.W_OK | os.X_OK) else f"this user cannot write to {existing}"


def check_home(home: Path) -> CheckResults:
    if reason := why_not_writable(home):
        yield error(
            f"{home} cannot be used: {reason}", "Give it to this user, or set STAGEBOT_HOME to another."
        )
        return
    free = shutil.disk_usage(_nearest_existing(home)).free / 1e9
    if free < _LEAST_FREE_GB:
        yield warning(f"{home} has only {free:.1f} GB free", "Make room; `stagebot admin prune` may help.")
    else:
        yield ok(f"{home} {'is writable' if home.exists() else 'can be made'}, with {free:.0f} GB free")
    if home.exists() and home.stat().st_uid != os.geteuid():
        yield unverified(
            f"{home} belongs to another user, whose rights may differ from those checked here",
            "Run this command as the user who runs stagebot.",
        )


def check_git() -> CheckResults:
    fix = "Install git {}.{} or later.".format(*_OLDEST_GIT)
    try:
        output = Git(Path("/"), timeout=_GIT_SECONDS).run("--version").strip()
    except FileNotFoundError:
        yield error("there is no git on the PATH", fix)
        return
    except (OSError, GitError, subprocess.TimeoutExpired) as problem:
        yield error(f"git does not run: {problem}", fix)
        return
    version = re.search(r"(\d+)\.(\d+)", output)
    if version is None:
        yield unverified(f"git gives no version that can be read: {output}", fix)
    elif (int(version[1]), int(version[2])) < _OLDEST_GIT:
        yield error(f"{output} is too old", fix)
    else:
        yield ok(output)


def check_gpus(settings: Settings) -> CheckResults:
    if settings.executor != "local":
        yield unverified(
            f"jobs use the GPUs of {settings.executor.title()}'s machines, which cannot be seen from here",
            "Each job checks the number and the SM of its own.",
        )
        return
    if not shutil.which("nvidia-smi"):
        yield ok("none, since there is no nvidia-smi on the PATH; only CPU stages can run here")
        return
    try:
        usable = visible_gpus(os.environ)
    except InfrastructureError as problem:
        yield error(
            str(problem), "Repair NVIDIA's driver until `nvidia-smi` works. After an upgrade, reboot."
        )
        return
    for (name, sm, driver), number in Counter((gpu.name, gpu.sm, gpu.driver) for gpu in usable).items():
        yield ok(f"{number} x {name}, SM {sm}, driver {driver}")
    wanted = os.environ.get("CUDA_VISIBLE_DEVICES")
    if wanted in ("", "-1"):
        yield ok("CUDA_VISIBLE_DEVICES hides all; only CPU stages can run here")
    elif wanted is not None and len(usable) < len(wanted.split(",")):
        yield warning(
            f"CUDA_VISIBLE_DEVICES is {wanted}, of which CUDA can use {len(usable)}",
            "Name each GPU once, by its index or UUID in `nvidia-smi -L`. MIG instances are not supported.",
        )
    elif not usable:
        yield error(
            "nvidia-smi describes no GPU",
            "See what `nvidia-smi --query-gpu=name,compute_cap --format=csv` says.",
        )


def _nearest_existing(path: Path) -> Path:
    return next(place for place in (path, *path.parents) if os.path.lexists(place))
