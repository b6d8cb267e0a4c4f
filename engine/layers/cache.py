"""The keys and values of a batch of sequences."""

from dataclasses import dataclass
from typing import NamedTuple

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

    @property
    def nbytes(self) -> int:
        return sum(layer.keys.nbytes + layer.values.nbytes for layer in self.layers)
