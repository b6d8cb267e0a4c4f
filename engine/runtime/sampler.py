"""Chooses the next token from the logits, on their device and with no host sync."""

import torch
from torch import Tensor

from engine.runtime.request import Request


class Sampler:
    """One request's draws. It has a generator of its own, so it neither uses nor moves torch's global one."""

    def __init__(self, request: Request, device: torch.device) -> None:
        self._request, self._generator = request, torch.Generator(device)
        if request.seed is None:
            self._generator.seed()
        else:
            self._generator.manual_seed(request.seed)

    def __call__(self, logits: Tensor) -> Tensor:
        request = self._request
        if request.temperature == 0:
            return logits.argmax(-1)
        scores, tokens = logits.float(), None
        if request.top_k is not None or request.top_p is not None:
            scores, tokens = scores.topk(min(request.top_k or scores.shape[1], scores.shape[1]))
        # With the largest taken away first, a tiny temperature cannot overflow.
        scores = (scores - scores.amax(-1, keepdim=True)) / max(request.temperature, 1e-30)
        chances = scores.softmax(-1)
        if request.top_p is not None and request.top_p < 1:
            chances = chances.masked_fill(chances.cumsum(-1) - chances >= request.top_p, 0)
        # The winner of a race of exponential clocks is a fair draw, and `multinomial` would sync.
        clocks = torch.empty_like(chances).exponential_(generator=self._generator).clamp_min(1e-30)
        drawn = (chances / clocks).argmax(-1, keepdim=True)
        return (drawn if tokens is None else tokens.gather(1, drawn)).squeeze(1)
