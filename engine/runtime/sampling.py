"""Chooses the next token from the logits, on their device and with no host sync."""

import math
from dataclasses import dataclass

import torch
from torch import Tensor

from engine.errors import EngineError


@dataclass(frozen=True)
class Sampling:
    """A temperature of 0 is greedy. None means 1 if `top_k` or `top_p` is given, and greedy if not."""

    temperature: float | None = None
    top_k: int | None = None
    top_p: float | None = None
    seed: int | None = None

    def __post_init__(self) -> None:
        if self.temperature is not None and not 0 <= self.temperature < math.inf:
            raise EngineError(f"temperature must be 0 or more, not {self.temperature}")
        if self.top_k is not None and (not isinstance(self.top_k, int) or self.top_k < 1):
            raise EngineError(f"top_k must be a whole number from 1, not {self.top_k}")
        if self.top_p is not None and not 0 < self.top_p <= 1:
            raise EngineError(f"top_p must be over 0 and at most 1, not {self.top_p}")
        if self.seed is not None and (not isinstance(self.seed, int) or not 0 <= self.seed < 1 << 64):
            raise EngineError(f"seed must be a whole number from 0 to 2**64 - 1, not {self.seed}")

    @property
    def greedy(self) -> bool:
        if self.temperature is None:
            return self.top_k is None and self.top_p is None
        return self.temperature == 0


class Sampler:
    """One request's draws. It has a generator of its own, so it neither uses nor moves torch's global one."""

    def __init__(self, sampling: Sampling, device: torch.device) -> None:
        self._sampling, self._generator = sampling, torch.Generator(device)
        if sampling.seed is None:
            self._generator.seed()
        else:
            self._generator.manual_seed(sampling.seed)

    def __call__(self, logits: Tensor) -> Tensor:
        sampling = self._sampling
        if sampling.greedy:
            return logits.argmax(-1)
        scores, tokens = logits.float(), None
        if sampling.top_k is not None or sampling.top_p is not None:
            scores, tokens = scores.topk(min(sampling.top_k or scores.shape[1], scores.shape[1]))
        # With the largest taken away first, a tiny temperature cannot overflow.
        scores = (scores - scores.amax(-1, keepdim=True)) / max(sampling.temperature or 1.0, 1e-30)
        chances = scores.softmax(-1)
        if sampling.top_p is not None and sampling.top_p < 1:
            chances = chances.masked_fill(chances.cumsum(-1) - chances >= sampling.top_p, 0)
        # The winner of a race of exponential clocks is a fair draw, and `multinomial` would sync.
        clocks = torch.empty_like(chances).exponential_(generator=self._generator).clamp_min(1e-30)
        drawn = (chances / clocks).argmax(-1, keepdim=True)
        return (drawn if tokens is None else tokens.gather(1, drawn)).squeeze(1)
