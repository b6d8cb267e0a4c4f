"""The residual addition, the norm and the FP8 quantization for the next matmul, in one kernel.

The reference is the CPU path of `engine.layers.norm.Norm`.
"""

# mypy: disable-error-code="no-untyped-def, untyped-decorator"

import torch
import triton
import triton.language as tl
from torch import Tensor

from engine.kernels.primitives import launch_options, narrow, store_result, wait_for_inputs
from engine.kernels.tiles import Tile, power_of_two
from engine.quant.fp8 import FP8_DTYPE


@triton.jit
def _add_and_norm(
    residual,
    update,
    gain,
    bias,
    summed,
    out,
    out_scale,
    eps,
    N: tl.constexpr,
    PARTS: tl.constexpr,
    BLOCK: tl.constexpr,
    EARLY: tl.constexpr,
):
    row, columns = tl.program_id(0).to(tl.int64), tl.arange(0, BLOCK)
    inside = columns < N
    gains = tl.load(gain + columns, mask=inside, other=0.0)
    if bias is not None:
        biases = tl.load(bias + columns, mask=inside, other=0.0)
    wait_for_inputs(EARLY)

    x = tl.load(residual + row * N + columns, mask=inside, other=0.0).to(tl.float32)
    if PARTS > 0:
        for part in tl.static_range(PARTS):
            x += tl.load(update + (row * PARTS + part) * N + columns, mask=inside, other=0.0).to(tl.float32)
        rounded = narrow(x, summed.dtype.element_ty)
        tl.store(summed + row * N + columns, rounded, mask=inside)
        x = rounded.to(tl.float32)
    if bias is not None:
        x = tl.where(inside, x - tl.sum(x) / N, 0.0)
    x = x * tl.rsqrt(tl.sum(x * x) / N + eps) * gains
    if bias is not None:
        x += biases
    store_result(out + row * N + columns, x, inside, out_scale)


def add_and_norm(
    residual: Tensor,
    update: Tensor | None,
    gain: Tensor,
    bias: Tensor | None,
    eps: float,
    out_scale: float | None,
    sm: int,
) -> tuple[Tensor, Tensor]:
    """Return `residual` plus the parts of `update`, and its norm: LayerNorm with a `bias`, else RMSNorm."""
    m, n = residual.shape
    summed = residual if update is None else torch.empty_like(residual)
    out = torch.empty_like(residual, dtype=residual.dtype if out_scale is None else FP8_DTYPE)
    parts, block = 0 if update is None else update.shape[1], power_of_two(n)
    tile = Tile(warps=min(max(block // 512, 1), 16))
    operands = (residual, update, gain, bias, summed, out, out_scale)
    _add_and_norm[(m,)](*operands, eps, n, parts, block, **launch_options(sm, tile))
    return summed, out
