"""An FP8 matmul with one scale for each operand, through cuBLAS.

With a scale for each row, cuBLAS picks large tiles, which leave most of a GPU idle at a few hundred tokens.
The reference is `engine.kernels.rowwise.reference_matmul`.
"""

from typing import NamedTuple

import torch
from torch import Tensor

from engine.kernels.rowwise import CUBLAS_ALIGNMENT, MAX_FAST_SUM

# With more tokens, large tiles fill the GPU, and scaling the columns afterwards costs more than it saves.
MAX_TENSORWISE_TOKENS = 1024


class TensorwiseScales(NamedTuple):
    one: Tensor
    largest: Tensor
    # Each column's scale over the largest, if they differ, as they do where layers are fused.
    columns: Tensor | None

    @classmethod
    def of(cls, weight: Tensor, scales: Tensor) -> "TensorwiseScales | None":
        """Split a scale for each of the weight's rows. Return None if cuBLAS cannot take the weight."""
        if not weight.is_cuda or any(size % CUBLAS_ALIGNMENT for size in weight.shape):
            return None
        largest = scales.max()
        return cls(torch.ones_like(largest), largest, None if (scales == largest).all() else scales / largest)


def tensorwise_matmul(codes: Tensor, weight: Tensor, scales: TensorwiseScales, exact_sum: bool) -> Tensor:
    """Return `codes @ weight.T * scales.largest` in bfloat16. The caller applies `scales.columns`."""
    is_fast = not exact_sum and codes.shape[1] <= MAX_FAST_SUM
    return torch._scaled_mm(
        codes, weight.t(), scales.one, scales.largest, None, None, torch.bfloat16, is_fast
    )
