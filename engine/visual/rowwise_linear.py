"""A linear layer with a scale for each output channel of its FP8 weight, and for each input token."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any, Self

import torch
from torch import Tensor, nn

from engine.errors import EngineError
from engine.kernels.rowwise import needs_exact_sum, quantize_tokens, rowwise_matmul
from engine.quant.fp8 import FP8_DTYPE


class RowwiseLinear(nn.Module):
    """`FP8_PER_CHANNEL_PER_TOKEN`, for inference. Inputs may have any rank and stride.

    The output has the input's dtype. `weight` is FP8 `(out_features, in_features)` and `weight_scale` float32
    `(out_features,)`. Both keep their dtypes when the module is cast.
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
        self.exact_sum = needs_exact_sum(self.weight)
        self.shared_input: SharedInput | None = None
        self.group_index = 0

    def forward(self, x: Tensor) -> Tensor:
        # Keep torch calls few: launching a small layer takes the CPU longer than the GPU takes to run it.
        shape = x.shape
        if not shape or shape[-1] != self.in_features:
            raise EngineError(f"the layer takes {self.in_features} features, not the shape {tuple(shape)}")
        if 0 in shape:
            return x.new_empty(*shape[:-1], self.out_features)
        codes, scales = self.quantize(x) if self.shared_input is None else self.shared_input.get(x, self)
        out = rowwise_matmul(
            codes, scales, self.weight, self.channel_scales(), self.bias, x.dtype, self.exact_sum
        )
        if len(shape) == 3:  # the usual case, written out because slicing a shape is slow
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
        # `.to(dtype)` and `.half()` cast every float tensor. Viewed as integers, these only change device.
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
        # torch would cast an unquantized weight to FP8, and the old scales would then give wrong results.
        weight = state_dict.get(f"{prefix}weight")
        if weight is not None and weight.dtype != FP8_DTYPE:
            raise EngineError(f"{prefix}weight is {weight.dtype}, not FP8: load weights first, then quantize")
        super()._load_from_state_dict(state_dict, prefix, *args)
        self.exact_sum |= needs_exact_sum(self.weight)


class SharedInput:
    """Caches the quantized input of layers that read the same tensor, such as q, k and v.

    Each layer gets the cached result once, and only for the same, unmodified tensor. The cache is dropped
    after the last layer, so no memory is held between steps. Compiled code cannot detect an in-place write,
    so share an input only if the caller makes none.
    """

    def __init__(self, size: int) -> None:
        self._size = size
        self._last: tuple[Tensor, int, tuple[Tensor, Tensor], tuple[int, ...]] | None = None

    def get(self, x: Tensor, layer: RowwiseLinear) -> tuple[Tensor, Tensor]:
        """Return `layer.quantize(x)`, from an earlier layer's call where that is safe."""
        if torch.compiler.is_compiling():
            version = 0
        elif x.is_inference():
            # An inference tensor has no version counter, so an in-place write would go unnoticed.
            return layer.quantize(x)
        else:
            version = x._version
        last = self._last
        if last is not None and last[0] is x and last[1] == version and layer.group_index not in last[3]:
            tokens, used_by = last[2], (*last[3], layer.group_index)
        else:
            tokens, used_by = layer.quantize(x), (layer.group_index,)
        self._last = (x, version, tokens, used_by) if len(used_by) < self._size else None
        return tokens


def share_input(layers: Sequence[RowwiseLinear]) -> None:
    """Make `layers`, when called one after another on one tensor, quantize it once. Results do not change."""
    shared = SharedInput(len(layers))
    for group_index, layer in enumerate(layers):
        layer.shared_input, layer.group_index = shared, group_index
