"""The GPUs that a process may use, according to nvidia-smi and CUDA_VISIBLE_DEVICES."""

import re
import subprocess
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from ..errors import InfrastructureError

# The name comes last, since it is the only field that could hold a comma.
_QUERY = ("nvidia-smi", "--query-gpu=index,uuid,compute_cap,driver_version,name", "--format=csv,noheader")
_ROW = re.compile(r"\s*(\d+),\s*(GPU-[^,\s]+),\s*(\d+)\.(\d),\s*([^,\s]+),\s*(.*\S)\s*")
_QUERY_SECONDS = 60


@dataclass(frozen=True, kw_only=True)
class Gpu:
    index: int
    uuid: str
    sm: int
    driver: str
    name: str

    def is_of(self, model: str | None, sm: int | None) -> bool:
        """Return whether it suits a platform. A known SM decides: an H200 hosts an H100's tests."""
        return self.sm == sm if sm else (model or "").lower() in self.name.lower()


def visible_gpus(environment: Mapping[str, str]) -> list[Gpu]:
    """List the GPUs that CUDA would offer. Raise InfrastructureError if nvidia-smi is there but fails."""
    wanted = environment.get("CUDA_VISIBLE_DEVICES")
    if wanted == "":
        return []
    try:
        answer = subprocess.run(
            _QUERY,
            env=environment,
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
            errors="replace",
            timeout=_QUERY_SECONDS,
        )
    except FileNotFoundError:
        return []
    except (OSError, subprocess.TimeoutExpired) as error:
        raise InfrastructureError(f"nvidia-smi failed: {error}") from error
    gpus = parse_gpus(answer.stdout)
    # One GPU that has fallen off the bus makes nvidia-smi fail, though it still lists the others.
    if answer.returncode and not gpus:
        message = (answer.stdout + answer.stderr).strip().partition("\n")[0]
        raise InfrastructureError(f"nvidia-smi failed: {message or f'exit status {answer.returncode}'}")
    return gpus if wanted is None else restrict(gpus, wanted)


def parse_gpus(text: str) -> list[Gpu]:
    """Parse nvidia-smi's rows, skipping warnings and GPUs with missing fields."""
    rows = filter(None, map(_ROW.fullmatch, text.splitlines()))
    return [
        Gpu(index=int(row[1]), uuid=row[2], sm=int(row[3] + row[4]), driver=row[5], name=row[6])
        for row in rows
    ]


def restrict(gpus: Sequence[Gpu], visible_devices: str) -> list[Gpu]:
    """Apply CUDA_VISIBLE_DEVICES: indexes or unique UUID prefixes, up to the first invalid one."""
    chosen: list[Gpu] = []
    for word in map(str.strip, visible_devices.split(",")):
        named = [
            gpu
            for gpu in gpus
            if word == str(gpu.index) or (word[:4] == "GPU-" and gpu.uuid.startswith(word))
        ]
        if len(named) != 1 or named[0] in chosen:
            break
        chosen += named
    return chosen
