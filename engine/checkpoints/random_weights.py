"""Seeded random weights, for benchmarking a model without its checkpoint.

They keep activations near 1, as trained weights do, since zeros or NaNs would distort the timings.
"""

import torch
from torch import Tensor

from engine.checkpoints.tensor_specs import BYTES, FP8, ModuleSpec
from engine.quant.fp4 import E8M0_BIAS
from engine.quant.fp8 import FP8_DTYPE, FP8_MAX

_FP8_SPREAD = 64.0
_FP4_SPREAD = 3.0
_LARGEST_ACTIVATION = 32.0


def random_tensors(module: ModuleSpec, dtype: torch.dtype, generator: torch.Generator) -> dict[str, Tensor]:
    """Return the tensors of `module` in the packed layout, on the generator's device."""
    device = generator.device

    def normal(shape: tuple[int, ...], mean: float, spread: float) -> Tensor:
        return torch.empty(shape, dtype=dtype, device=device).normal_(mean, spread, generator=generator)

    def uniform_bytes(shape: tuple[int, ...], low: int, high: int) -> Tensor:
        return torch.randint(low, high, shape, dtype=torch.uint8, device=device, generator=generator)

    tensors = {}
    for key, spec in module.packed.items():
        if key == "weight" and spec.types == BYTES:
            tensor = uniform_bytes(spec.shape, 0, 256)
        elif key == "weight" and spec.types == FP8:
            tensor = normal(spec.shape, 0, _FP8_SPREAD).clamp_(-FP8_MAX, FP8_MAX).to(FP8_DTYPE)
        elif key == "weight" and len(spec.shape) == 1:
            tensor = normal(spec.shape, 0 if "bias" in module.packed else 1, 0.1)
        elif key == "weight":
            tensor = normal(spec.shape, 0, 1 if "embed" in module.name else spec.shape[1] ** -0.5)
        elif key == "group_scales":
            # Scales of at most 1: an E8M0 exponent for experts, and an FP8 value for a dense NVFP4 weight.
            one = E8M0_BIAS if len(spec.shape) == 3 else 0x38
            tensor = uniform_bytes(spec.shape, one - 1, one + 1)
        elif key == "weight_scale":
            weight = module.packed["weight"]
            spread = _FP8_SPREAD if weight.types == FP8 else _FP4_SPREAD * 2**0.5
            tensor = torch.full(spec.shape, weight.shape[-1] ** -0.5 / spread, device=device)
            # Layers that are fused have different scales, which costs some kernels time.
            tensor *= normal((), 1, 0.05)
        elif key.endswith("_scale"):
            tensor = torch.full((), _LARGEST_ACTIVATION / FP8_MAX, device=device)
        else:
            tensor = normal(spec.shape, 0, 0.02)
        tensors[key] = tensor
    return tensors
