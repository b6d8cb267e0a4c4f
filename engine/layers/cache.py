"""The keys and values of a batch of sequences."""

from dataclasses import dataclass
from typing import NamedTuple

import torch
from torch import Tensor


class LayerCache(NamedTuple):
    # Both `[sequences, KV heads, capacity, head size]`, in the model's dtype or in FP8.
    keys: Tensor
    values: Tensor
    key_scale: float = 1.0
    value_scale: float = 1.0


@dataclass(frozen=True)
class Cache:
    layers: list[LayerCache]
    # `engine.layers.rotary.rotation_table`, for as many positions as the cache holds.
    rotation: Tensor
    # The one tensor that all the layers are views of.
    memory: Tensor

    def clear(self) -> None:
        """Prefill reads whole blocks, and a NaN left by an earlier request would survive a weight of zero."""
        self.memory.view(torch.uint8).zero_()
