"""The KV cache: the keys and values of a batch of sequences, as the attention kernels read them."""

from dataclasses import dataclass
from typing import NamedTuple

import torch
from torch import Tensor


class LayerKVCache(NamedTuple):
    # Both `[sequences, KV heads, capacity, head size]`, in the model's dtype or in FP8.
    keys: Tensor
    values: Tensor
    key_scale: float = 1.0
    value_scale: float = 1.0


@dataclass(frozen=True)
class KVCache:
    layers: list[LayerKVCache]
    # The RoPE cosines and sines for every position of the cache.
    rotation: Tensor
    # The one tensor that all the layers are views of.
    memory: Tensor

    def clear(self) -> None:
        """Zero the cache. Prefill reads whole blocks, and a NaN from an earlier request times 0 is NaN."""
        self.memory.view(torch.uint8).zero_()
