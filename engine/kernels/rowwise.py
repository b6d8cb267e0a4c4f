"""Row-wise FP8 quantization and matmul, each dispatched to cuBLAS, Triton or plain torch.

Importing this module needs no Triton. Under `torch.compile`, quantization is plain torch, which the compiler
fuses into the preceding norm or activation to save a pass over the input.
"""

from collections.abc import Callable
from functools import cache

import torch
from torch import Tensor
from torch.nn.functional import pad

from engine.kernels.support import SMS, Feature, kernel_for
from engine.quant.fp8 import to_fp8
from engine.quant.rowwise import quantize_rows, row_blocks

# Hopper accumulates FP8 products with about 14 bits, so the error grows with K. Up to this K it is a tenth of
# FP8's own rounding error. A longer sum is accumulated in float32, which is slower.
MAX_FAST_SUM = 16384
# The bits that it drops cancel out between terms of opposite signs, and each 1,000 surplus terms of one sign
# add an error of about 1.7%. A row of random signs reaches this surplus only at six standard deviations.
_MAX_SIGN_SURPLUS = 768

CUBLAS_ALIGNMENT = 16
# cuBLAS 13.0 refuses M = 1 or 32 at K = 9,216, but accepts M = 65 there, and any M at K = 3,072. Compiled
# code cannot catch that error, so short inputs are padded with rows of zeros.
_FEW_ROWS, _LONG_SUM = 128, 3072


def quantize_tokens(x: Tensor, scale: Tensor | None = None) -> tuple[Tensor, Tensor]:
    """Return contiguous FP8 codes `[M, K]` and float32 scales `[M]` for the M tokens of `x`.

    `x` is `[..., K]`, of any stride. Each token is scaled by its own largest value, unless the float32 scalar
    `scale` is given.
    """
    if _runs_triton(x):
        return _triton_quantizer()(x, scale)
    tokens = x.reshape(-1, x.shape[-1]).contiguous()
    if scale is None:
        return quantize_rows(tokens)
    return to_fp8(tokens, scale), scale.repeat(tokens.shape[0])


def needs_exact_sum(weight: Tensor) -> bool:
    """Whether a row of the FP8 `weight` has mostly one sign, so that inputs of one sign would sum badly."""
    surpluses = []
    for rows in row_blocks(weight):
        bits = weight[rows].view(torch.int8)
        # As integers, codes keep their sign, and -0 is -128.
        surpluses.append(bits.sign().masked_fill_(bits == -128, 0).sum(1, dtype=torch.int32))
    return float(torch.cat(surpluses).abs().max()) > min(weight.shape[1] / 2, _MAX_SIGN_SURPLUS)


def rowwise_matmul(
    codes: Tensor,
    scales: Tensor,
    weight: Tensor,
    weight_scale: Tensor,
    bias: Tensor | None,
    out_dtype: torch.dtype,
    exact_sum: bool = False,
) -> Tensor:
    """Return `codes @ weight.T * scales[:, None] * weight_scale + bias` as `[M, N]`.

    `codes` is FP8 `[M, K]`, `weight` FP8 `[N, K]`, and the scales float32 `[M]` and `[N]`; all contiguous.
    `exact_sum` accumulates even a short sum in float32.
    """
    n, k = weight.shape
    aligned = n % CUBLAS_ALIGNMENT == 0 and k % CUBLAS_ALIGNMENT == 0
    if aligned and out_dtype == torch.bfloat16 and _has_fp8_cores(codes):
        try:
            fast = k <= MAX_FAST_SUM and not exact_sum
            return _cublas_matmul(codes, scales, weight, weight_scale, bias, fast)
        except RuntimeError as error:
            # cuBLAS reports an unsupported shape only by failing, before it has launched anything.
            if "CUBLAS_STATUS_NOT_SUPPORTED" not in str(error):
                raise
    if _runs_triton(codes):
        from engine.kernels.rowwise_matmul import triton_rowwise_matmul

        return triton_rowwise_matmul(codes, scales, weight, weight_scale, bias, out_dtype)
    return reference_matmul(codes, scales, weight, weight_scale, bias, out_dtype)


def reference_matmul(
    codes: Tensor,
    scales: Tensor,
    weight: Tensor,
    weight_scale: Tensor,
    bias: Tensor | None,
    out_dtype: torch.dtype,
) -> Tensor:
    """`rowwise_matmul` in plain float32, for any device."""
    # Autocast would sum unscaled codes in 16 bits, and those sums overflow float16.
    with torch.autocast(codes.device.type, enabled=False):
        out = (codes.float() @ weight.float().t()) * scales.unsqueeze(1) * weight_scale
    return (out if bias is None else out + bias).to(out_dtype)


def _cublas_matmul(
    codes: Tensor, scales: Tensor, weight: Tensor, weight_scale: Tensor, bias: Tensor | None, fast: bool
) -> Tensor:
    m, k = codes.shape
    if k > _LONG_SUM and m < _FEW_ROWS:
        padded = pad(codes.view(torch.uint8), (0, 0, 0, _FEW_ROWS - m)).view(codes.dtype)
        return _cublas_matmul(padded, pad(scales, (0, _FEW_ROWS - m)), weight, weight_scale, bias, fast)[:m]
    if bias is not None and bias.dtype != torch.bfloat16:
        bias = bias.bfloat16()
    rows, columns = scales.unsqueeze(1), weight_scale[None]
    return torch._scaled_mm(codes, weight.t(), rows, columns, bias, None, torch.bfloat16, fast)


def _runs_triton(x: Tensor) -> bool:
    return not torch.compiler.is_compiling() and _has_fp8_cores(x)


def _has_fp8_cores(x: Tensor) -> bool:
    # `torch.compile` warns about a cached function, so it gets the uncached one.
    has_kernel = _has_rowwise_kernel if torch.compiler.is_compiling() else _has_rowwise_kernel_cached
    return x.is_cuda and has_kernel(x.device.index)


def _has_rowwise_kernel(device_index: int) -> bool:
    # Unlike `get_device_capability`, `torch.compile` treats this as a constant.
    gpu = torch.cuda.get_device_properties(device_index)
    sm = 10 * gpu.major + gpu.minor
    return sm in SMS and kernel_for(Feature.FP8_ROWWISE, sm) is not None


_has_rowwise_kernel_cached = cache(_has_rowwise_kernel)


@cache
def _triton_quantizer() -> Callable[[Tensor, Tensor | None], tuple[Tensor, Tensor]]:
    from engine.kernels.rowwise_quantize import triton_quantize_tokens

    return triton_quantize_tokens
