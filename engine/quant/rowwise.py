"""FP8 with one scale for each row: an output channel of a weight, or a token of an activation."""

from torch import Tensor

from engine.errors import EngineError
from engine.quant.fp8 import fp8_scale, to_fp8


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
    return quantize_rows(weight.detach().contiguous())
