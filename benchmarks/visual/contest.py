"""Timing rivals fairly on a card whose clock follows its power draw."""

import random
import statistics
from collections.abc import Callable, Collection, Mapping
from typing import NamedTuple

import torch

from engine.runtime.graphs import record


class Target(NamedTuple):
    name: str
    measured: float
    needed: float


def race(rivals: Mapping[str, Callable[[], object]], *, calls: int, rounds: int) -> dict[str, float]:
    """Return each rival's median milliseconds a call.

    Calls run back to back, so time on the host counts wherever it starves the GPU. Rivals take turns in a
    shuffled order, so that none always inherits a hot or a cool card.
    """
    for rival in rivals.values():
        rival()
    times: dict[str, list[float]] = {name: [] for name in rivals}
    order = random.Random(0)
    for _ in range(rounds):
        for name in order.sample(list(rivals), len(rivals)):
            start, end = (torch.cuda.Event(enable_timing=True) for _ in range(2))
            start.record()
            for _ in range(calls):
                rivals[name]()
            end.record()
            end.synchronize()
            times[name].append(start.elapsed_time(end) / calls)
    return {name: statistics.median(samples) for name, samples in times.items()}


def replay(call: Callable[[], object]) -> Callable[[], object]:
    """Return a function that launches the kernels of `call` as one CUDA graph, and returns its result."""
    call()
    launch, result = record(call, torch.device("cuda", torch.cuda.current_device()))
    return lambda: launch() or result


def with_torchao(model: torch.nn.Module, layers: Collection[str]) -> torch.nn.Module:
    """Quantize the named layers in place with torchao's row-wise FP8. The compiler keeps its defaults."""
    from torchao.quantization import Float8DynamicActivationFloat8WeightConfig, PerRow, quantize_

    config = Float8DynamicActivationFloat8WeightConfig(granularity=PerRow(), set_inductor_config=False)
    quantize_(model, config, filter_fn=lambda _, name: name in layers)
    return model
