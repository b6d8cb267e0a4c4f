"""Captures GPU work as a CUDA graph."""

import functools
import gc
from collections.abc import Callable
from typing import Any, TypeVar

import torch

Result = TypeVar("Result")
_shared_stream = functools.cache(torch.cuda.Stream)


def capture(
    work: Callable[[], Result], device: torch.device, memory: Any = None
) -> tuple[Callable[[], None], Result]:
    """Return a function that replays `work`'s kernels, and the result that each replay overwrites.

    Capturing runs no kernel. `work` must have run before, since kernels cannot compile during a capture.
    Graphs with the same `memory`, a pool handle, overwrite each other's results.
    """
    graph = torch.cuda.CUDAGraph()
    # cuBLAS has a workspace for each stream. torch 2.11 never frees it, so all graphs share one stream. Later
    # releases free it when any of the stream's graphs is destroyed, so each graph needs its own.
    get_stream = _shared_stream if torch.__version__ < "2.12" else torch.cuda.Stream
    # The garbage collector could destroy another graph, which would invalidate the capture.
    gc_was_on = gc.isenabled()
    gc.disable()
    try:
        with (
            torch.cuda.device(device),
            # A failed capture does not restore the caller's stream.
            torch.cuda.stream(torch.cuda.current_stream(device)),
            torch.cuda.graph(graph, memory, stream=get_stream(device), capture_error_mode="thread_local"),
        ):
            result = work()
    finally:
        if gc_was_on:
            gc.enable()
    return graph.replay, result


def reserved_graph_bytes(device: torch.device) -> int:
    """Return the memory that graphs reserve for their replays, which torch does not count as allocated."""
    torch.cuda.empty_cache()
    index = torch.cuda.current_device() if device.index is None else device.index
    segments = torch.cuda.memory_snapshot()  # type: ignore[no-untyped-call]
    pooled = [each for each in segments if each["device"] == index and any(each["segment_pool_id"])]
    return sum(each["total_size"] - each["allocated_size"] for each in pooled)
