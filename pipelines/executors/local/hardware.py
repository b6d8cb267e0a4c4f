"""This machine's GPUs and cores."""

import os
import shutil
import time
from collections.abc import Mapping
from pathlib import Path

from pipelines.worker.workspace.visible_gpus import Gpu, visible_gpus

_CACHE_SECONDS = 30


class GpuInventory:
    """Caches nvidia-smi's output, which can take a second, for 30 seconds or until a driver upgrade."""

    def __init__(self) -> None:
        self._cached: tuple[object, float, list[Gpu]] | None = None

    def matching(self, sm: int | None, variables: Mapping[str, str]) -> list[Gpu]:
        """List the usable GPUs of one SM, or of any. Raise InfrastructureError if nvidia-smi fails."""
        program = shutil.which("nvidia-smi", path=variables.get("PATH", os.defpath))
        if program is None:
            return []
        status = Path(program).stat()
        key = (program, status.st_ino, status.st_ctime_ns, variables.get("CUDA_VISIBLE_DEVICES"))
        if self._cached is None or self._cached[0] != key or time.monotonic() > self._cached[1]:
            self._cached = (key, time.monotonic() + _CACHE_SECONDS, visible_gpus(variables))
        return [gpu for gpu in self._cached[2] if sm in (None, gpu.sm)]


def usable_cores() -> int:
    """Count the cores that this process may use, within its container's quota."""
    cores = len(os.sched_getaffinity(0))
    try:
        quota, period = map(int, Path("/sys/fs/cgroup/cpu.max").read_text().split())
    except (OSError, ValueError):
        return cores
    return max(1, min(cores, quota // period))
