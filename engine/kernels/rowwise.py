"""The two steps of a row-wise FP8 product, each sent to the best kernel for its arguments.

This module needs no Triton. Under `torch.compile` it gives the compiler plain torch, which it fuses into the
norm or activation before the layer: that saves a pass over the input, which no kernel of ours could.
"""

import importlib.util

import torch
from torch import Tensor

from engine.quant.rowwise import quantize_rows

# Hopper's tensor cores keep about 14 bits of a running FP8 sum, so its error grows with its length.
# Longer sums than this are moved to float32 as they go, which is slower.
MAX_FAST_SUM = 16384

_HAS_TRITON = importlib.util.find_spec("triton") is not None
_CUBLAS_ALIGNMENT = 16


def quantize_tokens(x: Tensor) -> tuple[Tensor, Tensor]:
    """Return contiguous FP8 codes `[M, K]` and float32 scales `[M]` for `x`, `[M, K]` of any stride."""
    if _runs_triton(x):
        from engine.kernels.rowwise_quantize import triton_quantize_tokens

        return triton_quantize_tokens(x)
    return quantize_rows(x.contiguous())


def rowwise_product(
    codes: Tensor,
    scales: Tensor,
    weight: Tensor,
    weight_scale: Tensor,
    bias: Tensor | None,
    out_dtype: torch.dtype,
) -> Tensor:
    """Return `codes @ weight.T * scales[:, None] * weight_scale + bias` as `[M, N]`.

    `codes` is FP8 `[M, K]`, `weight` FP8 `[N, K]`, and the scales float32 `[M]` and `[N]`; all contiguous.
    """
    n, k = weight.shape
    aligned = n % _CUBLAS_ALIGNMENT == 0 and k % _CUBLAS_ALIGNMENT == 0
    if aligned and out_dtype == torch.bfloat16 and _has_fp8_cores(codes):
        return torch._scaled_mm(
            codes,
            weight.t(),
            scales.unsqueeze(1),
            weight_scale.unsqueeze(0),
            bias=None if bias is None else bias.to(out_dtype),
            out_dtype=out_dtype,
            use_fast_accum=k <= MAX_FAST_SUM,
        )
    if _runs_triton(codes):
        from engine.kernels.rowwise_product import triton_rowwise_product

        return triton_rowwise_product(codes, scales, weight, weight_scale, bias, out_dtype)
    return reference_product(codes, scales, weight, weight_scale, bias, out_dtype)


def reference_product(
    codes: Tensor,
    scales: Tensor,
    weight: Tensor,
    weight_scale: Tensor,
    bias: Tensor | None,
    out_dtype: torch.dtype,
) -> Tensor:
    """`rowwise_product` in plain float32, for any device."""
    # Autocast would sum unscaled codes in 16 bits, and those sums overflow float16.
    with torch.autocast(codes.device.type, enabled=False):
        out = (codes.float() @ weight.float().t()) * scales.unsqueeze(1) * weight_scale
    return (out if bias is None else out + bias).to(out_dtype)


def _has_fp8_cores(x: Tensor) -> bool:
    return x.is_cuda and torch.cuda.get_device_capability(x.device) >= (8, 9)


def _runs_triton(x: Tensor) -> bool:
    return _HAS_TRITON and not torch.compiler.is_compiling() and _has_fp8_cores(x)
