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

_PROGRAMS_TO_FILL_GPU = 512
_MAX_SPLITS = 64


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
    PREFETCH: tl.constexpr,
    EARLY: tl.constexpr,
):
    stream, split, splits = tl.program_id(0).to(tl.int64), tl.program_id(1), tl.num_programs(1)
    token, kv_head = stream // KV_HEADS, (stream % KV_HEADS).to(tl.int32)
    members, d = tl.arange(0, BLOCK_G), tl.arange(0, BLOCK_D)[None, :]
    # Only the first split includes the sink, so that the merge counts it once.
    top, total = begin_softmax(sinks, kv_head * GROUP + members % GROUP, split == 0)
    length, pages = tl.load(positions + token) + 1, page_table + tl.load(rows + token) * table_width
    oldest = tl.maximum(length - WINDOW, 0) if WINDOW > 0 else 0
    # Blocks are aligned, so that none crosses a page.
    first = oldest // BLOCK_N * BLOCK_N
    share = tl.cdiv(tl.cdiv(length - first, splits), BLOCK_N) * BLOCK_N
    end = tl.minimum(first + (split + 1) * share, length)
    if EARLY and PREFETCH:
        BYTES: tl.constexpr = BLOCK_N * D * keys.dtype.element_ty.primitive_bitwidth // 8
        for start in range(
            first + split * share, tl.minimum(end, first + split * share + 4 * BLOCK_N), BLOCK_N
        ):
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
    for start in range(first + split * share, end, BLOCK_N):
        block = block_start(pages, start, kv_head, KV_HEADS, PAGE).to(tl.int64) * D
        visible = (start + steps >= oldest) & (start + steps < end)
        places, present = block + (steps[:, None] * D + d), visible[:, None] & (d < D)
        k, v = (
            tl.load(keys + places, mask=present, other=0.0),
            tl.load(values + places, mask=present, other=0.0),
        )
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
    prefills,
    splits,
    HEADS: tl.constexpr,
    D: tl.constexpr,
    BLOCK_S: tl.constexpr,
    BLOCK_D: tl.constexpr,
    EARLY: tl.constexpr,
):
    wait_for_inputs(EARLY)
    head, split, d = tl.program_id(0).to(tl.int64), tl.arange(0, BLOCK_S), tl.arange(0, BLOCK_D)
    if prefills is not None and head // HEADS >= tl.load(prefills + 1):
        return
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
    out: Tensor,
    *,
    sm: int,
    sinks: Tensor | None = None,
    window: int = 0,
    out_scale: float | None = None,
    splits: int | None = None,
) -> None:
    """Attend from the batch's decoded tokens, and fill their rows of `out`."""
    sequences, longest, (_, heads, size) = batch.shape.decodes, batch.shape.longest, queries.shape
    _, kv_heads, page_size, _ = cache.keys.shape
    tile = decode_tile(sequences, size, window, queries.element_size(), sm)
    if splits is None:
        worthwhile = triton.cdiv(min(window or longest, longest), tile.k)
        splits = min(worthwhile, triton.cdiv(_PROGRAMS_TO_FILL_GPU, sequences * kv_heads), _MAX_SPLITS)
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
    tiling = (power_of_two(group, 16), min(tile.n, page_size), width, tile.prefetch)
    _decode_attention[sequences * kv_heads, splits](
        *inputs, *tokens, *outputs, *scales, *shape, *tiling, **launch_options(sm, tile)
    )
    if splits > 1:
        operands = (results, tops, totals, out, out_scale, batch.prefills, splits, heads, size)
        _merge_splits[(sequences * heads,)](
            *operands, power_of_two(splits, 8), width, **launch_options(sm, Tile(warps=4))
        )
