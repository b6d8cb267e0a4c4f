"""Chooses each request's next token from its logits, on their device and with no host sync."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from math import isfinite
from typing import NamedTuple

import torch
from torch import Tensor

from engine.runtime.paged_cache import to_device
from engine.runtime.request import Request, TokenLogprobs
from engine.runtime.sampling_params import SamplingParams

# Sampling makes several float32 copies of the logits, so it takes this many requests at a time.
_REQUESTS_AT_ONCE = 64
# What a token counts for being in the prompt: enough for the repetition penalty, but not for OpenAI's two.
_IN_PROMPT = 0.5


class _Logprobs(NamedTuple):
    requests: list[Request]
    # For each of them: its token's log probability, and the likeliest tokens with theirs.
    own: Tensor
    top_ids: Tensor
    top: Tensor


@dataclass
class Samples:
    """A step's tokens, on the device."""

    requests: list[Request]
    tokens: Tensor = field(default_factory=lambda: torch.empty(0))
    best_logits: Tensor = field(default_factory=lambda: torch.empty(0))
    logprobs: list[_Logprobs] = field(default_factory=list)
    # On a GPU: the end of the step, and a stream that can copy without waiting for the next step.
    done: torch.cuda.Event | None = None
    copier: torch.cuda.Stream | None = None

    def wait(self) -> list[tuple[Request, int | None, TokenLogprobs | None]]:
        """Wait for this step alone. A token is None if the logits were not finite."""
        tensors = [self.tokens, self.best_logits, *(tensor for part in self.logprobs for tensor in part[1:])]
        if self.copier and self.done:
            with torch.cuda.stream(self.copier):
                self.done.wait()
                tensors = [tensor.to("cpu", non_blocking=True) for tensor in tensors]
                self.copier.record_event().synchronize()
        tokens, best_logits, *rest = map(Tensor.tolist, tensors)
        found = {}
        for index, part in enumerate(self.logprobs):
            for request, own, ids, top in zip(part.requests, *rest[3 * index : 3 * index + 3], strict=True):
                found[request] = TokenLogprobs(
                    own, tuple(zip(ids, top, strict=True))[: request.params.logprobs]
                )
        rows = zip(self.requests, tokens, best_logits, strict=True)
        return [
            (request, token if isfinite(best) else None, found.get(request)) for request, token, best in rows
        ]


