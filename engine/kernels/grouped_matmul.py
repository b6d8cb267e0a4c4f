"""A matmul with unquantized experts, each on the tokens routed to it, with no host sync.

The reference is the CPU path of `engine.layers.dense_experts`.
"""

# mypy: disable-error-code="no-untyped-def, untyped-decorator"

import triton
import triton.language as tl
from torch import Tensor

from engine.config.model import Activation
from engine.kernels.activation import empty_result, store_activated
from engine.kernels.fp4_matmul import Routes
from engine.kernels.primitives import dot, launch_options, wait_for_inputs
from engine.kernels.tiles import Tile

# These are not tuned, and fit the smallest shared memory.
_FLOAT32, _FEW_TOKENS, _MANY_TOKENS = Tile(16, 32, 64, 4, 2), Tile(16, 64, 128, 4, 3), Tile(64, 128, 64, 4, 3)


@triton.jit(do_not_specialize=["tokens"])
def _grouped_matmul(
    x,
    weight,
    bias,
    out,
    counts,
    members,
    shares,
    tokens,
    PAIRS_PER_INPUT: tl.constexpr,
    N: tl.constexpr,
    K: tl.constexpr,
    ACTIVATION: tl.constexpr,
    BLOCK_M: tl.constexpr,
    BLOCK_N: tl.constexpr,
    BLOCK_K: tl.constexpr,
    EARLY: tl.constexpr,
):
    wait_for_inputs(EARLY, SMALL=False)
    first, expert = tl.program_id(0) * BLOCK_N, tl.program_id(1).to(tl.int64)
    columns, depth = first + tl.arange(0, BLOCK_N)[None, :], tl.arange(0, BLOCK_K)
    weights = weight + (expert * K + depth[:, None]) * N + columns
    biases = tl.load(bias + expert * N + columns, mask=columns < N, other=0.0).to(tl.float32)
    count = tl.load(counts + expert)
    # An expert with no tokens reads none of its weights.
    for block in range(0, count, BLOCK_M):
        places = block + tl.arange(0, BLOCK_M)
        inside = places < count
        rows = tl.load(members + expert * tokens + places, mask=inside, other=0)
        inputs = x + (rows // PAIRS_PER_INPUT).to(tl.int64)[:, None] * K + depth[None, :]
        total = tl.zeros((BLOCK_M, BLOCK_N), tl.float32)
        for start in range(0, K, BLOCK_K):
            a = tl.load(inputs + start, mask=inside[:, None] & (start + depth[None, :] < K), other=0.0)
            w = tl.load(weights + start * N, mask=(start + depth[:, None] < K) & (columns < N), other=0.0)
            total = dot(a, w, total)
        total += biases
        if shares is not None:
            total *= tl.load(shares + rows, mask=inside, other=0.0)[:, None]
        store_activated(out, total, rows, inside, first, None, N, ACTIVATION)


def grouped_matmul(
    x: Tensor,
    weight: Tensor,
    bias: Tensor,
    routes: Routes,
    *,
    sm: int,
    apply_shares: bool,
    activation: Activation,
) -> Tensor:
    """Return `activation(x @ weight[e] + bias[e])` for each (token, choice) pair, where `e` is its expert.

    `weight` is `[E, K, N]`, and `x` has a row for each token or for each pair. `apply_shares` multiplies
    each row by its routing weight.
    """
    (experts, k, n), pairs = weight.shape, routes.shares.numel()
    tile = _FLOAT32 if x.element_size() == 4 else _FEW_TOKENS if pairs <= 16 * experts else _MANY_TOKENS
    out = empty_result(x, pairs, n, x.dtype, activation, None)
    routing = (routes.counts, routes.members, routes.shares if apply_shares else None, len(routes.shares))
    shape = (pairs // len(x), n, k, activation.value)
    _grouped_matmul[triton.cdiv(n, tile.n), experts](
        x.contiguous(),
        weight,
        bias,
        out,
        *routing,
        *shape,
        tile.m,
        tile.n,
        tile.k,
        **launch_options(sm, tile),
    )
    return out
