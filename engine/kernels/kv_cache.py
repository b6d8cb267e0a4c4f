"""One layer's paged KV cache, as the attention kernels read it."""

from typing import NamedTuple

from torch import Tensor


class LayerKVCache(NamedTuple):
    # Both `[pages, KV heads, page size, head size]`, in the model's dtype or in FP8. Past a sequence's end,
    # its last page holds whatever was there before, which may be NaN.
    keys: Tensor
    values: Tensor
    # int32 `[rows, pages of the longest sequence]`: the pages that hold each row's sequence, in order.
    # Pages that a sliding window has left behind belong to others, and must not be read.
    page_table: Tensor
    key_scale: float = 1.0
    value_scale: float = 1.0
