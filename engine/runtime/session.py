"""A batch of sequences on its way through a decoder: the cache, prefill, and the decode step's CUDA graph."""

from collections.abc import Iterator, Sequence

import torch
from torch import Tensor

from engine.layers.step import Span, Step, split_prompts
from engine.models.decoder import Decoder

# Prefill takes this many tokens at a time: enough to fill a GPU, in a few hundred megabytes.
PREFILL_TOKENS = 4096


class Session:
    """Holds `sequences` of up to `capacity` tokens. Each `prefill` starts it afresh, and keeps its graph."""

    def __init__(self, decoder: Decoder, sequences: int, capacity: int, *, use_graph: bool) -> None:
        self.shape = (sequences, capacity)
        self.cache = decoder.new_cache(sequences, capacity)
        self._decoder, self._use_graph = decoder, use_graph
        self._device = decoder.embedding.device
        self._tokens = torch.zeros(sequences, dtype=torch.int64, device=self._device)
        self._step = Step(torch.zeros_like(self._tokens), torch.arange(sequences, device=self._device))
        self._graph: tuple[torch.cuda.CUDAGraph, Tensor] | None = None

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
        last = []
        for spans, hidden in self.prefill(prompts):
            ends = [s.offset + s.length - 1 for s in spans if s.past + s.length == len(prompts[s.row])]
            last.append(hidden[ends])
        return self._decoder.head(torch.cat(last))

    def decode(self, tokens: Tensor) -> Tensor:
        """Append one token to each sequence. The logits that come back last until the next call."""
        self._tokens.copy_(tokens)
        if self._graph is not None:
            self._graph[0].replay()
            return self._graph[1]
        # The first step runs directly, which also compiles the kernels: a capture could not.
        logits = self._advance()
        if self._use_graph:
            graph = torch.cuda.CUDAGraph()
            stream = torch.cuda.Stream(self._device)  # type: ignore[no-untyped-call]
            with torch.cuda.graph(graph, stream=stream, capture_error_mode="thread_local"):
                replayed = self._advance()
            self._graph = (graph, replayed)
        return logits

    def _advance(self) -> Tensor:
        logits = self._decoder.head(self._decoder(self._tokens, self._step, self.cache))
        self._step.positions.add_(1)
        return logits
