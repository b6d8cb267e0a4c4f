"""Grouped-query attention over the KV cache, with optional attention sinks and a sliding window."""

from dataclasses import dataclass

import torch
from torch import Tensor

from engine.kernels.forward_batch import ForwardBatch, Span
from engine.kernels.head_norms import HeadNorms
from engine.kernels.kv_cache import LayerKVCache
from engine.layers.linear_formats import Linear
from engine.layers.rotary import reference_rotate_and_cache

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
        attend = prefill_attention if batch.spans else decode_attention
        attended = attend(
            queries,
            cache,
            batch,
            sm=self.sm,
            sinks=self.sinks,
            window=self.window,
            out_scale=self.out.fp8_input_scale,
        )
        return self.out(attended.flatten(1))


def reference_attention(
    queries: Tensor, cache: LayerKVCache, batch: ForwardBatch, sinks: Tensor | None, window: int
) -> Tensor:
    """Attend from `queries`, `[tokens, heads, head size]`, to the cache, which already holds their keys."""
    kv_heads, size = cache.keys.shape[1], queries.shape[2]
    wide = torch.promote_types(queries.dtype, torch.float32)
    spans = batch.spans or [Span(row, row, 1, past) for row, past in enumerate(batch.positions.tolist())]
    results = []
    for row, offset, length, past in spans:
        keys = cache.keys[row, :, None, : past + length].to(wide) * cache.key_scale
        values = cache.values[row, :, None, : past + length].to(wide) * cache.value_scale
        tokens = torch.arange(offset, offset + length, device=queries.device)
        for block in torch.split(tokens, _REFERENCE_BLOCK):
            q = queries[block].to(wide).transpose(0, 1).reshape(kv_heads, -1, len(block), size)
            distance = batch.positions[block, None] - torch.arange(past + length, device=queries.device)
            masked = (distance < 0) | (distance >= window) if window else distance < 0
            scores = (q @ keys.mT * size**-0.5).masked_fill(masked, -torch.inf)
            total = scores.logsumexp(-1, keepdim=True)
            if sinks is not None:
                total = torch.logaddexp(total, sinks.to(wide).view(kv_heads, -1, 1, 1))
            results.append(((scores - total).exp() @ values).flatten(0, 1).transpose(0, 1))
    return torch.cat(results).to(queries.dtype)
