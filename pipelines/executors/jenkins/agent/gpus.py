"""Deals a machine's GPUs to its builds, by file locks that die with the job that holds them."""

import contextlib
import os
import time
from pathlib import Path
from typing import BinaryIO

from pipelines.executors.local.locks import try_acquire
from pipelines.worker.error_lines import describe_seconds
from pipelines.worker.errors import InfrastructureError
from pipelines.worker.protocol.model import JobSpec
from pipelines.worker.workspace.gpus import visible_gpus

# Not under TMPDIR, which can differ between two agents of one machine.
_LOCKS = "/tmp/stagebot-gpus"
_RETRY_SECONDS = 0.2


def reserve(spec: JobSpec, *, patience: float) -> dict[str, BinaryIO]:
    """Wait for the job's GPUs, and give their locks by UUID."""
    if not spec.gpus:
        return {}
    visible = visible_gpus(os.environ)
    fitting = [gpu.uuid for gpu in visible if spec.sm in (None, gpu.sm)]
    if len(fitting) < spec.gpus:
        kind = "GPU" if spec.sm is None else f"SM {spec.sm} GPU"
        has = ", ".join(f"{gpu.name} (SM {gpu.sm})" for gpu in visible) or "none"
        raise InfrastructureError(f"the job needs {spec.gpus} {kind}{'s' * (spec.gpus > 1)} and got {has}")
    folder = Path(os.environ.get("STAGEBOT_GPU_LOCKS") or _LOCKS)
    folder.mkdir(parents=True, exist_ok=True)
    deadline = time.monotonic() + patience
    taken: dict[str, BinaryIO] = {}
    turn = None
    with contextlib.ExitStack() as held:
        while True:
            # One job gathers at a time, so two cannot each hold half, nor small ones starve a large one.
            if turn is None and (turn := try_acquire(folder / f"turn-{spec.sm}")):
                held.enter_context(turn)
            for uuid in fitting if turn else ():
                if len(taken) < spec.gpus and uuid not in taken and (lock := try_acquire(folder / uuid)):
                    taken[uuid] = lock
            if len(taken) == spec.gpus:
                return taken
            if time.monotonic() > deadline:
                raise InfrastructureError(
                    f"the agent's GPUs were not free within {describe_seconds(patience)}"
                )
            time.sleep(_RETRY_SECONDS)
