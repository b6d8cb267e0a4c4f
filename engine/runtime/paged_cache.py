"""The memory of the paged KV cache. `block_manager.py` decides who uses which page."""

import math
import os
from collections import Counter
from collections.abc import Mapping

import torch
from torch import Tensor

from engine.kernels.kv_cache import LayerKVCache
from engine.models.decoder import Decoder

# A page holds 64 tokens: one tile of the attention kernels, and the unit in which prefixes are reused.
PAGE_SIZE = 64
# GPU memory that the cache leaves free, for activations, logits, sampling and CUDA graphs.
_HEADROOM_BYTES = 5e9


class PagedCache:
    """Layers with the same sliding window form a group, and each group has its own page table.

    All groups draw on one pool of pages. A page has a slot for each layer of the largest group, so a layer
    shares its tensor with a layer of every other group. Page 0 and row 0 take what padding writes.
    """

    def __init__(self, decoder: Decoder, rows: int, length: int, page_size: int = PAGE_SIZE) -> None:
        """Make tables for `rows` sequences of up to `length` tokens, and no pages yet."""
        self._decoder, self.page_size, self.device = decoder, page_size, decoder.embedding.device
        group_sizes = Counter(decoder.config.windows)
        self.windows = tuple(group_sizes)
        shape = (len(self.windows), rows + 1, math.ceil(length / page_size / 4) * 4)
        self.page_tables = torch.zeros(shape, dtype=torch.int32, device=self.device)
        self._page_shape = (decoder.kv_heads, page_size, decoder.config.head_size)
        self._slots = [self._new_slot(0) for _ in range(max(group_sizes.values()))]
        self.page_bytes = 2 * len(self._slots) * math.prod(self._page_shape) * decoder.cache_dtype.itemsize
        self.pages = 0
        self.layers: list[LayerKVCache] = []

    def grow(self, pages: int) -> None:
        """Hold pages 1 to `pages`, keeping what is there. The tensors move, which outdates CUDA graphs."""
        self.layers = []
        # One slot at a time, so that the old and the new cache need not fit side by side.
        for index in range(len(self._slots)):
            larger = self._new_slot(pages)
            larger[:, : self.pages + 1] = self._slots[index]
            self._slots[index] = larger
        self.pages = pages
        free_slots = {window: iter(self._slots) for window in self.windows}
        for window, block in zip(self._decoder.config.windows, self._decoder.blocks, strict=True):
            keys, values = next(free_slots[window])
            table, attention = self.page_tables[self.windows.index(window)], block.attention
            self.layers.append(LayerKVCache(keys, values, table, attention.key_scale, attention.value_scale))

    def most_pages(self) -> int:
        """Return how far the cache could grow now. On a CPU it may take a quarter of the memory."""
        if self.device.type != "cuda":
            return os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE") // 4 // self.page_bytes
        torch.cuda.empty_cache()
        free, _ = torch.cuda.mem_get_info(self.device)
        # While the last slot grows, its old copy is still there.
        room = max(free - _HEADROOM_BYTES, free / 2) - self._slots[0].nbytes
        return self.pages + max(int(room // self.page_bytes), 0)

    def assign(self, pages: Mapping[tuple[int, int, int], int]) -> None:
        """Enter pages into the tables. Each key is a group, a row and a page's index in its sequence."""
        if pages:
            entries = torch.tensor([(*place, page) for place, page in pages.items()], dtype=torch.int32)
            *place, page = to_device(entries, self.device).T
            self.page_tables[tuple(place)] = page

    def _new_slot(self, pages: int) -> Tensor:
        shape = (2, pages + 1, *self._page_shape)
        return torch.empty(shape, dtype=self._decoder.cache_dtype, device=self.device)


def to_device(tensor: Tensor, device: torch.device) -> Tensor:
    """Copy a host tensor without waiting for the GPU's queue, which needs pinned memory."""
    return (tensor.pin_memory() if device.type == "cuda" else tensor).to(device, non_blocking=True)
