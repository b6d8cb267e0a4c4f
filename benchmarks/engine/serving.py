"""The workloads with many requests: mixed lengths, a full GPU, and a cached prefix."""

import random
import statistics
from collections import defaultdict
from collections.abc import Sequence
from itertools import accumulate
from unittest import mock

import torch

from benchmarks.engine.scale import Scale
from benchmarks.engine.workloads import Workloads
from engine import LLM
from engine.kernels.forward_batch import Span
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
        "routing": lambda: _routing_evenness(llm, [each.ids[: length + new // 2] for each in finished]),
        "routing warm-up": lambda: None,
        "new prompt": lambda: llm.generate(prompt(whole), max_new_tokens=1),
        "cached prompt": lambda: llm.generate(prefix + prompt(whole - known), max_new_tokens=1),
    }


def _routing_evenness(llm: LLM, sequences: list[list[int]]) -> str:
    """Describe the decode step that takes the last token of these sequences, which have one length.

    A token's experts depend only on its own sequence, so this computes the sequences again, outside the timed
    run. Each figure is the layers' median.
    """
    runner, call = llm._loop._runner, Experts.__call__
    forward, last_tokens = runner.forward, []
    choices: defaultdict[int, list[torch.Tensor]] = defaultdict(list)

    def find_last_tokens(spans: Sequence[Span], ids: Sequence[int]) -> torch.Tensor:
        ends = zip(spans, accumulate(span.length for span in spans), strict=True)
        last_tokens[:] = [end - 1 for span, end in ends if span.past + span.length == len(sequences[0])]
        return forward(spans, ids)

    def record_choices(experts: Experts, x: torch.Tensor) -> torch.Tensor:
        choices[id(experts)].append(reference_routing(experts.router(x)[last_tokens], experts.top_k)[0])
        return call(experts, x)

    # A graph would not call Python.
    with (
        mock.patch.multiple(runner, _use_graphs=False, _graphs={}, forward=find_last_tokens),
        mock.patch.object(Experts, "__call__", record_choices),
    ):
        llm.generate(sequences, max_new_tokens=1)
    count = llm._loop.decoder.config.experts
    loads = [torch.cat(layer).flatten().bincount(minlength=count).float() for layer in choices.values()]
    used = statistics.median(float((load > 0).float().mean()) for load in loads)
    busiest = statistics.median(float(load.max() / load.mean()) for load in loads)
    total = int(loads[0].sum())
    return f"{total:,} choices use {used:.0%} of the experts; the busiest has {busiest:.1f}x the mean"
