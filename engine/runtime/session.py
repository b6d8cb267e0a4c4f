"""A batch of sequences on its way through a decoder: the cache, prefill, and the CUDA graphs."""

from collections.abc import Callable, Iterator, Sequence

import torch
from torch import Tensor

from engine.layers.step import Span, Step, split_prompts
from engine.models.decoder import Decoder
from engine.runtime.graphs import record

# Prefill takes this many tokens at a time: enough to fill a GPU, in a few hundred megabytes.
PREFILL_TOKENS = 4096
# Launching a short prompt's kernels takes longer than running them. So such a prompt is padded to one of a
# few lengths, each with a graph.
_MAX_PADDED_TOKENS = 512
_PADDING = 64


class Session:
    """Holds `sequences` of up to `capacity` tokens. Each `prefill` starts it afresh, and keeps its graphs."""

    def __init__(self, decoder: Decoder, sequences: int, capacity: int, *, use_graph: bool) -> None:
        self.shape = (sequences, capacity)
        self.cache = decoder.new_cache(sequences, capacity)
        self._decoder, self._use_graph = decoder, use_graph
        self._device = decoder.embedding.device
        self._tokens = torch.zeros(sequences, dtype=torch.int64, device=self._device)
        self._step = Step(torch.zeros_like(self._tokens), torch.arange(sequences, device=self._device))
        # By a padded prompt's length; decode's has the key 0.
        self._graphs: dict[int, tuple[Callable[[], None], Tensor]] = {}
        self._padded: dict[int, tuple[Tensor, Step]] = {}

    def prefill(self, prompts: Sequence[Sequence[int]]) -> Iterator[tuple[list[Span], Tensor]]:
        """Run the prompts, yielding each step's spans and hidden states."""
        lengths = [len(prompt) for prompt in prompts]
        self._step.positions.copy_(torch.tensor(lengths))
        for spans in split_prompts(lengths, PREFILL_TOKENS):
            ids = [token for s in spans for token in prompts[s.row][s.past : s.past + s.length]]
            tokens = torch.tensor(ids, device=self._device)
            yield spans, self._decoder(tokens, Step.of_spans(spans, self._device), self.cache)

    def start(self, prompts: Sequence[Sequence[int]]) -> Tensor:
        """Run the prompts, and return the logits that follow each."""
        length = round_up(len(prompts[0]), _PADDING)
        if self._use_graph and len(prompts) == 1 and length <= min(_MAX_PADDED_TOKENS, self.shape[1]):
            return self._decoder.head(self._prefill_padded(prompts[0], length))
        last = []
        for spans, hidden in self.prefill(prompts):
            ends = [s.offset + s.length - 1 for s in spans if s.past + s.length == len(prompts[s.row])]
            last.append(hidden[ends])
        return self._decoder.head(torch.cat(last))

    def decode(self, tokens: Tensor) -> Tensor:
        """Append one token to each sequence. The logits that come back last until the next call."""
        self._tokens.copy_(tokens)
        return self._replayed(0, self._advance) if self._use_graph else self._advance()

    def _advance(self) -> Tensor:
        logits = self._decoder.head(self._decoder(self._tokens, self._step, self.cache))
        self._step.positions.add_(1)
        return logits

    def _prefill_padded(self, prompt: Sequence[int], length: int) -> Tensor:
        """Return a short prompt's last hidden state. No token sees the padding, and decode writes over it."""
        if length not in self._padded:
            step = Step.of_spans([Span(0, 0, length, 0)], self._device)
            self._padded[length] = (torch.zeros_like(step.positions), step)
        tokens, step = self._padded[length]
        tokens.copy_(torch.tensor([*prompt, *[prompt[-1]] * (length - len(prompt))]))
        self._step.positions.fill_(len(prompt))
        hidden = self._replayed(length, lambda: self._decoder(tokens, step, self.cache))
        return hidden[len(prompt) - 1 : len(prompt)]

    def _replayed(self, key: int, work: Callable[[], Tensor]) -> Tensor:
        if key in self._graphs:
            replay, result = self._graphs[key]
            replay()
            return result
        result = work()
        self._graphs[key] = record(work, self._device)
        return result


def round_up(count: int, unit: int) -> int:
    return -(-count // unit) * unit
