"""FP8 with one scale for each row: an output channel of a weight, or a token of an activation."""

from collections.abc import Iterator

import torch
from torch import Tensor

from engine.errors import EngineError
from engine.quant.fp8 import FP8_DTYPE, fp8_scale, to_fp8

# The number of values in each block of `row_blocks`.
_CPU_BLOCK, _GPU_BLOCK = 1 << 17, 1 << 24


def quantize_rows(values: Tensor) -> tuple[Tensor, Tensor]:
    """Return FP8 codes shaped like `values`, and a float32 scale for each row along the last dimension."""
    scales = fp8_scale(values.abs().amax(dim=-1))
    return to_fp8(values, scales.unsqueeze(-1)), scales


def quantize_fp8_rowwise(weight: Tensor) -> tuple[Tensor, Tensor]:
    """Return the FP8 codes `(out_features, in_features)` and float32 scales `(out_features,)` of a weight.

    `codes.float() * scales[:, None]` approximates `weight`. A row of zeros stays zeros.
    """
    if weight.dim() != 2 or weight.shape[1] == 0:
        raise EngineError(f"a weight has the shape (out_features, in_features), not {tuple(weight.shape)}")
    if not weight.is_floating_point() or weight.element_size() < 2:
        raise EngineError(f"a weight to quantize holds floats of 16 bits or more, not {weight.dtype}")
    weight = weight.detach()
    codes = weight.new_empty(weight.shape, dtype=FP8_DTYPE)
    scales = weight.new_empty(len(weight), dtype=torch.float32)
    for rows in row_blocks(weight):
        codes[rows], scales[rows] = quantize_rows(weight[rows])
    return codes, scales


def row_blocks(weight: Tensor) -> Iterator[slice]:
    """Split a weight into blocks of rows, to be quantized one at a time.

    A float32 copy of a whole weight is four times the size of the result. On a CPU, such copies also fragment
    the heap until it is larger than the unquantized model.
    """
    step = max((_GPU_BLOCK if weight.is_cuda else _CPU_BLOCK) // weight.shape[1], 1)
    return (slice(start, start + step) for start in range(0, len(weight), step))
