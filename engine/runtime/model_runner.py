"""Runs the forward passes of one batch of sequences: prefill, then decode, as CUDA graphs on a GPU."""

from collections.abc import Callable, Iterator, Sequence

import torch
from torch import Tensor

from engine.kernels.forward_batch import ForwardBatch, Span, chunk_prompts
from engine.models.decoder import Decoder
from engine.runtime.cuda_graphs import capture

# The most tokens in one prefill pass: enough to fill a GPU, with a few hundred megabytes of activations.
PREFILL_TOKENS = 4096
# A short prompt's kernels take longer to launch than to run, so a prompt of up to 512 tokens is padded to a
# multiple of 64 and run as a CUDA graph.
_MAX_PADDED_TOKENS = 512
_PADDING = 64


class ModelRunner:
    """Holds the KV cache for `sequences` of up to `capacity` tokens. Its graphs survive a new `prefill`."""

    def __init__(self, decoder: Decoder, sequences: int, capacity: int, *, use_graph: bool) -> None:
        self.shape = (sequences, capacity)
        self.cache = decoder.new_cache(sequences, capacity)
        self._decoder, self._use_graph = decoder, use_graph
        self._device = decoder.embedding.device
        self._tokens = torch.zeros(sequences, dtype=torch.int64, device=self._device)
        rows = torch.arange(sequences, device=self._device)
        self._decode_batch = ForwardBatch(torch.zeros_like(self._tokens), rows)
        # Keyed by the padded prompt length, or by 0 for decode.
        self._graphs: dict[int, tuple[Callable[[], None], Tensor]] = {}
        self._padded: dict[int, tuple[Tensor, ForwardBatch]] = {}

    def prefill(self, prompts: Sequence[Sequence[int]]) -> Iterator[tuple[list[Span], Tensor]]:
        """Run the prompts in chunks, yielding each chunk's spans and hidden states."""
        lengths = [len(prompt) for prompt in prompts]
        self._decode_batch.positions.copy_(torch.tensor(lengths))
        for spans in chunk_prompts(lengths, PREFILL_TOKENS):
            ids = [token for s in spans for token in prompts[s.row][s.past : s.past + s.length]]
            tokens = torch.tensor(ids, device=self._device)
            yield spans, self._decoder(tokens, ForwardBatch.from_spans(spans, self._device), self.cache)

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
        """Append one token to each sequence, and return logits that are valid until the next call."""
        self._tokens.copy_(tokens)
        return self._run_as_graph(0, self._advance) if self._use_graph else self._advance()

    def _advance(self) -> Tensor:
        logits = self._decoder.head(self._decoder(self._tokens, self._decode_batch, self.cache))
        self._decode_batch.positions.add_(1)
        return logits

    def _prefill_padded(self, prompt: Sequence[int], length: int) -> Tensor:
        """Return a short prompt's last hidden state. The padding is masked, and decode overwrites it."""
        if length not in self._padded:
            batch = ForwardBatch.from_spans([Span(0, 0, length, 0)], self._device)
            self._padded[length] = (torch.zeros_like(batch.positions), batch)
        tokens, batch = self._padded[length]
        tokens.copy_(torch.tensor([*prompt, *[prompt[-1]] * (length - len(prompt))]))
        self._decode_batch.positions.fill_(len(prompt))
        hidden = self._run_as_graph(length, lambda: self._decoder(tokens, batch, self.cache))
        return hidden[len(prompt) - 1 : len(prompt)]

    def _run_as_graph(self, key: int, work: Callable[[], Tensor]) -> Tensor:
        if key in self._graphs:
            replay, result = self._graphs[key]
            replay()
            return result
        result = work()
        self._graphs[key] = capture(work, self._device)
        return result


def round_up(count: int, unit: int) -> int:
    return -(-count // unit) * unit
