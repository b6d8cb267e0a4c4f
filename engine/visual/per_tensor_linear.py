"""Per-tensor FP8 for diffusion transformers: the row-wise layer, with one scale for all rows."""

import torch
from torch import Tensor, nn

from engine.kernels.rowwise import quantize_tokens
from engine.quant.fp8 import FP8_DTYPE, fp8_scale, to_fp8
from engine.quant.rowwise import row_blocks
from engine.visual.rowwise_linear import RowwiseLinear


class PerTensorLinear(RowwiseLinear):
    """`FP8`: one scale for the weight, and one for the whole input.

    The input's scale is `input_scale` in a calibrated checkpoint, and otherwise comes from its largest value.
    """

    scale_dims = 0

    def __init__(
        self, weight: Tensor, weight_scale: Tensor, bias: Tensor | None, input_scale: Tensor | None = None
    ) -> None:
        super().__init__(weight, weight_scale, bias)
        self.input_scale = (
            None if input_scale is None else nn.Parameter(input_scale.float(), requires_grad=False)
        )

    def quantize(self, x: Tensor) -> tuple[Tensor, Tensor]:
        x = x.detach()
        return quantize_tokens(x, _tensor_scale(x) if self.input_scale is None else self.input_scale)

    def channel_scales(self) -> Tensor:
        return self.weight_scale.repeat(self.out_features)


def quantize_fp8_per_tensor(weight: Tensor) -> tuple[Tensor, Tensor]:
    """Return the FP8 codes of a weight, and its one float32 scale."""
    weight = weight.detach()
    codes, scale = weight.new_empty(weight.shape, dtype=FP8_DTYPE), _tensor_scale(weight)
    for rows in row_blocks(weight):
        codes[rows] = to_fp8(weight[rows], scale)
    return codes, scale


def _tensor_scale(values: Tensor) -> Tensor:
    return fp8_scale(torch.linalg.vector_norm(values, float("inf")))
