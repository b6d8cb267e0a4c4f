"""A dense or FP8 matmul for a few tokens, where reading the weights is the main cost.

It fuses the scales, the bias, the activation and the FP8 quantization for the next matmul. The reference is
the CPU path of `engine.layers.linear_formats`.
"""

# mypy: disable-error-code="no-untyped-def, untyped-decorator, assignment"

import torch
import triton
import triton.language as tl
from torch import Tensor

from engine.config.model import Activation
from engine.kernels.activation import empty_result, store_activated
from engine.kernels.primitives import dot, launch_options, prefetch, wait_for_inputs
from engine.kernels.tiles import skinny_tile


@triton.jit
def _load_weights(weights, start, depth, K: tl.constexpr):
    return tl.load(weights + start, mask=start + depth < K, other=0.0, eviction_policy="evict_first")


@triton.jit
def _add_products(terms, w, x, places, K: tl.constexpr, HALVES: tl.constexpr):
    """Add each run of weights times its inputs to that run's term."""
    a = tl.load(x + places, mask=places < K, other=0.0)
    shape: tl.constexpr = terms.shape
    if HALVES:
        # Two FP8 products an instruction. Each is exact in float16, and 8 of them err by a quarter of what
        # rounding the result to bfloat16 does. The factor keeps their sum finite.
        products = w.to(tl.float16) * (a.to(tl.float16) * 2.0**-6)
        pairs = tl.sum(tl.reshape(products, (shape[0], shape[1], 8, 2)), 2)
        terms += tl.sum(pairs, 2).to(tl.float32) * 2.0**6
    else:
        products = w.to(tl.float32) * a.to(tl.float32)
        terms += tl.sum(tl.reshape(products, (shape[0], shape[1], w.shape[1] // shape[1])), 2)
    return terms


@triton.jit(do_not_specialize=["M"])
def _skinny_matmul(
    x,
    x_scale,
    weight,
    weight_scale,
    bias,
    out,
    out_scale,
    M,
    N: tl.constexpr,
    K: tl.constexpr,
    ACTIVATION: tl.constexpr,
    BLOCK_M: tl.constexpr,
    BLOCK_N: tl.constexpr,
    BLOCK_K: tl.constexpr,
    STAGES: tl.constexpr,
    SWAP: tl.constexpr,
    HALVES: tl.constexpr,
    PRELOAD: tl.constexpr,
    PREFETCH: tl.constexpr,
    EARLY: tl.constexpr,
):
    first = tl.program_id(0) * BLOCK_N
    rows, depth = (
        tl.program_id(1).to(tl.int64) * BLOCK_M + tl.arange(0, BLOCK_M),
        tl.arange(0, BLOCK_K)[None, :],
    )
    # Columns past the edge repeat the last one, and are never stored.
    columns = tl.minimum(first + tl.arange(0, BLOCK_N), N - 1)
    ROW_BYTES: tl.constexpr = K * weight.dtype.element_ty.primitive_bitwidth // 8
    if EARLY and PREFETCH and ROW_BYTES % 16 == 0:
        prefetch(weight + first.to(tl.int64) * K, tl.minimum(N - first, BLOCK_N) * ROW_BYTES)
    if weight_scale is not None:
        column_scales = tl.load(weight_scale + columns)
    if bias is not None:
        biases = tl.load(bias + columns).to(tl.float32)
    weights = weight + columns.to(tl.int64)[:, None] * K + depth
    # Weights that wait in registers cost no time at all, while those in the L2 cache must still be fetched.
    loaded = ()
    for step in tl.static_range(PRELOAD):
        loaded += (_load_weights(weights, step * BLOCK_K, depth, K),)
    wait_for_inputs(EARLY, SMALL=False)

    if BLOCK_M == 1:
        # One token uses no tensor cores: they need 16 rows, and tiles too large to keep the whole GPU busy.
        # Each thread reduces its own 16 bytes at once, which leaves its registers free for loads.
        RUN: tl.constexpr = 128 // weight.dtype.element_ty.primitive_bitwidth
        terms = tl.zeros((BLOCK_N, BLOCK_K // RUN), tl.float32)
        for step in tl.static_range(PRELOAD):
            terms = _add_products(terms, loaded[step], x, step * BLOCK_K + depth, K, HALVES)
        for start in tl.range(PRELOAD * BLOCK_K, K, BLOCK_K, num_stages=STAGES):
            terms = _add_products(terms, _load_weights(weights, start, depth, K), x, start + depth, K, HALVES)
        total = tl.sum(terms, 1)[None, :]
    else:
        total = tl.zeros((BLOCK_N, BLOCK_M) if SWAP else (BLOCK_M, BLOCK_N), tl.float32)
        for start in range(0, K, BLOCK_K):
            w = tl.load(weights + start, mask=start + depth < K, other=0.0)
            inside = (rows[:, None] < M) & (start + depth < K)
            a = tl.load(x + rows[:, None] * K + start + depth, mask=inside, other=0.0)
            total = dot(w, a.T, total) if SWAP else dot(a, w.T, total)
        if SWAP:
            total = total.T

    if weight_scale is not None:
        total *= column_scales[None, :]
    if x_scale is not None:
        total *= tl.load(x_scale + rows, mask=rows < M, other=0.0)[:, None]
    if bias is not None:
        total += biases[None, :]
    store_activated(out, total, rows, rows < M, first, out_scale, N, ACTIVATION)


def skinny_matmul(
    x: Tensor,
    weight: Tensor,
    bias: Tensor | None,
    *,
    sm: int,
    dtype: torch.dtype,
    x_scale: Tensor | None = None,
    weight_scale: Tensor | None = None,
    activation: Activation = Activation.NONE,
    out_scale: float | None = None,
) -> Tensor:
    """Return `activation(x @ weight.T * x_scale * weight_scale + bias)`.

    `x` and `weight` have one type. `x_scale` is `[M]` and `weight_scale` is `[N]`. A float32 result is
    summed in full float32.
    """
    m, (n, k) = x.shape[0], weight.shape
    tile = skinny_tile(m, n, k, weight.element_size(), dtype == torch.float32, sm)
    out = empty_result(x, m, n, dtype, activation, out_scale)
    operands = (x.contiguous(), x_scale, weight, weight_scale, bias, out, out_scale)
    shape = (m, n, k, activation.value)
    tiling = (
        tile.m,
        tile.n,
        tile.k,
        tile.stages,
        tile.swap,
        m == 1 and weight.element_size() == 1 and dtype == torch.bfloat16,
        min(tile.preload, triton.cdiv(k, tile.k)),
        tile.prefetch,
    )
    _skinny_matmul[triton.cdiv(n, tile.n), triton.cdiv(m, tile.m)](
        *operands, *shape, *tiling, **launch_options(sm, tile)
    )
    return out
