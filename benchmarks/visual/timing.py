"""Times several variants fairly on a GPU whose clock speed varies with its power draw."""

import random
import statistics
from collections.abc import Callable, Collection, Mapping
from typing import NamedTuple

import torch

from engine.runtime.cuda_graphs import capture


class Target(NamedTuple):
    name: str
    measured: float
    needed: float


def time_interleaved(
    variants: Mapping[str, Callable[[], object]], *, calls: int, rounds: int
) -> dict[str, float]:
    """Return each variant's median milliseconds per call.

    Calls run back to back, so launch time counts when it starves the GPU. Each round shuffles the variants,
    so that none always gets a hot or a cool GPU.
    """
    for variant in variants.values():
        variant()
    times: dict[str, list[float]] = {name: [] for name in variants}
    order = random.Random(0)
    for _ in range(rounds):
        for name in order.sample(list(variants), len(variants)):
            start, end = (torch.cuda.Event(enable_timing=True) for _ in range(2))
            start.record()
            for _ in range(calls):
                variants[name]()
            end.record()
            end.synchronize()
            times[name].append(start.elapsed_time(end) / calls)
    return {name: statistics.median(samples) for name, samples in times.items()}


def as_cuda_graph(call: Callable[[], object]) -> Callable[[], object]:
    """Return a function that launches the kernels of `call` as one CUDA graph, and returns its result."""
    call()
    launch, result = capture(call, torch.device("cuda", torch.cuda.current_device()))
    return lambda: launch() or result


def with_torchao(model: torch.nn.Module, layers: Collection[str]) -> torch.nn.Module:
    """Quantize the named layers in place with torchao's row-wise FP8. The compiler keeps its defaults."""
    from torchao.quantization import Float8DynamicActivationFloat8WeightConfig, PerRow, quantize_

    config = Float8DynamicActivationFloat8WeightConfig(granularity=PerRow(), set_inductor_config=False)
    quantize_(model, config, filter_fn=lambda _, name: name in layers)
    return model
