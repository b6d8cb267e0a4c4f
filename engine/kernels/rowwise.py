"""The two steps of a row-wise FP8 product, each sent to the best kernel for its arguments.

This module needs no Triton. Under `torch.compile` it gives the compiler plain torch, which it fuses into the
norm or activation before the layer: that saves a pass over the input, which no kernel of ours could.
"""

import importlib.util
from collections.abc import Callable
from functools import cache

import torch
from torch import Tensor
from torch.nn.functional import pad

from engine.kernels.support import SMS, Feature, kernel_for
from engine.quant.fp8 import to_fp8
from engine.quant.rowwise import quantize_rows

# Hopper's tensor cores keep about 14 bits of a running FP8 sum, so its error grows with its length. Up to
# this length it is a tenth of the error of FP8 itself. Longer sums are moved to float32 as they go, which
# takes a quarter more time.
MAX_FAST_SUM = 16384

_HAS_TRITON = importlib.util.find_spec("triton") is not None
_CUBLAS_ALIGNMENT = 16
# cuBLAS 13.0 refuses 1 or 32 rows of 9,216 terms, yet takes 65 such rows, or any number of 3,072 terms.
# Compiled code could not catch that refusal, so a short prompt's tokens are padded with rows of zeros.
_FEW_ROWS, _LONG_SUM = 128, 3072


def quantize_tokens(x: Tensor, scale: Tensor | None = None) -> tuple[Tensor, Tensor]:
    """Return contiguous FP8 codes `[M, K]` and float32 scales `[M]` for the M tokens of `x`.

    `x` is `[..., K]`, of any stride. Each token gets the scale of its own largest value, unless `scale`, a
    float32 scalar, gives one for all.
    """
    if _runs_triton(x):
        return _triton_quantizer()(x, scale)
    tokens = x.reshape(-1, x.shape[-1]).contiguous()
    if scale is None:
        return quantize_rows(tokens)
    return to_fp8(tokens, scale), scale.repeat(tokens.shape[0])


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
        try:
            return _cublas_product(codes, scales, weight, weight_scale, bias)
        except RuntimeError as error:
            # cuBLAS does not say beforehand which shapes it has no kernel for. It has launched nothing.
            if "CUBLAS_STATUS_NOT_SUPPORTED" not in str(error):
                raise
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


def _cublas_product(
    codes: Tensor, scales: Tensor, weight: Tensor, weight_scale: Tensor, bias: Tensor | None
) -> Tensor:
    m, k = codes.shape
    if k > _LONG_SUM and m < _FEW_ROWS:
        padded = pad(codes.view(torch.uint8), (0, 0, 0, _FEW_ROWS - m)).view(codes.dtype)
        return _cublas_product(padded, pad(scales, (0, _FEW_ROWS - m)), weight, weight_scale, bias)[:m]
    if bias is not None and bias.dtype != torch.bfloat16:
        bias = bias.bfloat16()
    rows, columns = scales.unsqueeze(1), weight_scale[None]
    return torch._scaled_mm(codes, weight.t(), rows, columns, bias, None, torch.bfloat16, k <= MAX_FAST_SUM)


def _runs_triton(x: Tensor) -> bool:
    return _HAS_TRITON and not torch.compiler.is_compiling() and _has_fp8_cores(x)


def _has_fp8_cores(x: Tensor) -> bool:
    # The compiler traces the question itself, and warns of a cache.
    return x.is_cuda and (_is_served if torch.compiler.is_compiling() else _is_served_cached)(x.device.index)


def _is_served(device_index: int) -> bool:
    # Unlike `get_device_capability`, this is a constant to the compiler.
    gpu = torch.cuda.get_device_properties(device_index)
    sm = 10 * gpu.major + gpu.minor
    return sm in SMS and kernel_for(Feature.FP8_ROWWISE, sm) is not None


_is_served_cached = cache(_is_served)


@cache
def _triton_quantizer() -> Callable[[Tensor, Tensor | None], tuple[Tensor, Tensor]]:
    from engine.kernels.rowwise_quantize import triton_quantize_tokens

    return triton_quantize_tokens
