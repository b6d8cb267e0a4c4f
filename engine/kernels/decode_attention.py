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
from engine.kernels.primitives import launch_options, prefetch, store_result, wait_for_inputs
from engine.kernels.softmax import LOG2_E, NO_SCORE, attend, begin_softmax, block_start, load_queries
from engine.kernels.tiles import Tile, decode_tile, power_of_two

# Several times what a GPU runs at once, so that one long sequence does not hold up a batch of short ones.
_WARPS_TO_FILL_GPU = 8192
_MAX_SPLITS = 64
_SPLITS_MERGED_AT_ONCE = 8


@triton.jit
def _split_keys(length, splits, WINDOW: tl.constexpr, BLOCK_N: tl.constexpr, LEAST: tl.constexpr):
    """Return a sequence's oldest visible key, the start of its block, and the keys of each split."""
    oldest = tl.maximum(length - WINDOW, 0) if WINDOW > 0 else 0
    # Blocks are aligned, so that none crosses a page.
    first = oldest // BLOCK_N * BLOCK_N
    return oldest, first, tl.cdiv(tl.maximum(tl.cdiv(length - first, splits), LEAST), BLOCK_N) * BLOCK_N


@triton.jit(do_not_specialize=["table_width"])
def _decode_attention(
    queries,
    keys,
    values,
    page_table,
    sinks,
    positions,
    rows,
    prefills,
    out,
    out_scale,
    tops,
    totals,
    scale,
    value_scale,
    table_width,
    KV_HEADS: tl.constexpr,
    GROUP: tl.constexpr,
    D: tl.constexpr,
    PAGE: tl.constexpr,
    WINDOW: tl.constexpr,
    BLOCK_G: tl.constexpr,
    BLOCK_N: tl.constexpr,
    BLOCK_D: tl.constexpr,
    LEAST: tl.constexpr,
    PREFETCH: tl.constexpr,
    EARLY: tl.constexpr,
):
    stream, split, splits = tl.program_id(0).to(tl.int64), tl.program_id(1), tl.num_programs(1)
    token, kv_head = stream // KV_HEADS, (stream % KV_HEADS).to(tl.int32)
    members, d = tl.arange(0, BLOCK_G), tl.arange(0, BLOCK_D)[None, :]
    # Only the first split includes the sink, so that the merge counts it once.
    top, total = begin_softmax(sinks, kv_head * GROUP + members % GROUP, split == 0)
    length, pages = tl.load(positions + token) + 1, page_table + tl.load(rows + token) * table_width
    oldest, first, share = _split_keys(length, splits, WINDOW, BLOCK_N, LEAST)
    first += split * share
    end = tl.minimum(first + share, length)
    # The first split always has keys, and waits for the previous kernel on behalf of the empty ones.
    if first >= length:
        return
    if EARLY and PREFETCH:
        BYTES: tl.constexpr = BLOCK_N * D * keys.dtype.element_ty.primitive_bitwidth // 8
        for start in range(first, tl.minimum(end, first + 4 * BLOCK_N), BLOCK_N):
            block = block_start(pages, start, kv_head, KV_HEADS, PAGE).to(tl.int64) * D
            prefetch(keys + block, tl.full((), BYTES, tl.int32))
            prefetch(values + block, tl.full((), BYTES, tl.int32))
    wait_for_inputs(EARLY)
    if prefills is not None and token >= tl.load(prefills + 1):
        return

    heads, inside = stream * GROUP + members, (members[:, None] < GROUP) & (d < D)
    q = load_queries(queries + heads[:, None] * D + d, inside, keys)
    result = tl.zeros((BLOCK_G, BLOCK_D), tl.float32)
    steps = tl.arange(0, BLOCK_N)
    for start in range(first, end, BLOCK_N):
        block = block_start(pages, start, kv_head, KV_HEADS, PAGE).to(tl.int64) * D
        places = block + (steps[:, None] * D + d)
        # Past the end, a key may be NaN, which its score's mask hides. A weight of 0 would not hide a value.
        k = tl.load(keys + places, mask=d < D, other=0.0)
        v = tl.load(values + places, mask=(steps[:, None] < end - start) & (d < D), other=0.0)
        visible = (steps >= oldest - start) & (steps < end - start)
        top, total, result = attend(q, k, v, visible[None, :], scale, top, total, result)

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
    positions,
    prefills,
    splits,
    HEADS: tl.constexpr,
    D: tl.constexpr,
    WINDOW: tl.constexpr,
    BLOCK_N: tl.constexpr,
    BLOCK_D: tl.constexpr,
    LEAST: tl.constexpr,
    BLOCK_S: tl.constexpr,
    EARLY: tl.constexpr,
):
    head, d = tl.program_id(0).to(tl.int64), tl.arange(0, BLOCK_D)
    length = tl.load(positions + head // HEADS) + 1
    _, first, share = _split_keys(length, splits, WINDOW, BLOCK_N, LEAST)
    used = tl.cdiv(length - first, share)
    wait_for_inputs(EARLY)
    if prefills is not None and head // HEADS >= tl.load(prefills + 1):
        return
    top, total, merged = tl.full((), NO_SCORE, tl.float32), 0.0, tl.zeros((BLOCK_D,), tl.float32)
    for start in range(0, used, BLOCK_S):
        split = start + tl.arange(0, BLOCK_S)
        parts, inside = head * splits + split, split < used
        own_top = tl.load(tops + parts, mask=inside, other=NO_SCORE)
        own_total = tl.load(totals + parts, mask=inside, other=0.0)
        result = tl.load(results + parts[:, None] * D + d, mask=inside[:, None] & (d < D), other=0.0)
        new_top = tl.maximum(top, tl.max(own_top))
        weights, shrink = tl.exp2(own_top - new_top), tl.exp2(top - new_top)
        top, total = new_top, total * shrink + tl.sum(own_total * weights)
        merged = merged * shrink + tl.sum(result * weights[:, None], 0)
    store_result(out + head * D + d, merged / total, d < D, out_scale)


def decode_attention(
    queries: Tensor,
    cache: LayerKVCache,
    batch: ForwardBatch,
    out: Tensor,
    *,
    sm: int,
    sinks: Tensor | None = None,
    window: int = 0,
    out_scale: float | None = None,
    splits: int | None = None,
) -> None:
    """Attend from the batch's decoded tokens, and fill their rows of `out`."""
    sequences, (_, heads, size) = batch.shape.decodes, queries.shape
    _, kv_heads, page_size, _ = cache.keys.shape
    tile = decode_tile(sequences, size, window, queries.element_size(), sm)
    if splits is None:
        longest = window or cache.page_table.shape[1] * page_size
        to_fill = triton.cdiv(_WARPS_TO_FILL_GPU, sequences * kv_heads * tile.warps)
        splits = min(triton.cdiv(longest, tile.k), to_fill, _MAX_SPLITS)
    group, width = heads // kv_heads, power_of_two(size, 16)
    outputs: tuple[Tensor | float | None, ...] = (out, out_scale, None, None)
    if splits > 1:
        results = queries.new_empty((sequences, heads, splits, size), dtype=torch.float32)
        tops, totals = results.new_empty(results.shape[:3]), results.new_empty(results.shape[:3])
        outputs = (results, None, tops, totals)
    inputs = (queries, cache.keys, cache.values, cache.page_table, sinks)
    tokens = (batch.positions, batch.rows, batch.prefills)
    scales = (size**-0.5 * LOG2_E * cache.key_scale, cache.value_scale)
    shape = (cache.page_table.shape[1], kv_heads, group, size, page_size, window)
    tiling = (min(tile.n, page_size), width, tile.k)
    _decode_attention[sequences * kv_heads, splits](
        *inputs,
        *tokens,
        *outputs,
        *scales,
        *shape,
        power_of_two(group, 16),
        *tiling,
        tile.prefetch,
        **launch_options(sm, tile),
    )
    if splits > 1:
        operands = (results, tops, totals, out, out_scale, batch.positions, batch.prefills, splits)
        _merge_splits[(sequences * heads,)](
            *operands,
            heads,
            size,
            window,
            *tiling,
            _SPLITS_MERGED_AT_ONCE,
            **launch_options(sm, Tile(warps=1)),
        )
