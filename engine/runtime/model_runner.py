"""Runs the scheduler's steps on the device, as CUDA graphs on a GPU."""

from collections.abc import Callable, Mapping, Sequence
from itertools import accumulate
from typing import NamedTuple

import torch
from torch import Tensor

from engine.errors import EngineError
from engine.kernels.forward_batch import MAX_PREFILLS, BatchShape, ForwardBatch, Span, pack
from engine.kernels.tiles import power_of_two
from engine.layers.rotary import rotation_table
from engine.models.decoder import Decoder
from engine.runtime.cuda_graphs import capture
from engine.runtime.limits import MAX_POSITIONS, Limits
from engine.runtime.paged_cache import PagedCache, to_device
from engine.runtime.request import Request
from engine.runtime.sampler import Sampler, Samples
from engine.runtime.tensor_parallel import TensorParallel

# A step with a prompt in it is padded to this many tokens, at least.
_FEWEST_PREFILL_TOKENS = 64


class _Graph(NamedTuple):
    packed: Tensor
    replay: Callable[[], None]
    hidden: Tensor


class ModelRunner:
    def __init__(
        self, decoder: Decoder, parallel: TensorParallel, limits: Limits, *, use_graphs: bool
    ) -> None:
        self.decoder, self.limits, self._use_graphs = decoder, limits, use_graphs
        self._device, config = decoder.embedding.device, decoder.config
        self.max_positions = min(config.max_positions, MAX_POSITIONS)
        self._graphs: dict[BatchShape, _Graph] = {}
        self._graph_memory: object = None
        self.cache = PagedCache(
            decoder,
            limits.sequences,
            self.max_positions,
            limits.page_size,
            most_gb=limits.kv_cache_gb,
            parallel=parallel,
            before_move=self._graphs.clear,
        )
        self.sampler = Sampler(self._device, parallel.broadcast)
        self._rotation = rotation_table(config.rope, config.head_size, self.max_positions, self._device)
        # A batch names its tokens by their index here: the vocabulary, then the last step's samples, which
        # the host does not know yet.
        self._token_table = torch.arange(config.vocab_size + limits.sequences, device=self._device)
        self._last_sampled: dict[Request, int] = {}

    def run(self, spans: Mapping[Request, Span]) -> Samples:
        """Launch one step, with a token sampled for each request whose span reaches its end."""
        requests = sorted(spans, key=lambda request: spans[request].length > 1)
        ordered, ids = [spans[request] for request in requests], []
        for request, (_, length, past) in zip(requests, ordered, strict=True):
            # The slice is empty if the token is still on the device.
            ids += request.ids[past : past + length] or [self._last_sampled[request]]
        hidden = self.forward(ordered, ids)

        ends = zip(requests, ordered, accumulate(span.length for span in ordered), strict=True)
        last = {request: end - 1 for request, span, end in ends if span.past + span.length == request.length}
        if not last:
            return Samples([])
        # Where every request is decoding, a slice saves a copy to the device and a kernel.
        is_whole = len(last) == len(ids)
        picked = slice(len(ids)) if is_whole else to_device(torch.tensor([*last.values()]), self._device)
        samples = self.sampler(self.decoder.head(hidden[picked]), list(last))
        start = self.decoder.config.vocab_size
        self._token_table[start : start + len(last)] = samples.tokens
        self._last_sampled = {request: index for index, request in enumerate(last, start)}
        return samples

    def forward(self, spans: Sequence[Span], ids: Sequence[int]) -> Tensor:
        """Add the tokens to the cache. Return their hidden states, which are valid until the next call."""
        shape = self._padded(BatchShape.of(spans)) if self._use_graphs else BatchShape.of(spans)
        on_host = pack(spans, ids, shape)
        if graph := self._graphs.get(shape):
            graph.packed.copy_(on_host.pin_memory(), non_blocking=True)
            graph.replay()
            return graph.hidden
        packed = to_device(on_host, self._device)
        batch = ForwardBatch.view(packed, shape)
        hidden = self._decode(batch)
        if self._use_graphs:
            # Graphs run one at a time, so they share their memory.
            self._graph_memory = self._graph_memory if self._graphs else torch.cuda.graph_pool_handle()
            captured = capture(lambda: self._decode(batch), self._device, self._graph_memory)
            self._graphs[shape] = _Graph(packed, *captured)
        return hidden

    def warm_up(self) -> None:
        """Take all the cache's memory, and capture the usual graphs, so that no request waits for either."""
        if not self._use_graphs:
            return
        self.cache.grow(self.cache.page_limit)
        # Row 0 is for padding. The largest graph goes first, so that the others fit into its memory.
        for tokens in sorted(
            {_round_up_tokens(n) for n in range(1, self.limits.step_tokens + 1)}, reverse=True
        ):
            if tokens >= _FEWEST_PREFILL_TOKENS:
                spans = [
                    Span(0, min(tokens - start, self.max_positions), 0)
                    for start in range(0, tokens, self.max_positions)
                ]
                if len(spans) <= MAX_PREFILLS:
                    self.forward(spans[::-1], [0] * tokens)
            if tokens <= self.limits.sequences:
                self.decoder.head(self.forward([Span(0, 1, 0)] * tokens, [0] * tokens))

    def not_finite_error(self) -> EngineError:
        dtype = str(self.decoder.embedding.dtype).removeprefix("torch.")
        if dtype == "float16":
            cause = "its activations probably overflowed float16, so load it as bfloat16 or float32"
        else:
            cause = f"{dtype} hardly ever overflows, so its weights or scales are probably damaged"
        return EngineError(f"the model's logits are NaN or infinite: {cause}")

    def _decode(self, batch: ForwardBatch) -> Tensor:
        ids = self._token_table.index_select(0, batch.ids)
        return self.decoder(ids, batch, self.cache.layers, self._rotation)

    def _padded(self, shape: BatchShape) -> BatchShape:
        """Round a shape up to one of a few dozen, each of which gets a graph."""
        tokens = _round_up_tokens(max(shape.tokens, _FEWEST_PREFILL_TOKENS * shape.has_prefills))
        return BatchShape(
            tokens, min(tokens, self.limits.sequences) if shape.has_prefills else tokens, shape.has_prefills
        )


def _round_up_tokens(count: int) -> int:
    """Round up to 1, 2, 4, 8, 16, 24, 32, and then by at most a quarter, or by an eighth from 1,024 on."""
    unit = min(power_of_two(count), max(8, power_of_two(count) // (8 if count <= 1024 else 16)))
    return -(-count // unit) * unit
