"""Reserves a machine's GPUs for builds, with file locks that are released when the job ends."""

import contextlib
import os
import time
from pathlib import Path
from typing import BinaryIO

from pipelines.inherited_locks import try_acquire
from pipelines.worker.errors import InfrastructureError
from pipelines.worker.one_line_errors import describe_seconds
from pipelines.worker.protocol.spec_and_report import JobSpec
from pipelines.worker.workspace.visible_gpus import visible_gpus

# Not under TMPDIR, which can differ between two agents of one machine.
_LOCKS = "/tmp/stagebot-gpus"
_RETRY_SECONDS = 0.2


def reserve(spec: JobSpec, *, wait_seconds: float) -> dict[str, BinaryIO]:
    """Wait for the job's GPUs, and return their locks by UUID."""
    if not spec.gpus:
        return {}
    visible = visible_gpus(os.environ)
    fitting = [gpu.uuid for gpu in visible if gpu.is_of(spec.gpu, spec.sm)]
    if len(fitting) < spec.gpus:
        kind = f"SM {spec.sm} GPU" if spec.sm else f"{spec.gpu or ''} GPU".lstrip()
        has = ", ".join(f"{gpu.name} (SM {gpu.sm})" for gpu in visible) or "none"
        raise InfrastructureError(f"the job needs {spec.gpus} {kind}{'s' * (spec.gpus > 1)} and got {has}")
    folder = Path(os.environ.get("STAGEBOT_GPU_LOCKS") or _LOCKS)
    folder.mkdir(parents=True, exist_ok=True)
    deadline = time.monotonic() + wait_seconds
    taken: dict[str, BinaryIO] = {}
    queue_lock = None
    with contextlib.ExitStack() as held:
        while True:
            # Only one job collects GPUs at a time. This avoids deadlock, and starvation of large jobs.
            if queue_lock is None and (queue_lock := try_acquire(folder / f"turn-{spec.sm}")):
                held.enter_context(queue_lock)
            for uuid in fitting if queue_lock else ():
                if len(taken) < spec.gpus and uuid not in taken and (lock := try_acquire(folder / uuid)):
                    taken[uuid] = lock
            if len(taken) == spec.gpus:
                return taken
            if time.monotonic() > deadline:
                raise InfrastructureError(
                    f"the agent's GPUs were not free within {describe_seconds(wait_seconds)}"
                )
            time.sleep(_RETRY_SECONDS)
