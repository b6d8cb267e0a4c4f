"""Rounds activations to NVFP4. The reference is `engine.quant.fp4.round_to_nvfp4`."""

# mypy: disable-error-code="no-untyped-def, untyped-decorator"

import torch
import triton
import triton.language as tl
from torch import Tensor

from engine.kernels.primitives import launch_options, round_to_fp8, round_to_grid, wait_for_inputs
from engine.kernels.tiles import Tile
from engine.quant.fp4 import FP4_MAX, NVFP4_GROUP

_FP4_MAX, _GROUP = tl.constexpr(FP4_MAX), tl.constexpr(NVFP4_GROUP)
_TILE = Tile(m=128, warps=4)


@triton.jit(do_not_specialize=["count"])
def _round_to_nvfp4(x, outer_scale, out, count, BLOCK: tl.constexpr, EARLY: tl.constexpr):
    wait_for_inputs(EARLY)
    groups = tl.program_id(0).to(tl.int64) * BLOCK + tl.arange(0, BLOCK)[:, None]
    offsets = groups * _GROUP + tl.arange(0, _GROUP)[None, :]
    values = tl.load(x + offsets, mask=groups < count, other=0.0).to(tl.float32)
    outer = tl.load(outer_scale)
    largest = tl.max(tl.abs(values), 1, keep_dims=True)
    scales = round_to_fp8(tl.div_rn(tl.div_rn(largest, _FP4_MAX), outer))
    scaled = tl.clamp(tl.div_rn(values, tl.maximum(scales * outer, 1e-30)), -_FP4_MAX, _FP4_MAX)
    tl.store(out + offsets, (round_to_grid(scaled, 1, 1.0) * scales).to(tl.bfloat16), mask=groups < count)


def round_to_nvfp4(x: Tensor, outer_scale: Tensor, sm: int) -> Tensor:
    out = x.new_empty(x.shape, dtype=torch.bfloat16)
    count = x.numel() // NVFP4_GROUP
    _round_to_nvfp4[(triton.cdiv(count, _TILE.m),)](
        x.contiguous(), outer_scale, out, count, _TILE.m, **launch_options(sm, _TILE)
    )
    return out
