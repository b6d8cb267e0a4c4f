"""What the engine's benchmarks share: clocks, and the published models' shapes."""

import statistics
import time
from collections.abc import Callable
from pathlib import Path

import torch

SHAPES = Path(__file__).parents[2] / "tests/engine/shapes"


def wall_seconds(work: Callable[[], object], repeats: int = 3) -> float:
    """Return the median time of `work`, host and GPU together. The caller has warmed it up."""
    times = []
    for _ in range(repeats):
        _synchronize()
        start = time.perf_counter()
        work()
        _synchronize()
        times.append(time.perf_counter() - start)
    return statistics.median(times)


def gpu_seconds(work: Callable[[], object], repeats: int = 9) -> float:
    """Return the median GPU time of `work`, replayed from a CUDA graph so that launching costs nothing."""
    work()
    graph, stream = torch.cuda.CUDAGraph(), torch.cuda.Stream()
    torch.cuda.synchronize()
    with torch.cuda.stream(stream):
        graph.capture_begin()
        work()
        graph.capture_end()
    events = [torch.cuda.Event(enable_timing=True) for _ in range(repeats + 1)]
    graph.replay()
    for event in events:
        graph.replay()
        event.record()
    torch.cuda.synchronize()
    return statistics.median(events[i].elapsed_time(events[i + 1]) for i in range(repeats)) / 1000


def _synchronize() -> None:
    if torch.cuda.is_initialized():
        torch.cuda.synchronize()
