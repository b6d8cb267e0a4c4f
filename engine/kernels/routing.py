"""Chooses each token's experts and lists each expert's tokens, in one kernel and with no host sync.

Each expert has a program, which finds that expert's rank for every token. That needs no sort, atomics or
zeroed counters. Further programs compute the routing weights, each for a few tokens. The reference is
`engine.layers.experts.reference_routing`.
"""

# mypy: disable-error-code="no-untyped-def, untyped-decorator"

import torch
import triton
import triton.language as tl
from torch import Tensor

from engine.kernels.fp4_matmul import Routes
from engine.kernels.primitives import launch_options, wait_for_inputs
from engine.kernels.tiles import Tile, power_of_two

# How many logits an expert's program takes at a time, and how many a program turns into routing weights.
_LOGITS_PER_STEP, _LOGITS_PER_PROGRAM = 16384, 1024
_LOWEST = tl.constexpr(-(2**31))


@triton.jit
def _flip_negative(bits):
    """Turn a float's bits into an integer that sorts as the float does, or back."""
    return tl.where(bits < 0, bits ^ 0x7FFFFFFF, bits)


@triton.jit
def _load_keys(logits, rows, experts, tokens, E: tl.constexpr):
    """Load logits as integers. Unlike floats, all have an order, so a token with NaN gets k experts too."""
    scores = tl.load(logits + tl.minimum(rows, tokens - 1) * E + experts, mask=experts < E, other=0.0)
    # Adding 0 makes the two zeros equal.
    bits = (scores.to(tl.float32) + 0.0).to(tl.int32, bitcast=True)
    return tl.where(experts < E, _flip_negative(bits), _LOWEST)


@triton.jit
def _store_shares(logits, shares, rows, tokens, E: tl.constexpr, TOP_K: tl.constexpr, BLOCK_E: tl.constexpr):
    experts, ranks = tl.arange(0, BLOCK_E)[None, :], tl.arange(0, triton.next_power_of_2(TOP_K))[None, :]
    keys = _load_keys(logits, rows, experts, tokens, E)
    scores = tl.full((rows.shape[0], ranks.shape[1]), -float("inf"), tl.float32)
    for rank in tl.static_range(TOP_K):
        key, winner = tl.max(keys, 1, return_indices=True, keep_dims=True)
        scores = tl.where(ranks == rank, _flip_negative(key).to(tl.float32, bitcast=True), scores)
        keys = tl.where(experts == winner, _LOWEST, keys)
    weights = tl.exp(scores - tl.max(scores, 1, keep_dims=True))
    weights /= tl.sum(weights, 1, keep_dims=True)
    tl.store(shares + rows * TOP_K + ranks, weights, mask=(rows < tokens) & (ranks < TOP_K))


@triton.jit(do_not_specialize=["tokens"])
def _route(
    logits,
    counts,
    members,
    shares,
    tokens,
    E: tl.constexpr,
    TOP_K: tl.constexpr,
    BLOCK_E: tl.constexpr,
    BLOCK_M: tl.constexpr,
    BLOCK_SHARES: tl.constexpr,
    EARLY: tl.constexpr,
):
    wait_for_inputs(EARLY)
    expert, experts = tl.program_id(0), tl.arange(0, BLOCK_E)[None, :]
    if expert >= E:
        own_rows = (expert - E) * BLOCK_SHARES + tl.arange(0, BLOCK_SHARES)[:, None]
        _store_shares(logits, shares, own_rows, tokens, E, TOP_K, BLOCK_E)
        return
    count = 0
    for start in range(0, tokens, BLOCK_M):
        rows = start + tl.arange(0, BLOCK_M)
        keys = _load_keys(logits, rows[:, None], experts, tokens, E)
        own = _load_keys(logits, rows[:, None], expert, tokens, E)
        # An earlier expert also wins a tie.
        rank = tl.sum((keys > own - (experts < expert).to(tl.int32)).to(tl.int32), 1)
        mine = (rank < TOP_K) & (rows < tokens)
        places = count + tl.cumsum(mine.to(tl.int32)) - 1
        tl.store(members + expert * tokens + places, rows * TOP_K + rank, mask=mine)
        count += tl.sum(mine.to(tl.int32))
    tl.store(counts + expert, count)


def route(logits: Tensor, top_k: int, sm: int) -> Routes:
    """Route each token to its `top_k` experts by `logits`, `[tokens, E]`. A tie goes to the lower index."""
    tokens, experts = logits.shape
    routes = Routes(
        logits.new_empty(experts, dtype=torch.int32),
        logits.new_empty((experts, tokens), dtype=torch.int32),
        logits.new_empty((tokens, top_k), dtype=torch.float32),
    )
    width = power_of_two(experts)
    few = _LOGITS_PER_PROGRAM // max(width, 32)
    tile = Tile(m=few if tokens <= 64 else _LOGITS_PER_STEP // max(width, 32), warps=8)
    shape = (tokens, experts, top_k, width, tile.m, few)
    _route[(experts + triton.cdiv(tokens, few),)](
        logits.contiguous(), *routes, *shape, **launch_options(sm, tile)
    )
    return routes
