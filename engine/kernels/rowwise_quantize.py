"""Per-token FP8 quantization in one kernel. Its reference is `engine.quant.rowwise.quantize_rows`."""

import torch
import triton
import triton.language as tl
from torch import Tensor

from engine.quant.fp8 import FP8_DTYPE, FP8_MAX, MIN_SCALE

# A token up to this wide stays in registers between finding its scale and dividing by it.
_MAX_BLOCK = 32768
_VALUES_PER_WARP = 1024


@triton.jit  # type: ignore[untyped-decorator]
def _quantize_tokens(  # type: ignore[no-untyped-def]
    x,
    codes,
    scales,
    row_stride,
    column_stride,
    K: tl.constexpr,
    BLOCK: tl.constexpr,
    LARGEST: tl.constexpr,
    FLOOR: tl.constexpr,
):
    row = tl.program_id(0).to(tl.int64)
    x += row * row_stride
    codes += row * K
    columns = tl.arange(0, BLOCK).to(tl.int64)

    head = tl.load(x + columns * column_stride, mask=columns < K, other=0.0).to(tl.float32)
    amax = tl.max(tl.abs(head))
    for start in tl.static_range(BLOCK, K, BLOCK):
        rest = tl.load(x + (start + columns) * column_stride, mask=start + columns < K, other=0.0)
        amax = tl.maximum(amax, tl.max(tl.abs(rest.to(tl.float32))))
    scale = tl.maximum(tl.div_rn(amax, LARGEST), FLOOR)
    tl.store(scales + row, scale)

    # The cast saturates, so nothing is clamped.
    tl.store(codes + columns, tl.div_rn(head, scale).to(tl.float8e4nv), mask=columns < K)
    for start in tl.static_range(BLOCK, K, BLOCK):
        inside = start + columns < K
        rest = tl.load(x + (start + columns) * column_stride, mask=inside, other=0.0).to(tl.float32)
        tl.store(codes + start + columns, tl.div_rn(rest, scale).to(tl.float8e4nv), mask=inside)


def triton_quantize_tokens(x: Tensor) -> tuple[Tensor, Tensor]:
    """Return contiguous FP8 codes `[M, K]` and float32 scales `[M]` for `x`, `[M, K]` of any stride."""
    m, k = x.shape
    codes = torch.empty((m, k), dtype=FP8_DTYPE, device=x.device)
    scales = torch.empty(m, dtype=torch.float32, device=x.device)
    block = min(1 << (k - 1).bit_length(), _MAX_BLOCK)
    warps = max(block // _VALUES_PER_WARP, 1)
    with torch.cuda.device(x.get_device()):
        _quantize_tokens[(m,)](x, codes, scales, *x.stride(), k, block, FP8_MAX, MIN_SCALE, num_warps=warps)
    return codes, scales
