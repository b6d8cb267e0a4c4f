"""Prefill attention: causal flash attention with sinks and a sliding window, for prompts of unequal length.

A tile's rows are (token, query head) pairs that share a KV head. It therefore spans few tokens, and little of
it is masked. The reference is `engine.layers.attention.reference_attention`.
"""

# mypy: disable-error-code="no-untyped-def, untyped-decorator"

import torch
import triton
import triton.language as tl
from torch import Tensor
from triton.tools.tensor_descriptor import TensorDescriptor

from engine.kernels.forward_batch import ForwardBatch
from engine.kernels.kv_cache import LayerKVCache
from engine.kernels.primitives import launch_options, store_result, wait_for_inputs
from engine.kernels.softmax import LOG2_E, attend, begin_softmax
from engine.kernels.tiles import power_of_two, prefill_tile
from engine.quant.fp8 import FP8_DTYPE


@triton.jit(do_not_specialize=["capacity", "first_row"])
def _prefill_attention(
    queries,
    keys,
    values,
    sinks,
    spans,
    out,
    out_scale,
    scale,
    value_scale,
    capacity,
    first_row,
    KV_HEADS: tl.constexpr,
    GROUP: tl.constexpr,
    D: tl.constexpr,
    WINDOW: tl.constexpr,
    BLOCK_M: tl.constexpr,
    BLOCK_N: tl.constexpr,
    BLOCK_D: tl.constexpr,
    EARLY: tl.constexpr,
):
    wait_for_inputs(EARLY, SMALL=False)
    kv_head, span = tl.program_id(0) % KV_HEADS, spans + tl.program_id(1) * 4
    row, offset, count, past = tl.load(span), tl.load(span + 1), tl.load(span + 2), tl.load(span + 3)
    # The last tiles have the most keys, so schedule them first.
    first = (tl.num_programs(0) - 1 - tl.program_id(0)) // KV_HEADS * BLOCK_M
    if first >= count * GROUP:
        return
    pairs, d = first + tl.arange(0, BLOCK_M), tl.arange(0, BLOCK_D)[None, :]
    tokens, heads = pairs // GROUP, kv_head * GROUP + pairs % GROUP
    inside = (tokens[:, None] < count) & (d < D)
    places = ((offset + tokens).to(tl.int64) * (KV_HEADS * GROUP) + heads)[:, None] * D + d
    q = tl.load(queries + places, mask=inside, other=0.0)

    top, total = begin_softmax(sinks, heads, True)
    result = tl.zeros((BLOCK_M, BLOCK_D), tl.float32)
    base = ((row - first_row) * KV_HEADS + kv_head) * capacity
    earliest = past + first // GROUP
    end = past + tl.minimum((first + BLOCK_M - 1) // GROUP + 1, count)
    if WINDOW > 0:
        edge = tl.maximum(earliest - WINDOW + 1, 0)
    else:
        edge = (earliest + 1) // BLOCK_N * BLOCK_N
        for start in range(0, edge, BLOCK_N):
            k, v = keys.load([base + start, 0]), values.load([base + start, 0])
            top, total, result = attend(q, k, v, None, scale, top, total, result)
    for start in tl.range(edge, end, BLOCK_N, num_stages=None if WINDOW > 0 else 1):
        k, v = keys.load([base + start, 0]), values.load([base + start, 0])
        own, columns = (past + tokens - start)[:, None], tl.arange(0, BLOCK_N)[None, :]
        visible = (columns <= own) & (columns > own - WINDOW) if WINDOW > 0 else columns <= own
        top, total, result = attend(q, k, v, visible, scale, top, total, result)
    store_result(out + places, result * (value_scale / total)[:, None], inside, out_scale)


def prefill_attention(
    queries: Tensor,
    cache: LayerKVCache,
    batch: ForwardBatch,
    *,
    sm: int,
    sinks: Tensor | None = None,
    window: int = 0,
    out_scale: float | None = None,
) -> Tensor:
    """Attend from `queries`, `[tokens, heads, head size]`, to the cache, which already holds their keys.

    Whole blocks of the cache are read, so the values past a sequence's end must be finite.
    """
    _, heads, size = queries.shape
    keys, values, first_row = cache.keys, cache.values, 0
    if keys.dtype == FP8_DTYPE:
        # Convert the FP8 cache once here, not once for each tile of queries. The conversion is exact.
        first_row, end = batch.spans[0].row, max(span.past + span.length for span in batch.spans)
        used = (slice(first_row, batch.spans[-1].row + 1), slice(None), slice(end))
        keys, values = (
            t[used].to(queries.dtype, memory_format=torch.contiguous_format) for t in (keys, values)
        )
    _, kv_heads, capacity, _ = keys.shape
    tile = prefill_tile(size, window, queries.element_size(), sm)
    group, width = heads // kv_heads, power_of_two(size, 16)
    blocks = [TensorDescriptor.from_tensor(t.view(-1, size), [tile.n, width]) for t in (keys, values)]
    out = torch.empty_like(queries, dtype=queries.dtype if out_scale is None else FP8_DTYPE)
    scales = (size**-0.5 * LOG2_E * cache.key_scale, cache.value_scale)
    operands = (queries, *blocks, sinks, batch.span_table, out, out_scale, *scales, capacity, first_row)
    tiles = triton.cdiv(max(span.length for span in batch.spans) * group, tile.m)
    _prefill_attention[tiles * kv_heads, len(batch.spans)](
        *operands, kv_heads, group, size, window, tile.m, tile.n, width, **launch_options(sm, tile)
    )
    return out
