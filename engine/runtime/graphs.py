"""Recording work as a CUDA graph."""

import functools
import gc
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import TypeVar

import torch

Result = TypeVar("Result")


def record(work: Callable[[], Result], device: torch.device) -> tuple[Callable[[], None], Result]:
    """Return a function that launches `work`'s kernels again, and the result that it then writes into.

    Nothing runs now. `work` must have run before, since a kernel cannot be compiled while it is recorded.
    """
    graph = torch.cuda.CUDAGraph()
    with (
        _no_collection(),
        torch.cuda.device(device),
        # A capture that fails does not put the caller's stream back by itself.
        torch.cuda.stream(torch.cuda.current_stream(device)),
        torch.cuda.graph(graph, stream=_capture_stream(device), capture_error_mode="thread_local"),
    ):
        result = work()
    return graph.replay, result


def idle_bytes(device: torch.device) -> int:
    """Return the memory that graphs hold for their replays, which torch does not count as allocated."""
    torch.cuda.empty_cache()
    index = torch.cuda.current_device() if device.index is None else device.index
    segments = torch.cuda.memory_snapshot()  # type: ignore[no-untyped-call]
    pooled = [each for each in segments if each["device"] == index and any(each["segment_pool_id"])]
    return sum(each["total_size"] - each["allocated_size"] for each in pooled)


def _capture_stream(device: torch.device) -> torch.cuda.Stream:
    # cuBLAS has a workspace for each stream. torch 2.11 keeps it for good, so graphs share one stream. Later
    # releases free it with the first of that stream's graphs to go, so there each graph needs its own.
    return _shared_stream(device) if torch.__version__ < "2.12" else _new_stream(device)


def _new_stream(device: torch.device) -> torch.cuda.Stream:
    return torch.cuda.Stream(device)  # type: ignore[no-untyped-call]


_shared_stream = functools.cache(_new_stream)


@contextmanager
def _no_collection() -> Iterator[None]:
    # Garbage may hold another graph, and destroying one would spoil the capture.
    was_on = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_on:
            gc.enable()
