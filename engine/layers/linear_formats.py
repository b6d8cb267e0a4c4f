"""Linear layers, one class for each weight format. Their tensors are in the packed layout."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional

from engine.config.model import Activation
from engine.kernels.rowwise import needs_exact_sum, quantize_tokens, reference_matmul, rowwise_matmul
from engine.kernels.support import Kernel
from engine.kernels.tensorwise import MAX_TENSORWISE_TOKENS, TensorwiseScales, tensorwise_matmul
from engine.kernels.tiles import MAX_SKINNY_TOKENS
from engine.layers.activation import apply_activation
from engine.quant.fp4 import round_to_nvfp4, unpack_fp4
from engine.quant.fp8 import FP8_DTYPE, to_fp8
from engine.quant.rowwise import quantize_rows


class Linear(ABC):
    # If set, the layer also accepts input already quantized with this scale by the previous kernel.
    fp8_input_scale: float | None = None

    def __call__(
        self, x: Tensor, activation: Activation = Activation.NONE, out_scale: float | None = None
    ) -> Tensor:
        """Return `activation(x @ weight.T + bias)`, quantized to FP8 with `out_scale` if that is given."""
        if x.dim() == 2:
            return self._forward(x, activation, out_scale)
        return self._forward(x.reshape(-1, x.shape[-1]), activation, out_scale).view(*x.shape[:-1], -1)

    @abstractmethod
    def _forward(self, x: Tensor, activation: Activation, out_scale: float | None) -> Tensor: ...


@dataclass(eq=False)
class StoredLinear(Linear):
    tensors: dict[str, Tensor]
    dtype: torch.dtype
    kernel: Kernel
    sm: int | None

    def __post_init__(self) -> None:
        self.weight, self.bias = self.tensors["weight"], self.tensors.get("bias")

    def _skinny_matmul(self, x: Tensor, activation: Activation, **scales: Any) -> Tensor:
        from engine.kernels.skinny_matmul import skinny_matmul

        assert self.sm is not None
        return skinny_matmul(
            x, self.weight, self.bias, sm=self.sm, dtype=self.dtype, activation=activation, **scales
        )


class DenseLinear(StoredLinear):
    def _forward(self, x: Tensor, activation: Activation, out_scale: float | None) -> Tensor:
        if self.kernel is Kernel.SKINNY and len(x) <= MAX_SKINNY_TOKENS and x.element_size() == 2:
            return self._skinny_matmul(x, activation, out_scale=out_scale)
        return apply_activation(functional.linear(x, self.weight, self.bias), activation, out_scale, self.sm)


@dataclass(eq=False)
class Fp8Linear(StoredLinear):
    """FP8 weights and activations. Inputs use the static `input_scale`, or else a scale for each token."""

    # Inputs are clamped to this magnitude first, so that an outlier cannot round the rest of its token to 0.
    input_limit: float | None = None

    def __post_init__(self) -> None:
        super().__post_init__()
        # Pass a static scale as a Python number, folded into the weight scales, to save the kernels a load.
        self.input_scale = float(self.tensors["input_scale"]) if "input_scale" in self.tensors else None
        self.matmul_scale = self.tensors["weight_scale"] * (self.input_scale or 1)
        self.fp8_input_scale = None if self.sm is None else self.input_scale
        self.exact_sum = self.sm is not None and needs_exact_sum(self.weight)
        is_tensorwise = self.input_scale is not None and self.sm is not None and self.dtype == torch.bfloat16
        self.tensorwise = TensorwiseScales.of(self.weight, self.matmul_scale) if is_tensorwise else None

    def _forward(self, x: Tensor, activation: Activation, out_scale: float | None) -> Tensor:
        codes, token_scales = self._quantize(x)
        # On Hopper, large FP8 matmuls accumulate with 14 bits, which is enough only for a 16-bit result.
        if self.kernel is Kernel.SKINNY and (len(x) <= MAX_SKINNY_TOKENS or self.dtype == torch.float32):
            return self._skinny_matmul(
                codes, activation, x_scale=token_scales, weight_scale=self.matmul_scale, out_scale=out_scale
            )
        if self.tensorwise and MAX_SKINNY_TOKENS < len(x) <= MAX_TENSORWISE_TOKENS:
            y = tensorwise_matmul(codes, self.weight, self.tensorwise, self.exact_sum)
            return apply_activation(y, activation, out_scale, self.sm, self.tensorwise.columns, self.bias)
        scales = self.matmul_scale.new_ones(len(x)) if token_scales is None else token_scales
        operands = (codes, scales, self.weight, self.matmul_scale, self.bias, self.dtype)
        y = reference_matmul(*operands) if self.sm is None else rowwise_matmul(*operands, self.exact_sum)
        return apply_activation(y, activation, out_scale, self.sm)

    def _quantize(self, x: Tensor) -> tuple[Tensor, Tensor | None]:
        if self.input_limit is not None:
            limit = min(self.input_limit, torch.finfo(x.dtype).max)
            x = x.clamp(-limit, limit)
        if self.input_scale is None:
            return quantize_rows(x) if self.sm is None else quantize_tokens(x)
        if self.sm is None:
            return to_fp8(x, self.input_scale), None
        if x.dtype != FP8_DTYPE:
            x = apply_activation(x, Activation.NONE, self.input_scale, self.sm)
        return x, None


class Nvfp4Linear(StoredLinear):
    """NVFP4 weights. With an `input_scale`, activations are rounded to NVFP4 too."""

    def _forward(self, x: Tensor, activation: Activation, out_scale: float | None) -> Tensor:
        scale = self.tensors.get("input_scale")
        if self.sm is None:
            values = x.float() if scale is None else round_to_nvfp4(x, scale).float() * scale
            weight = unpack_fp4(self.weight, self.tensors["group_scales"])
            y = values @ weight.T * self.tensors["weight_scale"]
            y = y if self.bias is None else y + self.bias
            return apply_activation(y.to(self.dtype), activation, out_scale, None)

        from engine.kernels import nvfp4_round
        from engine.kernels.fp4_matmul import fp4_matmul

        x = x if scale is None else nvfp4_round.round_to_nvfp4(x, scale, self.sm)
        y = fp4_matmul(x, self.tensors, sm=self.sm, dtype=self.dtype, x_scale=scale, activation=activation)
        return apply_activation(y, Activation.NONE, out_scale, self.sm)


class UnfusedLinear(Linear):
    """Layers with the same input that cannot be fused, because they are quantized differently."""

    def __init__(self, parts: Sequence[Linear], interleave: bool, sm: int | None) -> None:
        self.parts, self.interleave, self.sm = parts, interleave, sm

    def _forward(self, x: Tensor, activation: Activation, out_scale: float | None) -> Tensor:
        y = join([part(x) for part in self.parts], 1, self.interleave)
        return apply_activation(y, activation, out_scale, self.sm)


def join(tensors: Sequence[Tensor], dim: int, interleave: bool) -> Tensor:
    if interleave:
        return torch.stack(list(tensors), dim + 1).flatten(dim, dim + 1)
    return torch.cat(list(tensors), dim)
