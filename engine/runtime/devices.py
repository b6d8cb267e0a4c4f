"""The device that a model runs on, and its SM: the CUDA compute capability, such as 90 for an H100."""

import importlib.util

import torch

from engine.errors import EngineError


def resolve_device(device: str | torch.device | None) -> torch.device:
    """Return `device` with its index. None is the current GPU if there is one, or else the CPU."""
    if device is None:
        device = "cuda" if torch.cuda.is_available() else "cpu"
    kind, _, index = str(device).lower().partition(":")
    if kind == "cpu":
        return torch.device("cpu")
    if kind != "cuda" or not (index.isdecimal() or not index):
        raise EngineError(f"unknown device {str(device)!r}; the engine runs on cpu, cuda or cuda:N")
    if int(index or 0) >= torch.cuda.device_count():
        raise EngineError(f"there is no device {device}: torch sees {torch.cuda.device_count()} GPUs")
    if importlib.util.find_spec("triton") is None:
        raise EngineError("the GPU kernels need Triton, which torch's CUDA build for Linux brings")
    return torch.device("cuda", int(index) if index else torch.cuda.current_device())


def sm_of(device: torch.device) -> int | None:
    if device.type != "cuda":
        return None
    major, minor = torch.cuda.get_device_capability(device)
    return 10 * major + minor
