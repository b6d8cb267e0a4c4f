"""Seeded inputs for the kernels' tests."""

import pytest
import torch

from engine.runtime.devices import resolve_device, sm_of

# Relative L2 error against a wider reference. A 16-bit result is rounded once, by 0.0017 in bfloat16.
LIMITS = {torch.float32: 1e-5, torch.bfloat16: 4e-3, torch.float16: 6e-4}
# Two results that differ in the last place may round to neighbouring FP8 codes, but seldom.
FP8_CODE_LIMIT = 0.02
every_dtype = pytest.mark.parametrize("dtype", LIMITS, ids=lambda dtype: str(dtype).removeprefix("torch."))


def sm_for(device):
    """The SM whose tiles a test uses. The interpreter takes Hopper's, which are the tuned ones."""
    return sm_of(resolve_device(device)) or 90


class RandomTensors:
    def __init__(self, device, seed=0):
        self.device, self.generator = device, torch.Generator(device).manual_seed(seed)

    def normal(self, *shape, dtype=torch.float32, spread=1.0):
        return torch.randn(shape, device=self.device, generator=self.generator).mul_(spread).to(dtype)

    def bytes(self, *shape, low=0, high=256):
        return torch.randint(
            low, high, shape, dtype=torch.uint8, device=self.device, generator=self.generator
        )

    def scalar(self, value):
        return torch.tensor(value, device=self.device)
