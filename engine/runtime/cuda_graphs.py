"""Captures GPU work as a CUDA graph."""

import functools
import gc
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import TypeVar

import torch

Result = TypeVar("Result")


def capture(work: Callable[[], Result], device: torch.device) -> tuple[Callable[[], None], Result]:
    """Return a function that replays `work`'s kernels, and the result that each replay overwrites.

    Capturing runs no kernel. `work` must have run before, since kernels cannot compile during a capture.
    """
    graph = torch.cuda.CUDAGraph()
    with (
        _no_collection(),
        torch.cuda.device(device),
        # A failed capture does not restore the caller's stream.
        torch.cuda.stream(torch.cuda.current_stream(device)),
        torch.cuda.graph(graph, stream=_capture_stream(device), capture_error_mode="thread_local"),
    ):
        result = work()
    return graph.replay, result


def reserved_graph_bytes(device: torch.device) -> int:
    """Return the memory that graphs reserve for their replays, which torch does not count as allocated."""
    torch.cuda.empty_cache()
    index = torch.cuda.current_device() if device.index is None else device.index
    segments = torch.cuda.memory_snapshot()  # type: ignore[no-untyped-call]
    pooled = [each for each in segments if each["device"] == index and any(each["segment_pool_id"])]
    return sum(each["total_size"] - each["allocated_size"] for each in pooled)


def _capture_stream(device: torch.device) -> torch.cuda.Stream:
    # cuBLAS has a workspace for each stream. torch 2.11 never frees it, so all graphs share one stream. Later
    # releases free it when any of the stream's graphs is destroyed, so each graph needs its own.
    return _shared_stream(device) if torch.__version__ < "2.12" else _new_stream(device)


def _new_stream(device: torch.device) -> torch.cuda.Stream:
    return torch.cuda.Stream(device)  # type: ignore[no-untyped-call]


_shared_stream = functools.cache(_new_stream)


@contextmanager
def _no_collection() -> Iterator[None]:
    # The garbage collector could destroy another graph, which would invalidate the capture.
    was_on = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_on:
            gc.enable()
