"""The workloads with many requests: mixed lengths, a full GPU, and a cached prefix."""

import random
import statistics
from collections.abc import Sequence
from unittest import mock

import torch

from benchmarks.engine.scale import Scale
from benchmarks.engine.workloads import Workloads
from engine import LLM
from engine.kernels.forward_batch import MAX_PREFILLS
from engine.layers.experts import Experts, reference_routing
from engine.runtime.request import Request
from engine.runtime.sampling_params import SamplingParams


def mixed_lengths(scale: Scale) -> list[tuple[int, int]]:
    """Return each request's prompt tokens and new tokens."""
    draw, (count, shortest, longest) = random.Random(0), scale.mixed
    return [(draw.randint(shortest, longest), draw.randint(shortest, longest)) for _ in range(count)]


def serving(model: str, scale: Scale) -> Workloads:
    """Every prompt is new, unless a workload says otherwise, so the prefix cache does not help."""
    llm = LLM(scale.shapes / model, device=scale.device, random_weights=True)
    loop, draw = llm._loop, random.Random(0)
    loop.warm_up()
    finished: list[Request] = []

    def prompt(length: int) -> list[int]:
        return draw.choices(range(loop.decoder.config.vocab_size), k=length)

    def run(lengths: Sequence[tuple[int, int]]) -> None:
        finished[:] = [Request(prompt(length), SamplingParams(), new, ()) for length, new in lengths]
        loop.add(*finished)
        loop.run_until(lambda: not loop.has_work)
        assert all(request.finish_reason == "length" for request in finished)

    count, length, new = scale.full
    whole, known = scale.prefix
    prefix = prompt(known)
    return {
        "mixed": lambda: run(mixed_lengths(scale)),
        "mixed warm-up": lambda: run([(length, 2) for length, _ in mixed_lengths(scale)]),
        "full": lambda: run([(length, new)] * count),
        "full warm-up": lambda: run([(length, 2)] * 8),
        "routing": lambda: _routing_evenness(llm, [request.ids[-32:] for request in finished]),
        "routing warm-up": lambda: None,
        "new prompt": lambda: llm.generate(prompt(whole), max_new_tokens=1),
        "cached prompt": lambda: llm.generate(prefix + prompt(whole - known), max_new_tokens=1),
    }


def _routing_evenness(llm: LLM, endings: list[list[int]]) -> str:
    """Describe a decode step that continues the last requests. Each figure is the layers' median."""
    loads, call = [], Experts.__call__

    def counting(experts: Experts, x: torch.Tensor) -> torch.Tensor:
        logits = experts.router(x)
        loads.append(
            reference_routing(logits, experts.top_k)[0].flatten().bincount(minlength=logits.shape[1])
        )
        return call(experts, x)

    runner, layers = llm._loop._runner, llm._loop.decoder.config.layers
    # A graph would not call Python.
    with (
        mock.patch.multiple(runner, _use_graphs=False, _graphs={}),
        mock.patch.object(Experts, "__call__", counting),
    ):
        # The first requests must still run when the last have been admitted.
        llm.generate(endings, max_new_tokens=len(endings) // MAX_PREFILLS + 8, stop_token_ids=[])
    # The last step in which every request decodes.
    choices = len(endings) * llm._loop.decoder.config.experts_per_token
    step = [load.float() for load in loads if load.sum() == choices][-layers:]
    used = statistics.median(float((load > 0).float().mean()) for load in step)
    busiest = statistics.median(float(load.max() / load.mean()) for load in step)
    return f"{choices:,} choices use {used:.0%} of the experts; the busiest has {busiest:.1f}x the mean"
