"""An MLP's activation function."""

import torch
from torch import Tensor

from engine.config.model import SWIGLU_ALPHA, SWIGLU_LIMIT, Activation


def apply_activation(
    x: Tensor,
    activation: Activation,
    out_scale: float | None,
    sm: int | None,
    scales: Tensor | None = None,
    bias: Tensor | None = None,
) -> Tensor:
    """Run the activation on its own, after a matmul that did not fuse it. `out_scale` gives FP8 output.

    On a GPU, the columns' `scales` and `bias` are applied first, if the matmul left them out too.
    """
    if activation is Activation.NONE and out_scale is None and scales is None and bias is None:
        return x
    if sm is None:
        return reference_activation(x.float(), activation).to(x.dtype)

    from engine.kernels.activation import activate

    return activate(x, activation, out_scale, sm, scales, bias)


def reference_activation(x: Tensor, activation: Activation) -> Tensor:
    if not activation.gated:
        return x.relu().square() if activation is Activation.RELU2 else x
    gate, up = x[..., ::2], x[..., 1::2]
    if activation is Activation.SWIGLU:
        return gate * torch.sigmoid(gate) * up
    gate = gate.clamp(max=SWIGLU_LIMIT)
    return gate * torch.sigmoid(SWIGLU_ALPHA * gate) * (up.clamp(-SWIGLU_LIMIT, SWIGLU_LIMIT) + 1)
