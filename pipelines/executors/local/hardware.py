"""This machine's GPUs and cores."""

import os
import shutil
import time
from collections.abc import Mapping
from pathlib import Path

from pipelines.worker.workspace.gpus import Gpu, visible_gpus

_FRESH_SECONDS = 30


class GpuInventory:
    """Remembers nvidia-smi's answer, which can take a second, for a short while or until a driver upgrade."""

    def __init__(self) -> None:
        self._known: tuple[object, float, list[Gpu]] | None = None

    def matching(self, sm: int | None, variables: Mapping[str, str]) -> list[Gpu]:
        """List the usable GPUs of one SM, or of any. Raise InfrastructureError if nvidia-smi fails."""
        program = shutil.which("nvidia-smi", path=variables.get("PATH", os.defpath))
        if program is None:
            return []
        status = Path(program).stat()
        basis = (program, status.st_ino, status.st_ctime_ns, variables.get("CUDA_VISIBLE_DEVICES"))
        if self._known is None or self._known[0] != basis or time.monotonic() > self._known[1]:
            self._known = (basis, time.monotonic() + _FRESH_SECONDS, visible_gpus(variables))
        return [gpu for gpu in self._known[2] if sm in (None, gpu.sm)]


def usable_cores() -> int:
    """Count the cores that this process may use, within its container's quota."""
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    try:
        quota, period = map(int, Path("/sys/fs/cgroup/cpu.max").read_text().split())
    except (OSError, ValueError):
        return cores
    return max(1, min(cores, quota // period))


def default_cpu_jobs(cores: int) -> int:
    """Allow a job for every four cores, since tensor code uses threads; but two, since start-up does not."""
    return min(cores, max(2, cores // 4))
