"""The row-wise FP8 matmul for the shapes and output dtypes that cuBLAS does not support.

The reference is `engine.kernels.rowwise.reference_matmul`.
"""

# mypy: allow-untyped-defs, allow-incomplete-defs, allow-untyped-decorators

import torch
import triton
import triton.language as tl
from torch import Tensor

from engine.kernels.primitives import dot, narrow

_BLOCK_M, _BLOCK_N, _BLOCK_K = 128, 128, 128
# Tiles are scheduled in groups of this many rows, so that concurrent programs share operands in the L2 cache.
_GROUP = 8


@triton.jit
def _rowwise_matmul(
    codes,
    scales,
    weight,
    weight_scale,
    bias,
    out,
    M,
    N: tl.constexpr,
    K: tl.constexpr,
    BLOCK_M: tl.constexpr,
    BLOCK_N: tl.constexpr,
    BLOCK_K: tl.constexpr,
    GROUP: tl.constexpr,
):
    tiles_per_group = GROUP * tl.cdiv(N, BLOCK_N)
    first = tl.program_id(0) // tiles_per_group * GROUP
    height = tl.minimum(tl.cdiv(M, BLOCK_M) - first, GROUP)
    tile = tl.program_id(0) % tiles_per_group
    rows = (first + tile % height).to(tl.int64) * BLOCK_M + tl.arange(0, BLOCK_M)
    columns = (tile // height).to(tl.int64) * BLOCK_N + tl.arange(0, BLOCK_N)
    depth = tl.arange(0, BLOCK_K)

    # Indexes past the edge wrap around. Those results are computed but never stored.
    left = codes + (rows % M)[:, None] * K + depth[None, :]
    right = weight + (columns % N)[None, :] * K + depth[:, None]
    total = tl.zeros((BLOCK_M, BLOCK_N), tl.float32)
    for start in range(0, K, BLOCK_K):
        a = tl.load(left + start, mask=start + depth[None, :] < K, other=0.0)
        b = tl.load(right + start, mask=start + depth[:, None] < K, other=0.0)
        total = dot(a, b, total)

    total = total * tl.load(scales + rows % M)[:, None] * tl.load(weight_scale + columns % N)[None, :]
    if bias is not None:
        total += tl.load(bias + columns % N).to(tl.float32)[None, :]
    inside = (rows[:, None] < M) & (columns[None, :] < N)
    tl.store(out + rows[:, None] * N + columns[None, :], narrow(total, out.dtype.element_ty), mask=inside)


def triton_rowwise_matmul(
    codes: Tensor,
    scales: Tensor,
    weight: Tensor,
    weight_scale: Tensor,
    bias: Tensor | None,
    out_dtype: torch.dtype,
) -> Tensor:
    """`engine.kernels.rowwise.rowwise_matmul` as one Triton kernel, summing in float32."""
    m, (n, k) = codes.shape[0], weight.shape
    out = torch.empty((m, n), dtype=out_dtype, device=codes.device)
    grid = (triton.cdiv(m, _BLOCK_M) * triton.cdiv(n, _BLOCK_N),)
    operands = (codes, scales, weight, weight_scale, bias, out)
    with torch.cuda.device(codes.get_device()):
        _rowwise_matmul[grid](
            *operands, m, n, k, _BLOCK_M, _BLOCK_N, _BLOCK_K, _GROUP, num_warps=8, num_stages=3
        )
    return out
