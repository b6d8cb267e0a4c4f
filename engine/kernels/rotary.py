"""Applies RoPE to queries and keys, and writes keys and values to the KV cache, in one kernel.

The reference is `engine.layers.rotary.reference_rotate_and_cache`.
"""

# mypy: disable-error-code="no-untyped-def, untyped-decorator"

import triton
import triton.language as tl
from torch import Tensor

from engine.kernels.forward_batch import ForwardBatch
from engine.kernels.head_norms import HeadNorms
from engine.kernels.kv_cache import LayerKVCache
from engine.kernels.primitives import divide, launch_options, narrow, wait_for_inputs
from engine.kernels.tiles import Tile, power_of_two


@triton.jit(do_not_specialize=["table_width"])
def _rotate_and_cache(
    qkv,
    rotation,
    positions,
    rows,
    queries,
    keys,
    values,
    page_table,
    key_scale,
    value_scale,
    table_width,
    query_gain,
    key_gain,
    eps,
    HEADS: tl.constexpr,
    KV_HEADS: tl.constexpr,
    D: tl.constexpr,
    PAGE: tl.constexpr,
    PAIRS: tl.constexpr,
    BLOCK_H: tl.constexpr,
    BLOCK_D: tl.constexpr,
    EARLY: tl.constexpr,
):
    token = tl.program_id(0).to(tl.int64)
    # Heads are numbered as in `qkv`: queries, then keys, then values.
    heads = tl.program_id(1) * BLOCK_H + tl.arange(0, BLOCK_H)[:, None]
    d = tl.arange(0, BLOCK_D)[None, :]
    inside = (heads < HEADS + 2 * KV_HEADS) & (d < D)
    is_query, is_value = heads < HEADS, heads >= HEADS + KV_HEADS
    position, row = tl.load(positions + token), tl.load(rows + token)
    page = tl.load(page_table + row * table_width + position // PAGE).to(tl.int64)
    cos = tl.load(rotation + position * 2 * D + d, mask=d < D, other=0.0)
    sin = tl.load(rotation + position * 2 * D + D + d, mask=d < D, other=0.0)
    wait_for_inputs(EARLY)

    source = qkv + (token * (HEADS + 2 * KV_HEADS) + heads) * D
    x = tl.load(source + d, mask=inside, other=0.0).to(tl.float32)
    other = (d + PAIRS) % (2 * PAIRS)
    partner = tl.load(source + other, mask=inside, other=0.0).to(tl.float32)
    if query_gain is not None:
        shrink = tl.rsqrt(tl.sum(x * x, 1, keep_dims=True) / D + eps)
        own_gain = tl.where(is_query, tl.load(query_gain + d % D), tl.load(key_gain + d % D))
        x = tl.where(is_value, x, x * shrink * own_gain)
        partner *= shrink * tl.where(is_query, tl.load(query_gain + other), tl.load(key_gain + other))
    x = tl.where(is_value, x, x * cos + partner * sin)

    rotated = narrow(x, queries.dtype.element_ty)
    tl.store(queries + (token * HEADS + heads) * D + d, rotated, mask=inside & is_query)
    if keys.dtype.element_ty == tl.float8e4nv:
        x = divide(x, tl.where(is_value, value_scale, key_scale))
    cached = narrow(x, keys.dtype.element_ty)
    kv_head = heads - tl.where(is_value, HEADS + KV_HEADS, HEADS)
    slot = ((page * KV_HEADS + kv_head) * PAGE + position % PAGE) * D + d
    tl.store(keys + slot, cached, mask=inside & ~is_query & ~is_value)
    tl.store(values + slot, cached, mask=inside & is_value)


def rotate_and_cache(
    qkv: Tensor,
    rotation: Tensor,
    pairs: int,
    batch: ForwardBatch,
    cache: LayerKVCache,
    norms: HeadNorms,
    sm: int,
) -> Tensor:
    """Return the rotated queries, `[tokens, heads, head size]`."""
    _, kv_heads, page_size, size = cache.keys.shape
    tokens, all_heads = qkv.shape[0], qkv.shape[1] // size
    heads = all_heads - 2 * kv_heads
    # Small tiles spread a few tokens over the GPU, and large ones share the look-ups of many.
    tile = Tile(m=8, warps=2) if tokens <= 256 else Tile(m=32, warps=4)
    queries = qkv.new_empty((tokens, heads, size))
    operands = (
        qkv,
        rotation,
        batch.positions,
        batch.rows,
        queries,
        *cache,
        cache.page_table.shape[1],
        *norms,
    )
    _rotate_and_cache[tokens, triton.cdiv(all_heads, tile.m)](
        *operands,
        heads,
        kv_heads,
        size,
        page_size,
        pairs,
        tile.m,
        power_of_two(size),
        **launch_options(sm, tile),
    )
    return queries
