"""Grouped-query attention over the KV cache, with optional attention sinks and a sliding window."""

from dataclasses import dataclass

import torch
from torch import Tensor

from engine.kernels.forward_batch import ForwardBatch
from engine.kernels.head_norms import HeadNorms
from engine.kernels.kv_cache import LayerKVCache
from engine.layers.linear_formats import Linear
from engine.layers.rotary import reference_rotate_and_cache
from engine.quant.fp8 import FP8_DTYPE

# The reference computes scores for this many queries at a time, to bound its memory.
_REFERENCE_BLOCK = 256


@dataclass(frozen=True)
class Attention:
    qkv: Linear
    out: Linear
    sinks: Tensor | None
    window: int
    rotated_pairs: int
    key_scale: float
    value_scale: float
    sm: int | None
    # The float32 gains, `[head size]`, of an RMSNorm over each query and key head, before RoPE.
    query_norm: Tensor | None = None
    key_norm: Tensor | None = None
    norm_eps: float = 0.0

    def __call__(self, x: Tensor, batch: ForwardBatch, cache: LayerKVCache, rotation: Tensor) -> Tensor:
        qkv, norms = self.qkv(x), HeadNorms(self.query_norm, self.key_norm, self.norm_eps)
        if self.sm is None:
            queries = reference_rotate_and_cache(qkv, rotation, self.rotated_pairs, batch, cache, norms)
            return self.out(reference_attention(queries, cache, batch, self.sinks, self.window).flatten(1))

        from engine.kernels.decode_attention import decode_attention
        from engine.kernels.prefill_attention import prefill_attention
        from engine.kernels.rotary import rotate_and_cache

        queries = rotate_and_cache(qkv, rotation, self.rotated_pairs, batch, cache, norms, self.sm)
        out_scale = self.out.fp8_input_scale
        attended = torch.empty_like(queries, dtype=queries.dtype if out_scale is None else FP8_DTYPE)
        for attend, is_needed in (
            (decode_attention, batch.shape.decodes),
            (prefill_attention, batch.shape.has_prefills),
        ):
            if is_needed:
                attend(
                    queries,
                    cache,
                    batch,
                    attended,
                    sm=self.sm,
                    sinks=self.sinks,
                    window=self.window,
                    out_scale=out_scale,
                )
        return self.out(attended.flatten(1))


def reference_attention(
    queries: Tensor, cache: LayerKVCache, batch: ForwardBatch, sinks: Tensor | None, window: int
) -> Tensor:
    """Attend from `queries`, `[tokens, heads, head size]`, to the cache, which already holds their keys."""
    _, kv_heads, page_size, size = cache.keys.shape
    wide = torch.promote_types(queries.dtype, torch.float32)
    results = []
    for row in dict.fromkeys(batch.rows.tolist()):
        (tokens,) = (batch.rows == row).nonzero(as_tuple=True)
        first, last = batch.positions[tokens[[0, -1]]].tolist()
        seen = torch.arange(max(first - window + 1, 0) if window else 0, last + 1, device=queries.device)
        pages, places = cache.page_table[row, seen // page_size], seen % page_size
        keys, values = (
            stored[pages, :, places].transpose(0, 1)[:, None].to(wide) * scale
            for stored, scale in ((cache.keys, cache.key_scale), (cache.values, cache.value_scale))
        )
        for block in torch.split(tokens, _REFERENCE_BLOCK):
            q = queries[block].to(wide).transpose(0, 1).reshape(kv_heads, -1, len(block), size)
            distance = batch.positions[block, None] - seen
            masked = (distance < 0) | (distance >= window) if window else distance < 0
            scores = (q @ keys.mT * size**-0.5).masked_fill(masked, -torch.inf)
            total = scores.logsumexp(-1, keepdim=True)
            if sinks is not None:
                total = torch.logaddexp(total, sinks.to(wide).view(kv_heads, -1, 1, 1))
            results.append(((scores - total).exp() @ values).flatten(0, 1).transpose(0, 1))
    return torch.cat(results).to(queries.dtype)
