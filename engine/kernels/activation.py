"""An MLP's activation and static FP8 quantization, as a matmul's epilogue or as a kernel of their own.

The references are `engine.layers.activation.reference_activation` and `engine.quant.fp8.to_fp8`.
"""

# mypy: disable-error-code="no-untyped-def, untyped-decorator"

import torch
import triton
import triton.language as tl
from torch import Tensor

from engine.config.model import SWIGLU_ALPHA, SWIGLU_LIMIT, Activation
from engine.kernels.primitives import launch_options, store_result, wait_for_inputs
from engine.kernels.tiles import Tile
from engine.quant.fp8 import FP8_DTYPE

_LIMIT, _ALPHA = tl.constexpr(SWIGLU_LIMIT), tl.constexpr(SWIGLU_ALPHA)
_TILE = Tile(n=2048, warps=4)


@triton.jit
def store_activated(out, values, rows, inside, first, out_scale, N: tl.constexpr, ACTIVATION: tl.constexpr):
    """Store the activation of a float32 tile that starts at column `first` of `N`. `inside` masks `rows`."""
    GATED: tl.constexpr = ACTIVATION == "swiglu" or ACTIVATION == "clamped_swiglu"
    if GATED:
        gate, up = tl.split(tl.reshape(values, (values.shape[0], values.shape[1] // 2, 2)))
        if ACTIVATION == "swiglu":
            result = gate * tl.sigmoid(gate) * up
        else:
            gate = tl.minimum(gate, _LIMIT)
            result = gate * tl.sigmoid(_ALPHA * gate) * (tl.clamp(up, -_LIMIT, _LIMIT) + 1)
    elif ACTIVATION == "relu2":
        result = tl.maximum(values, 0.0) * tl.maximum(values, 0.0)
    else:
        result = values
    WIDTH: tl.constexpr = N // 2 if GATED else N
    columns = tl.multiple_of(first // 2 if GATED else first, result.shape[1]) + tl.arange(0, result.shape[1])
    pointers = out + rows.to(tl.int64)[:, None] * WIDTH + columns[None, :]
    store_result(pointers, result, inside[:, None] & (columns[None, :] < WIDTH), out_scale)


@triton.jit
def _activate(
    x,
    scales,
    bias,
    out,
    out_scale,
    N: tl.constexpr,
    ACTIVATION: tl.constexpr,
    BLOCK: tl.constexpr,
    EARLY: tl.constexpr,
):
    wait_for_inputs(EARLY)
    rows = tl.program_id(0).to(tl.int64) + tl.arange(0, 1)
    first = tl.program_id(1) * BLOCK
    columns = first + tl.arange(0, BLOCK)[None, :]
    values = tl.load(x + rows[:, None] * N + columns, mask=columns < N, other=0.0).to(tl.float32)
    if scales is not None:
        values *= tl.load(scales + columns, mask=columns < N, other=0.0)
    if bias is not None:
        values += tl.load(bias + columns, mask=columns < N, other=0.0).to(tl.float32)
    store_activated(out, values, rows, rows >= 0, first, out_scale, N, ACTIVATION)


def empty_result(
    like: Tensor, rows: int, n: int, dtype: torch.dtype, activation: Activation, out_scale: float | None
) -> Tensor:
    """Return the tensor that `store_activated` fills."""
    width = n // 2 if activation.gated else n
    return like.new_empty((rows, width), dtype=dtype if out_scale is None else FP8_DTYPE)


def activate(
    x: Tensor,
    activation: Activation,
    out_scale: float | None,
    sm: int,
    scales: Tensor | None = None,
    bias: Tensor | None = None,
) -> Tensor:
    """Return the activation of `x * scales + bias`, `[M, N]`; with an `out_scale`, as FP8 codes."""
    m, n = x.shape
    out = empty_result(x, m, n, x.dtype, activation, out_scale)
    _activate[m, triton.cdiv(n, _TILE.n)](
        x.contiguous(),
        scales,
        bias,
        out,
        out_scale,
        n,
        activation.value,
        _TILE.n,
        **launch_options(sm, _TILE),
    )
    return out
