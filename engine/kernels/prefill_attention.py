"""Prefill attention: causal flash attention with sinks and a sliding window, for prompts of unequal length.

A tile's rows are (token, query head) pairs that share a KV head. It therefore spans few tokens, and little of
it is masked. The reference is `engine.layers.attention.reference_attention`.
"""

# mypy: disable-error-code="no-untyped-def, untyped-decorator"

import triton
import triton.language as tl
from torch import Tensor
from triton.tools.tensor_descriptor import TensorDescriptor

from engine.kernels.forward_batch import MAX_PREFILLS, ForwardBatch
from engine.kernels.kv_cache import LayerKVCache
from engine.kernels.primitives import launch_options, store_result, wait_for_inputs
from engine.kernels.softmax import LOG2_E, attend, begin_softmax, block_start, load_queries
from engine.kernels.tiles import power_of_two, prefill_tile

_MAX_PREFILLS = tl.constexpr(MAX_PREFILLS)


@triton.jit(do_not_specialize=["table_width"])
def _prefill_attention(
    queries,
    keys,
    values,
    key_blocks,
    value_blocks,
    page_table,
    sinks,
    prefills,
    out,
    out_scale,
    scale,
    value_scale,
    table_width,
    KV_HEADS: tl.constexpr,
    GROUP: tl.constexpr,
    D: tl.constexpr,
    PAGE: tl.constexpr,
    WINDOW: tl.constexpr,
    BLOCK_M: tl.constexpr,
    BLOCK_N: tl.constexpr,
    BLOCK_D: tl.constexpr,
    EARLY: tl.constexpr,
):
    wait_for_inputs(EARLY, SMALL=False)
    # Each span gets whole tiles. The grid is sized for the worst case, so that a CUDA graph can replay it.
    kv_head, tile = tl.program_id(0) % KV_HEADS, tl.program_id(0) // KV_HEADS
    tile_ends = tl.cumsum(tl.cdiv(tl.load(prefills + tl.arange(0, _MAX_PREFILLS) * 4 + 2) * GROUP, BLOCK_M))
    index = tl.sum((tile_ends <= tile).to(tl.int32))
    if index == _MAX_PREFILLS:
        return
    # A span's last tiles have the most keys, so they go first.
    first = (tl.min(tl.where(tile_ends > tile, tile_ends, 1 << 30)) - 1 - tile) * BLOCK_M
    span = prefills + index * 4
    row, offset, count, past = tl.load(span), tl.load(span + 1), tl.load(span + 2), tl.load(span + 3)
    pairs, d = first + tl.arange(0, BLOCK_M), tl.arange(0, BLOCK_D)[None, :]
    tokens, heads = pairs // GROUP, kv_head * GROUP + pairs % GROUP
    inside = (tokens[:, None] < count) & (d < D)
    places = ((offset + tokens).to(tl.int64) * (KV_HEADS * GROUP) + heads)[:, None] * D + d
    q = load_queries(queries + places, inside, keys)

    top, total = begin_softmax(sinks, heads, True)
    result = tl.zeros((BLOCK_M, BLOCK_D), tl.float32)
    pages, earliest = page_table + row * table_width, past + first // GROUP
    end = past + tl.minimum((first + BLOCK_M - 1) // GROUP + 1, count)
    if WINDOW > 0:
        edge = tl.maximum(earliest - WINDOW + 1, 0) // BLOCK_N * BLOCK_N
    else:
        edge = (earliest + 1) // BLOCK_N * BLOCK_N
        for start in range(0, edge, BLOCK_N):
            block = block_start(pages, start, kv_head, KV_HEADS, PAGE)
            k, v = key_blocks.load([block, 0]), value_blocks.load([block, 0])
            top, total, result = attend(q, k, v, None, scale, top, total, result)
    steps = tl.arange(0, BLOCK_N)
    for start in tl.range(edge, end, BLOCK_N, num_stages=None if WINDOW > 0 else 1):
        # These loads are masked, since a value past the end may be NaN, which a weight of 0 would not hide.
        stored = block_start(pages, start, kv_head, KV_HEADS, PAGE).to(tl.int64) * D + (
            steps[:, None] * D + d
        )
        present = (start + steps[:, None] < end) & (d < D)
        k, v = (
            tl.load(keys + stored, mask=present, other=0.0),
            tl.load(values + stored, mask=present, other=0.0),
        )
        own, columns = (past + tokens - start)[:, None], steps[None, :]
        visible = (columns <= own) & (columns > own - WINDOW) if WINDOW > 0 else columns <= own
        top, total, result = attend(q, k, v, visible, scale, top, total, result)
    store_result(out + places, result * (value_scale / total)[:, None], inside, out_scale)


def prefill_attention(
    queries: Tensor,
    cache: LayerKVCache,
    batch: ForwardBatch,
    out: Tensor,
    *,
    sm: int,
    sinks: Tensor | None = None,
    window: int = 0,
    out_scale: float | None = None,
) -> None:
    """Attend from the batch's spans of several tokens, and fill their rows of `out`."""
    tokens, heads, size = queries.shape
    _, kv_heads, page_size, _ = cache.keys.shape
    tile = prefill_tile(size, window, queries.element_size(), sm)
    group, block, width = heads // kv_heads, min(tile.n, page_size), power_of_two(size, 16)
    stored = (cache.keys, cache.values)
    blocks = [TensorDescriptor.from_tensor(each.view(-1, size), [block, width]) for each in stored]
    inputs = (queries, *stored, *blocks, cache.page_table, sinks, batch.prefills)
    scales = (size**-0.5 * LOG2_E * cache.key_scale, cache.value_scale)
    shape = (cache.page_table.shape[1], kv_heads, group, size, page_size, window)
    # In the worst case, every span's last tile holds a single row.
    tiles = tokens * group // tile.m + min(MAX_PREFILLS, tokens // 2)
    _prefill_attention[(tiles * kv_heads,)](
        *inputs, out, out_scale, *scales, *shape, tile.m, block, width, **launch_options(sm, tile)
    )
