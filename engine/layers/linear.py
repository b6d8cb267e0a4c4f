"""Linear layers, one for each way that a weight is stored. Their tensors are in the packed layout."""

from abc import ABC, abstractmethod
from collections.abc import Sequence

import torch
from torch import Tensor
from torch.nn import functional

from engine.kernels.rowwise import quantize_tokens, reference_product, rowwise_product
from engine.kernels.support import Kernel
from engine.kernels.tiles import MAX_SKINNY_TOKENS
from engine.layers.activation import apply_activation
from engine.models.config import Activation
from engine.quant.fp4 import round_to_nvfp4, unpack_fp4
from engine.quant.fp8 import FP8_DTYPE, to_fp8
from engine.quant.rowwise import quantize_rows


class Linear(ABC):
    # If set, the layer also takes FP8 codes made with this scale, so that the kernel before it can make them.
    code_scale: float | None = None

    def __call__(
        self, x: Tensor, activation: Activation = Activation.NONE, out_scale: float | None = None
    ) -> Tensor:
        """Return `activation(x @ weight.T + bias)`; with the next layer's `code_scale`, as its FP8 codes."""
        if x.dim() == 2:
            return self._forward(x, activation, out_scale)
        return self._forward(x.reshape(-1, x.shape[-1]), activation, out_scale).view(*x.shape[:-1], -1)

    @abstractmethod
    def _forward(self, x: Tensor, activation: Activation, out_scale: float | None) -> Tensor: ...


class StoredLinear(Linear):
    def __init__(
        self, tensors: dict[str, Tensor], dtype: torch.dtype, kernel: Kernel, sm: int | None
    ) -> None:
        self.tensors, self.dtype, self.kernel, self.sm = tensors, dtype, kernel, sm
        self.weight, self.bias = tensors["weight"], tensors.get("bias")


class DenseLinear(StoredLinear):
    def _forward(self, x: Tensor, activation: Activation, out_scale: float | None) -> Tensor:
        few = len(x) <= MAX_SKINNY_TOKENS and x.element_size() == 2
        if self.sm is None or self.kernel is not Kernel.SKINNY or not few:
            return apply_activation(
                functional.linear(x, self.weight, self.bias), activation, out_scale, self.sm
            )

        from engine.kernels.skinny_product import skinny_product

        return skinny_product(
            x,
            self.weight,
            self.bias,
            sm=self.sm,
            dtype=self.dtype,
            activation=activation,
            out_scale=out_scale,
        )


class Fp8Linear(StoredLinear):
    """FP8 weights and activations: with an `input_scale` static, and without one scaled by token."""

    def __init__(
        self, tensors: dict[str, Tensor], dtype: torch.dtype, kernel: Kernel, sm: int | None
    ) -> None:
        super().__init__(tensors, dtype, kernel, sm)
        # Kernels take a static scale as a number, and folded into the weights' own: a load costs them more.
        self.input_scale = float(tensors["input_scale"]) if "input_scale" in tensors else None
        self.product_scale = tensors["weight_scale"] * (self.input_scale or 1)
        self.code_scale = None if sm is None else self.input_scale

    def _forward(self, x: Tensor, activation: Activation, out_scale: float | None) -> Tensor:
        codes, token_scales = self._quantize(x)
        # Hopper's large products keep 14 bits of a sum, which is plenty for a 16-bit result only.
        skinny = self.dtype == torch.float32 or len(x) <= MAX_SKINNY_TOKENS
        if self.sm is None or self.kernel is not Kernel.SKINNY or not skinny:
            product = reference_product if self.sm is None else rowwise_product
            scales = self.product_scale.new_ones(len(x)) if token_scales is None else token_scales
            y = product(codes, scales, self.weight, self.product_scale, self.bias, self.dtype)
            return apply_activation(y, activation, out_scale, self.sm)

        from engine.kernels.skinny_product import skinny_product

        return skinny_product(
            codes,
            self.weight,
            self.bias,
            sm=self.sm,
            dtype=self.dtype,
            x_scale=token_scales,
            weight_scale=self.product_scale,
            activation=activation,
            out_scale=out_scale,
        )

    def _quantize(self, x: Tensor) -> tuple[Tensor, Tensor | None]:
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
            y = (
                values
                @ unpack_fp4(self.weight, self.tensors["group_scales"]).T
                * self.tensors["weight_scale"]
            )
            y = y if self.bias is None else y + self.bias
            return apply_activation(y.to(self.dtype), activation, out_scale, None)

        from engine.kernels import nvfp4_round
        from engine.kernels.fp4_product import fp4_product

        x = x if scale is None else nvfp4_round.round_to_nvfp4(x, scale, self.sm)
        y = fp4_product(x, self.tensors, sm=self.sm, dtype=self.dtype, x_scale=scale, activation=activation)
        return apply_activation(y, Activation.NONE, out_scale, self.sm)


class JoinedLinear(Linear):
    """Layers with one input that cannot be fused, because they are quantized in different ways."""

    def __init__(self, parts: Sequence[Linear], interleave: bool, sm: int | None) -> None:
        self.parts, self.interleave, self.sm = parts, interleave, sm

    def _forward(self, x: Tensor, activation: Activation, out_scale: float | None) -> Tensor:
        return apply_activation(
            join([part(x) for part in self.parts], 1, self.interleave), activation, out_scale, self.sm
        )


def join(tensors: Sequence[Tensor], dim: int, interleave: bool) -> Tensor:
    if interleave:
        return torch.stack(list(tensors), dim + 1).flatten(dim, dim + 1)
    return torch.cat(list(tensors), dim)
