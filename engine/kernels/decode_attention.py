"""Decode attention: one new token for each sequence, with a long KV cache split among several programs.

Lengths are read on the device, so that one CUDA graph serves every step. The reference is
`engine.layers.attention.reference_attention`.
"""

# mypy: disable-error-code="no-untyped-def, untyped-decorator"

import torch
import triton
import triton.language as tl
from torch import Tensor

from engine.kernels.forward_batch import ForwardBatch
from engine.kernels.kv_cache import LayerKVCache
from engine.kernels.primitives import launch_options, narrow, store_result, wait_for_inputs
from engine.kernels.softmax import LOG2_E, NO_SCORE, attend, begin_softmax
from engine.kernels.tiles import Tile, decode_tile, power_of_two
from engine.quant.fp8 import FP8_DTYPE

_PROGRAMS_TO_FILL_GPU = 512
_MAX_SPLITS = 64
_FLOAT16_MAX = tl.constexpr(65504.0)


@triton.jit
def _decode_attention(
    queries,
    keys,
    values,
    sinks,
    positions,
    out,
    out_scale,
    tops,
    totals,
    scale,
    value_scale,
    capacity,
    KV_HEADS: tl.constexpr,
    GROUP: tl.constexpr,
    D: tl.constexpr,
    WINDOW: tl.constexpr,
    BLOCK_G: tl.constexpr,
    BLOCK_N: tl.constexpr,
    BLOCK_D: tl.constexpr,
    EARLY: tl.constexpr,
):
    stream, split, splits = tl.program_id(0).to(tl.int64), tl.program_id(1), tl.num_programs(1)
    members, d = tl.arange(0, BLOCK_G), tl.arange(0, BLOCK_D)[None, :]
    # Only the first split includes the sink, so that the merge counts it once.
    top, total = begin_softmax(sinks, stream % KV_HEADS * GROUP + members % GROUP, split == 0)
    wait_for_inputs(EARLY)

    heads, inside = stream * GROUP + members, (members[:, None] < GROUP) & (d < D)
    q = tl.load(queries + heads[:, None] * D + d, mask=inside, other=0.0)
    if keys.dtype.element_ty == tl.float8e4nv and q.dtype == tl.bfloat16:
        # One instruction converts two FP8 values to float16. Converting to bfloat16 takes five times as long.
        q = tl.clamp(q.to(tl.float32), -_FLOAT16_MAX, _FLOAT16_MAX).to(tl.float16)
    length = tl.load(positions + stream // KV_HEADS).to(tl.int32) + 1
    oldest = tl.maximum(length - WINDOW, 0) if WINDOW > 0 else 0
    share = tl.cdiv(tl.cdiv(length - oldest, splits), BLOCK_N) * BLOCK_N
    end = tl.minimum(oldest + (split + 1) * share, length)
    result = tl.zeros((BLOCK_G, BLOCK_D), tl.float32)
    for start in range(oldest + split * share, end, BLOCK_N):
        steps = start + tl.arange(0, BLOCK_N)
        places, present = (stream * capacity + steps)[:, None] * D + d, (steps[:, None] < end) & (d < D)
        k = narrow(tl.load(keys + places, mask=present, other=0.0), q.dtype)
        v = narrow(tl.load(values + places, mask=present, other=0.0), q.dtype)
        top, total, result = attend(q, k, v, steps[None, :] < end, scale, top, total, result)

    if tops is None:
        store_result(out + heads[:, None] * D + d, result * (value_scale / total)[:, None], inside, out_scale)
    else:
        parts = heads * splits + split
        tl.store(out + parts[:, None] * D + d, result * value_scale, mask=inside)
        tl.store(tops + parts, top, mask=members < GROUP)
        tl.store(totals + parts, total, mask=members < GROUP)


@triton.jit(do_not_specialize=["splits"])
def _merge_splits(
    results,
    tops,
    totals,
    out,
    out_scale,
    splits,
    D: tl.constexpr,
    BLOCK_S: tl.constexpr,
    BLOCK_D: tl.constexpr,
    EARLY: tl.constexpr,
):
    wait_for_inputs(EARLY)
    head, split, d = tl.program_id(0).to(tl.int64), tl.arange(0, BLOCK_S), tl.arange(0, BLOCK_D)
    parts, inside = head * splits + split, split < splits
    top = tl.load(tops + parts, mask=inside, other=NO_SCORE)
    total = tl.load(totals + parts, mask=inside, other=0.0)
    result = tl.load(results + parts[:, None] * D + d[None, :], mask=inside[:, None] & (d < D), other=0.0)
    weights = tl.exp2(top - tl.max(top))
    merged = tl.sum(result * weights[:, None], 0) / tl.sum(total * weights)
    store_result(out + head * D + d, merged, d < D, out_scale)


def decode_attention(
    queries: Tensor,
    cache: LayerKVCache,
    batch: ForwardBatch,
    *,
    sm: int,
    sinks: Tensor | None = None,
    window: int = 0,
    out_scale: float | None = None,
    splits: int | None = None,
) -> Tensor:
    """Attend from `queries[i]`, `[heads, head size]`, to row `i` of the cache, up to its own position."""
    sequences, heads, size = queries.shape
    _, kv_heads, capacity, _ = cache.keys.shape
    tile = decode_tile(sequences, size, window, queries.element_size(), sm)
    if splits is None:
        worthwhile = triton.cdiv(min(window or capacity, capacity), tile.k)
        splits = min(worthwhile, triton.cdiv(_PROGRAMS_TO_FILL_GPU, sequences * kv_heads), _MAX_SPLITS)
    group, width = heads // kv_heads, power_of_two(size, 16)
    out = torch.empty_like(queries, dtype=queries.dtype if out_scale is None else FP8_DTYPE)
    outputs: tuple[Tensor | float | None, ...] = (out, out_scale, None, None)
    if splits > 1:
        results = queries.new_empty((sequences, heads, splits, size), dtype=torch.float32)
        tops, totals = results.new_empty(results.shape[:3]), results.new_empty(results.shape[:3])
        outputs = (results, None, tops, totals)
    scales = (size**-0.5 * LOG2_E * cache.key_scale, cache.value_scale)
    operands = (queries, cache.keys, cache.values, sinks, batch.positions, *outputs, *scales, capacity)
    _decode_attention[sequences * kv_heads, splits](
        *operands,
        kv_heads,
        group,
        size,
        window,
        power_of_two(group, 16),
        tile.n,
        width,
        **launch_options(sm, tile),
    )
    if splits > 1:
        _merge_splits[(sequences * heads,)](
            results,
            tops,
            totals,
            out,
            out_scale,
            splits,
            size,
            power_of_two(splits, 8),
            width,
            **launch_options(sm, Tile(warps=4)),
        )
    return out