class Sampler:
    """Has its own generators, so torch's global one is left alone."""

    def __init__(self, device: torch.device, broadcast: Callable[[Tensor], Tensor] = lambda x: x) -> None:
        self._device, self._broadcast = device, broadcast
        self._copier = torch.cuda.Stream(device) if device.type == "cuda" else None  # type: ignore[no-untyped-call]
        self._unseeded = torch.Generator(device)
        self._unseeded.seed()
        # A seeded request draws from its own generator, so its draws do not depend on the batch.
        self._seeded: dict[Request, torch.Generator] = {}
        # For a request with penalties, how often each token is in its output, plus `_IN_PROMPT`.
        self._counts: dict[Request, Tensor] = {}

    def __call__(self, logits: Tensor, requests: list[Request]) -> Samples:
        # Greedy requests need the maximum anyway, and it is NaN if any logit is.
        best_logits, tokens = logits.max(-1)
        for rows, part in self._parts(requests, lambda params: _temperature(params) or _has_penalty(params)):
            tokens[rows] = self._sample(logits[rows].float(), part)
        tokens = self._broadcast(tokens)
        for rows, part in self._parts(requests, _has_penalty):
            counts = torch.stack([self._counts[request] for request in part])
            counts.scatter_add_(1, tokens[rows, None], counts.new_ones((len(part), 1)))
            torch._foreach_copy_([self._counts[request] for request in part], list(counts))

        samples = Samples(requests, tokens, best_logits, copier=self._copier)
        for rows, part in self._parts(requests, lambda params: params.logprobs is not None):
            logprobs = logits[rows].float().log_softmax(-1)
            top = logprobs.topk(min(max(request.params.logprobs or 0 for request in part), logprobs.shape[1]))
            own = logprobs.gather(1, tokens[rows, None])[:, 0]
            samples.logprobs.append(_Logprobs(part, own, top.indices, top.values))
        if self._copier:
            samples.done = torch.cuda.current_stream().record_event()
        return samples

    def forget(self, request: Request) -> None:
        self._seeded.pop(request, None)
        self._counts.pop(request, None)

    def _parts(
        self, requests: Sequence[Request], wanted: Callable[[SamplingParams], object]
    ) -> Iterator[tuple[Tensor, list[Request]]]:
        """Yield the wanted requests with their rows in the logits, a few at a time."""
        rows = [row for row, request in enumerate(requests) if wanted(request.params)]
        for start in range(0, len(rows), _REQUESTS_AT_ONCE):
            part = rows[start : start + _REQUESTS_AT_ONCE]
            yield to_device(torch.tensor(part), self._device), [requests[row] for row in part]

    def _sample(self, scores: Tensor, requests: list[Request]) -> Tensor:
        params = [request.params for request in requests]
        if any(map(_has_penalty, params)):
            scores = self._penalize(scores, requests)
        # Subtract the maximum first, so that a tiny temperature cannot overflow.
        scores -= scores.amax(-1, keepdim=True)
        probs = (scores / self._column([max(_temperature(each), 1e-30) for each in params])).softmax(-1)
        if any(each.top_k or each.top_p or each.min_p for each in params):
            probs.masked_fill_(probs < self._least_probability(probs, params), 0)
        # argmax(p / Exp(1)) samples from p, as in the Gumbel-max trick. `multinomial` would sync the host.
        noise = torch.empty_like(probs).exponential_(generator=self._unseeded)
        for row, request in enumerate(requests):
            if not _temperature(request.params):
                noise[row] = 1
            elif request.params.seed is not None:
                if request not in self._seeded:
                    self._seeded[request] = torch.Generator(self._device).manual_seed(request.params.seed)
                noise[row].exponential_(generator=self._seeded[request])
        return (probs / noise.clamp_min_(1e-30)).argmax(-1)

    def _penalize(self, scores: Tensor, requests: list[Request]) -> Tensor:
        zeros, params = torch.zeros_like(scores[0]), [request.params for request in requests]
        for request in requests:
            if _has_penalty(request.params) and request not in self._counts:
                prompt = to_device(torch.tensor(request.ids), self._device)
                self._counts[request] = zeros.index_fill(0, prompt, _IN_PROMPT)
        counts = torch.stack([self._counts.get(request, zeros) for request in requests])
        repetition = self._column([each.repetition_penalty or 1 for each in params])
        penalized = torch.where(scores > 0, scores / repetition, scores * repetition)
        # An extreme penalty must not make a score infinite, which would make the probabilities NaN.
        scores = torch.where(counts > 0, penalized.nan_to_num(), scores)
        scores -= counts.floor() * self._column([each.frequency_penalty for each in params])
        return scores - (counts >= 1) * self._column([each.presence_penalty for each in params])

    def _least_probability(self, probs: Tensor, params: list[SamplingParams]) -> Tensor:
        """Return the least probability that `top_k`, `top_p` and `min_p` keep, applied in that order."""
        size = probs.shape[1]
        top_k = [min(each.top_k or size, size) for each in params]
        # Sorting is slow, so rank only as many tokens as some request may cut.
        cuts = [k < size or (each.top_p or 1) < 1 for k, each in zip(top_k, params, strict=True)]
        ranked = probs.topk(max(k if cut else 1 for k, cut in zip(top_k, cuts, strict=True))).values
        in_top_k = ranked * (torch.arange(ranked.shape[1], device=self._device) < self._column(top_k))
        totals = in_top_k.cumsum(-1)
        kept = totals - in_top_k <= totals[:, -1:] * self._column([each.top_p or 1 for each in params])
        least = ranked.masked_fill(~kept | (in_top_k == 0), 1).amin(-1, keepdim=True) * self._column(cuts)
        return torch.maximum(least, ranked[:, :1] * self._column([each.min_p or 0 for each in params]))

    def _column(self, values: Sequence[float]) -> Tensor:
        return to_device(torch.tensor(values, dtype=torch.float32), self._device)[:, None]


def _temperature(params: SamplingParams) -> float:
    if params.temperature is not None:
        return params.temperature
    has_filter = any(each is not None for each in (params.top_k, params.top_p, params.min_p))
    return 1 if has_filter else 0


def _has_penalty(params: SamplingParams) -> bool:
    return (params.repetition_penalty or 1) != 1 or bool(params.presence_penalty or params.frequency_penalty)
