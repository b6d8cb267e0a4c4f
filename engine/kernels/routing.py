"""Chooses each token's experts and lists each expert's tokens, in one kernel and with no host sync.

Each expert's program computes the top-k of every token. That repeats a little arithmetic, but needs no sort,
atomics or zeroed counters. The reference is `engine.layers.experts.reference_routing`.
"""

# mypy: disable-error-code="no-untyped-def, untyped-decorator"

import torch
import triton
import triton.language as tl
from torch import Tensor

from engine.kernels.fp4_matmul import Routes
from engine.kernels.primitives import launch_options, wait_for_inputs
from engine.kernels.tiles import Tile, power_of_two

_LOGITS_PER_STEP = 8192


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
    EARLY: tl.constexpr,
):
    wait_for_inputs(EARLY)
    expert, experts = tl.program_id(0), tl.arange(0, BLOCK_E)[None, :]
    count = 0
    for start in range(0, tokens, BLOCK_M):
        rows = start + tl.arange(0, BLOCK_M)
        inside = (rows[:, None] < tokens) & (experts < E)
        scores = tl.load(logits + rows[:, None] * E + experts, mask=inside, other=-1e4).to(tl.float32)
        scores = tl.where(experts < E, scores, -float("inf"))
        best = tl.max(scores, 1)
        choice = tl.full((BLOCK_M,), -1, tl.int32)
        share, total = tl.zeros((BLOCK_M,), tl.float32), tl.zeros((BLOCK_M,), tl.float32)
        for rank in tl.static_range(TOP_K):
            score, winner = tl.max(scores, 1, return_indices=True)
            weight = tl.exp(score - best)
            total += weight
            choice, share = (
                tl.where(winner == expert, rank, choice),
                tl.where(winner == expert, weight, share),
            )
            scores = tl.where(experts == winner[:, None], -float("inf"), scores)
        mine = (choice >= 0) & (rows < tokens)
        pairs = rows * TOP_K + choice
        tl.store(members + expert * tokens + count + tl.cumsum(mine.to(tl.int32)) - 1, pairs, mask=mine)
        tl.store(shares + pairs, share / total, mask=mine)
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
    most = min(32, _LOGITS_PER_STEP // width) if tokens <= 64 else _LOGITS_PER_STEP // max(width, 32)
    tile = Tile(m=1, warps=1) if tokens == 1 else Tile(m=most, warps=8)
    _route[(experts,)](
        logits.contiguous(), *routes, tokens, experts, top_k, width, tile.m, **launch_options(sm, tile)
    )
    return routes
