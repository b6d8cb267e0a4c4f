"""Chooses the next token from the logits, on their device and with no host sync."""

import torch
from torch import Tensor

from engine.runtime.sampling_params import SamplingParams


class Sampler:
    """Samples for one request, with its own generator so that torch's global one is left alone."""

    def __init__(self, params: SamplingParams, device: torch.device) -> None:
        self._params, self._generator = params, torch.Generator(device)
        if params.seed is None:
            self._generator.seed()
        else:
            self._generator.manual_seed(params.seed)

    def __call__(self, logits: Tensor) -> Tensor:
        params = self._params
        filtered = params.top_k is not None or params.top_p is not None
        temperature = (1 if filtered else 0) if params.temperature is None else params.temperature
        if temperature == 0:
            return logits.argmax(-1)
        scores, tokens = logits.float(), None
        if filtered:
            scores, tokens = scores.topk(min(params.top_k or scores.shape[1], scores.shape[1]))
        # Subtract the maximum first, so that a tiny temperature cannot overflow.
        scores = (scores - scores.amax(-1, keepdim=True)) / max(temperature, 1e-30)
        probs = scores.softmax(-1)
        if params.top_p is not None and params.top_p < 1:
            probs = probs.masked_fill(probs.cumsum(-1) - probs >= params.top_p, 0)
        # argmax(p / Exp(1)) samples from p, as in the Gumbel-max trick. `multinomial` would sync the host.
        noise = torch.empty_like(probs).exponential_(generator=self._generator).clamp_min(1e-30)
        drawn = (probs / noise).argmax(-1, keepdim=True)
        return (drawn if tokens is None else tokens.gather(1, drawn)).squeeze(1)
