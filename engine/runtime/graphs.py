"""Recording work as a CUDA graph."""

import functools
from collections.abc import Callable
from typing import TypeVar

import torch

Result = TypeVar("Result")


def record(work: Callable[[], Result], device: torch.device) -> tuple[Callable[[], None], Result]:
    """Return a function that launches `work`'s kernels again, and the result that it then writes into.

    Nothing runs now. `work` must have run before, since a kernel cannot be compiled while it is recorded.
    """
    graph = torch.cuda.CUDAGraph()
    # A capture that fails does not put the caller's stream back by itself.
    with (
        torch.cuda.device(device),
        torch.cuda.stream(torch.cuda.current_stream(device)),
        torch.cuda.graph(graph, stream=_capture_stream(device), capture_error_mode="thread_local"),
    ):
        result = work()
    return graph.replay, result


@functools.cache
def _capture_stream(device: torch.device) -> torch.cuda.Stream:
    # Only one, since cuBLAS keeps a workspace for every stream that it has seen.
    return torch.cuda.Stream(device)  # type: ignore[no-untyped-call]
