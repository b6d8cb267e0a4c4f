"""A linear layer with FP8 weights scaled by output channel, and inputs scaled by token as they arrive."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any, Self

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

    scale_dims = 1

    def __init__(self, weight: Tensor, weight_scale: Tensor, bias: Tensor | None = None) -> None:
        super().__init__()
        scale_shape = tuple(weight.shape[: self.scale_dims])
        if weight.dtype != FP8_DTYPE or weight.dim() != 2 or weight_scale.shape != scale_shape:
            raise EngineError(
                f"expected a matrix of FP8 codes and scales of shape {scale_shape}, "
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
        # A small layer runs for less time than the host takes to launch it, so no torch call here is idle.
        shape = x.shape
        if not shape or shape[-1] != self.in_features:
            raise EngineError(f"the layer takes {self.in_features} features, not the shape {tuple(shape)}")
        if 0 in shape:
            return x.new_empty(*shape[:-1], self.out_features)
        codes, scales = self.quantize(x) if self.shared_input is None else self.shared_input.get(x, self)
        out = rowwise_product(codes, scales, self.weight, self.channel_scales(), self.bias, x.dtype)
        if len(shape) == 3:  # the usual case, spelled out since slicing a shape is slow
            return out.view(shape[0], shape[1], self.out_features)
        return out if len(shape) == 2 else out.view(*shape[:-1], self.out_features)

    def quantize(self, x: Tensor) -> tuple[Tensor, Tensor]:
        """Return the codes `[tokens, in_features]` and scales `[tokens]` of an input."""
        return quantize_tokens(x.detach() if x.requires_grad else x)

    def channel_scales(self) -> Tensor:
        """Return the weight's scales as `[out_features]`."""
        return self.weight_scale

    def extra_repr(self) -> str:
        return f"{self.in_features}, {self.out_features}, bias={self.bias is not None}"

    def _apply(self, fn: Callable[[Tensor], Tensor], recurse: bool = True) -> Self:
        # `.to(dtype)` and `.half()` convert every float. Seen as integers, codes and scales only move.
        def move(tensor: Tensor) -> Tensor:
            if tensor is self.bias:
                return fn(tensor)
            bits = tensor.view(torch.uint8 if tensor is self.weight else torch.int32)
            moved = fn(bits)
            # `.type(dtype)` converts integers too.
            return moved.view(tensor.dtype) if moved.dtype == bits.dtype else tensor.to(moved.device)

        super()._apply(move, recurse)  # type: ignore[no-untyped-call]
        return self

    def _load_from_state_dict(self, state_dict: Mapping[str, Any], prefix: str, *args: Any) -> None:
        # torch would round an unquantized weight to FP8, and the old scales would then make nonsense of it.
        weight = state_dict.get(f"{prefix}weight")
        if weight is not None and weight.dtype != FP8_DTYPE:
            raise EngineError(f"{prefix}weight is {weight.dtype}, not FP8: load weights first, then quantize")
        super()._load_from_state_dict(state_dict, prefix, *args)


class SharedInput:
    """The quantized input of layers that are called in turn on one tensor, such as q, k and v.

    Codes are handed to each layer once, and only for the very same, unchanged tensor; any other call
    quantizes afresh. They are dropped when every layer has had them, so nothing is held between steps.
    Compiled code cannot see a change in place, so share only among layers whose caller makes none.
    """

    def __init__(self, size: int) -> None:
        self._size = size
        self._held: tuple[Tensor, int, tuple[Tensor, Tensor], tuple[int, ...]] | None = None

    def get(self, x: Tensor, layer: RowwiseLinear) -> tuple[Tensor, Tensor]:
        """Return `layer.quantize(x)`, from an earlier layer's call where that is safe."""
        if torch.compiler.is_compiling():
            version = 0
        elif x.is_inference():
            # Such a tensor counts no writes, so a change between two layers could not be seen.
            return layer.quantize(x)
        else:
            version = x._version
        held = self._held
        if held is not None and held[0] is x and held[1] == version and layer.place not in held[3]:
            tokens, served = held[2], (*held[3], layer.place)
        else:
            tokens, served = layer.quantize(x), (layer.place,)
        self._held = (x, version, tokens, served) if len(served) < self._size else None
        return tokens


def share_input(layers: Sequence[RowwiseLinear]) -> None:
    """Make `layers`, when called one after another on one tensor, quantize it once. Results do not change."""
    shared = SharedInput(len(layers))
    for place, layer in enumerate(layers):
        layer.shared_input, layer.place = shared, place
