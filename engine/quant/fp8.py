"""The FP8 (E4M3) number format. A "code" is the stored FP8 number: value = code * scale."""

import torch
from torch import Tensor

FP8_DTYPE = torch.float8_e4m3fn
FP8_MAX = 448.0
# An all-zero row would otherwise get a scale of 0, and codes of 0 / 0.
MIN_SCALE = 1e-12


def fp8_scale(amax: Tensor) -> Tensor:
    """Return the float32 scale that maps magnitudes up to `amax` onto FP8's whole range."""
    # CUDA divides by a Python number by multiplying with its reciprocal, which rounds differently.
    return (amax.float() / torch.full((), FP8_MAX, device=amax.device)).clamp_min(MIN_SCALE)


def to_fp8(values: Tensor, scale: Tensor | float) -> Tensor:
    """Return the FP8 codes of `values`, saturating. `scale` broadcasts against them."""
    return (values.float() / scale).clamp(-FP8_MAX, FP8_MAX).to(FP8_DTYPE)
