"""The FP4 (E2M1) number formats, and the layout in which the engine keeps FP4 weights.

A published weight packs two neighbouring values into a byte, the even one in the low nibble. `repack_*` turn
it into three tensors that suit the kernel, and add only one float per row:

- `codes` `[..., N, K/2]`: byte `j` of a group holds values `j` and `j + group/2`, so that the low and the
  high nibbles each multiply a contiguous slice of the input;
- `group_scales` `[..., K/group, N]`, one byte each, transposed so that a tile's scales are aligned;
- `row_scale` `[..., N]`, float32, which multiplies the matmul's result.
"""

import torch
from torch import Tensor

from engine.quant.fp8 import FP8_DTYPE, to_fp8

FP4_MAX = 6.0
MXFP4_GROUP = 32
NVFP4_GROUP = 16
E8M0_BIAS = 127
E8M0_NAN = 255
# W4A8 multiplies weights by this before it casts them to FP8, so that the largest, 6, becomes 384.
W4A8_GAIN = 64.0

_MAGNITUDES = (0.0, 0.5, 1.0, 1.5, 2.0, 3.0, 4.0, 6.0)


def repack_mxfp4(blocks: Tensor, exponents: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """Repack `[E, N, K/32, 16]` blocks and `[E, N, K/32]` exponents.

    A group's exponent becomes relative to the largest of its row, so that it fits any 16-bit float.
    """
    largest = exponents.amax(-1, keepdim=True)
    relative = E8M0_BIAS - (largest - exponents).clamp_max(E8M0_BIAS)
    row_scale = (largest.squeeze(-1).float() - E8M0_BIAS).exp2()
    codes = torch.empty_like(blocks)
    # One expert at a time, since temporaries for a whole layer would take gigabytes.
    for expert, expert_blocks in enumerate(blocks):
        codes[expert] = _pair_halves(expert_blocks)
    return codes.flatten(-2), relative.mT.contiguous(), row_scale


def repack_nvfp4(weight: Tensor, scales: Tensor, outer_scale: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """Repack a `[N, K/2]` weight with its FP8 `[N, K/16]` scales and its one float32 scale."""
    codes = _pair_halves(torch.unflatten(weight, -1, (-1, NVFP4_GROUP // 2))).flatten(-2)
    row_scale = outer_scale.float().reshape(1).repeat(len(weight))
    return codes, scales.view(torch.uint8).mT.contiguous(), row_scale


def unpack_fp4(codes: Tensor, group_scales: Tensor) -> Tensor:
    """Return a repacked weight as float32 `[..., N, K]`, not yet multiplied by its row scale."""
    groups = torch.unflatten(codes, -1, (group_scales.shape[-2], -1))
    magnitudes = torch.tensor(_MAGNITUDES, device=codes.device)
    values = torch.cat([magnitudes, -magnitudes])[torch.cat([groups & 15, groups >> 4], -1).int()]
    if values.shape[-1] == MXFP4_GROUP:
        scales = (group_scales.float() - E8M0_BIAS).exp2()
    else:
        scales = group_scales.view(FP8_DTYPE).float()
    return (values * scales.mT.unsqueeze(-1)).flatten(-2)


def round_to_nvfp4(x: Tensor, outer_scale: Tensor) -> Tensor:
    """Return `x / outer_scale` rounded to NVFP4: each FP4 value times its group's FP8 scale.

    Such a product has six significant bits at most, so the bfloat16 result is exact.
    """
    groups = torch.unflatten(x.float(), -1, (-1, NVFP4_GROUP))
    scales = to_fp8(groups.abs().amax(-1, keepdim=True) / FP4_MAX, outer_scale).float()
    scaled = (groups / (scales * outer_scale).clamp_min(1e-30)).clamp(-FP4_MAX, FP4_MAX)
    spacing = torch.where(scaled.abs() < 2, 0.5, torch.where(scaled.abs() < 4, 1.0, 2.0))
    return ((scaled / spacing).round() * spacing * scales).flatten(-2).to(torch.bfloat16)


def _pair_halves(groups: Tensor) -> Tensor:
    low, high = torch.stack([groups & 15, groups >> 4], -1).flatten(-2).chunk(2, -1)
    return low | (high << 4)
