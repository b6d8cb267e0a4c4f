"""A linear layer with FP8 weights scaled by output channel, and inputs scaled by token as they arrive."""

from collections.abc import Callable, Sequence
from typing import Self

import torch
from torch import Tensor, nn

from engine.errors import EngineError
from engine.kernels.rowwise import quantize_tokens, rowwise_product
from engine.quant.fp8 import FP8_DTYPE


class RowwiseLinear(nn.Module):
    """`FP8_PER_CHANNEL_PER_TOKEN`, for inference: inputs of any rank and stride, output in the input's type.

    `weight` is FP8 `(out_features, in_features)` and `weight_scale` float32 `(out_features,)`. Both keep
    their types when the module is cast.
    """

    def __init__(self, weight: Tensor, weight_scale: Tensor, bias: Tensor | None = None) -> None:
        super().__init__()
        if weight.dtype != FP8_DTYPE or weight.dim() != 2 or weight_scale.shape != weight.shape[:1]:
            raise EngineError(
                "a row-wise layer takes FP8 codes (out_features, in_features) and scales (out_features,), "
                f"not {weight.dtype} {tuple(weight.shape)} and {tuple(weight_scale.shape)}"
            )
        self.out_features, self.in_features = weight.shape
        # Parameters rather than buffers: CPU offload leaves buffers on the GPU.
        self.weight = nn.Parameter(weight.contiguous(), requires_grad=False)
        self.weight_scale = nn.Parameter(weight_scale.float().contiguous(), requires_grad=False)
        self.bias = None if bias is None else nn.Parameter(bias.contiguous(), requires_grad=False)
        self.shared_input: SharedInput | None = None
        self.place = 0

    def forward(self, x: Tensor) -> Tensor:
        if x.shape[-1:] != (self.in_features,):
            raise EngineError(f"the layer takes {self.in_features} features, not the shape {tuple(x.shape)}")
        if x.numel() == 0:
            return x.new_empty((*x.shape[:-1], self.out_features))
        codes, scales = _quantize(x) if self.shared_input is None else self.shared_input.get(x, self.place)
        out = rowwise_product(codes, scales, self.weight, self.weight_scale, self.bias, x.dtype)
        return out.view(*x.shape[:-1], self.out_features)

    def extra_repr(self) -> str:
        return (
            f"in_features={self.in_features}, out_features={self.out_features}, bias={self.bias is not None}"
        )

    def _apply(self, fn: Callable[[Tensor], Tensor], recurse: bool = True) -> Self:
        # `.to(dtype)` and `.half()` convert every float. Seen as integers, codes and scales only move.
        def move(tensor: Tensor) -> Tensor:
            if tensor is self.weight:
                return fn(tensor.view(torch.uint8)).view(FP8_DTYPE)
            if tensor is self.weight_scale:
                return fn(tensor.view(torch.int32)).view(torch.float32)
            return fn(tensor)

        super()._apply(move, recurse)  # type: ignore[no-untyped-call]
        return self


class SharedInput:
    """The quantized input of layers that are called in turn on one tensor, such as q, k and v.

    Codes pass only from one layer to the next in line, and only for the very same, unchanged tensor; any
    other call quantizes afresh. The last layer drops them, so nothing is held between steps.
    """

    def __init__(self, size: int) -> None:
        self._size = size
        self._held: tuple[int, Tensor, int, tuple[Tensor, Tensor]] | None = None

    def get(self, x: Tensor, place: int) -> tuple[Tensor, Tensor]:
        """Return the codes and scales of `x` for the layer at `place` in the line."""
        if torch.compiler.is_compiling():
            version = 0
        elif x.is_inference():
            # Such a tensor counts no writes, so a change between two layers could not be seen.
            return _quantize(x)
        else:
            version = x._version
        held = self._held
        if held is not None and held[0] == place and held[1] is x and held[2] == version:
            tokens = held[3]
        else:
            tokens = _quantize(x)
        self._held = (place + 1, x, version, tokens) if place + 1 < self._size else None
        return tokens


def share_input(layers: Sequence[RowwiseLinear]) -> None:
    """Make `layers`, when called in this order on one tensor, quantize it once. Results do not change."""
    shared = SharedInput(len(layers))
    for place, layer in enumerate(layers):
        layer.shared_input, layer.place = shared, place


def _quantize(x: Tensor) -> tuple[Tensor, Tensor]:
    return quantize_tokens(x.detach().reshape(-1, x.shape[-1]))
