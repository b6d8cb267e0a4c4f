"""The memory of the paged KV cache. `block_manager.py` decides who uses which page."""

import contextlib
import math
import os
import sys
from collections import Counter
from collections.abc import Callable, Mapping
from itertools import product

import torch
from torch import Tensor

from engine.kernels.kv_cache import LayerKVCache
from engine.models.decoder import Decoder
from engine.runtime.tensor_parallel import TensorParallel

# A page holds 64 tokens: one tile of the attention kernels, and the unit in which prefixes are reused.
PAGE_SIZE = 64
# GPU memory that the cache leaves free, for activations, logits, sampling and CUDA graphs.
_HEADROOM_BYTES = 5e9
# The cache's first size, which leaves room to keep some prefixes.
_FIRST_BYTES = 1e9


class PagedCache:
    """Layers with the same sliding window form a group, and each group has its own page table.

    All groups draw on one pool of pages. A page has a slot for each layer of the largest group, so a layer
    shares its tensor with a layer of every other group. Page 0 and row 0 take what padding writes.
    """

    def __init__(
        self,
        decoder: Decoder,
        rows: int,
        length: int,
        page_size: int = PAGE_SIZE,
        *,
        most_gb: float | None = None,
        parallel: TensorParallel | None = None,
        before_move: Callable[[], None] = lambda: None,
    ) -> None:
        """Make tables for `rows` sequences of up to `length` tokens, and no pages yet.

        `before_move` is called before the tensors get new addresses, which outdates CUDA graphs.
        """
        self._decoder, self.page_size, self.device = decoder, page_size, decoder.embedding.device
        self._parallel, self._before_move = parallel or TensorParallel(), before_move
        group_sizes = Counter(decoder.config.windows)
        self.windows = tuple(group_sizes)
        shape = (len(self.windows), rows + 1, math.ceil(length / page_size / 4) * 4)
        self.page_tables = torch.zeros(shape, dtype=torch.int32, device=self.device)
        self._page_shape = (decoder.kv_heads, page_size, decoder.config.head_size)
        self._slots = [self._new_slot(0) for _ in range(max(group_sizes.values()))]
        self.page_bytes = 2 * len(self._slots) * math.prod(self._page_shape) * decoder.cache_dtype.itemsize
        self.page_limit = int(min((most_gb or math.inf) * 1e9, sys.maxsize) // self.page_bytes)
        self.pages = 0
        self.layers: list[LayerKVCache] = []
        # False once the cache has taken all that it may, since finding that out is slow.
        self.may_grow = True

    def grow(self, pages: int) -> None:
        """Grow to at least `pages`, or as far as the limit and the memory allow.

        It doubles, since growing is slow. If the memory runs out, it keeps its contents and tries half.
        """
        if not self.may_grow:
            return
        affordable = min(self.page_limit, self._least_of_all_processes(self._affordable_pages()))
        wanted = max(pages, 2 * self.pages, int(_FIRST_BYTES // self.page_bytes))
        self.may_grow = wanted < affordable
        # Growing outdates the graphs, so it must bring at least the pages asked for, or a tenth more.
        if affordable < min(pages, 1.1 * self.pages + 1):
            return
        before, after = self.pages, min(wanted, affordable)
        while not self._try_to_resize(after):
            self.may_grow = False
            # Give back what the first slots took, which the steps need for their activations.
            self._try_to_resize(before)
            after //= 2
            if after < max(pages, before + 1):
                break
        torch.cuda.empty_cache()

    def _try_to_resize(self, pages: int) -> bool:
        """Return whether every process now holds so many pages. All must take the same steps afterwards."""
        with contextlib.suppress(torch.OutOfMemoryError):
            self.resize(pages)
        return self._least_of_all_processes(self.pages) >= pages

    def resize(self, pages: int) -> None:
        """Hold pages 1 to `pages`, keeping what is there. After a failure, `self.pages` are still usable."""
        self._before_move()
        self.layers, self.pages = [], min(self.pages, pages)
        try:
            # One slot at a time, so that the old and the new cache need not fit side by side.
            for index, slot in enumerate(self._slots):
                if slot.shape[1] != pages + 1:
                    resized = self._new_slot(pages)
                    resized[:, : self.pages + 1] = slot[:, : self.pages + 1]
                    self._slots[index] = resized
            self.pages = pages
        finally:
            self.layers = self._layer_views()

    def give_every_row_its_pages(self) -> None:
        """Fill the tables with pages of their own, for use without a block manager."""
        groups, rows, width = self.page_tables.shape
        places = list(product(range(groups), range(1, rows), range(width)))
        self.resize(len(places))
        self.assign({place: page for page, place in enumerate(places, 1)})

    def assign(self, pages: Mapping[tuple[int, int, int], int]) -> None:
        """Enter pages into the tables. Each key is a group, a row and a page's index in its sequence."""
        if pages:
            entries = torch.tensor([(*place, page) for place, page in pages.items()], dtype=torch.int32)
            *place, page = to_device(entries, self.device).T
            self.page_tables[tuple(place)] = page

    def _affordable_pages(self) -> int:
        """Return how far the cache could grow now. On a CPU it may take a quarter of the memory."""
        if self.device.type != "cuda":
            return os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE") // 4 // self.page_bytes
        torch.cuda.empty_cache()
        free, _ = torch.cuda.mem_get_info(self.device)
        # While the last slot grows, its old copy is still there.
        room = max(free - _HEADROOM_BYTES, free / 2) - self._slots[0].nbytes
        return self.pages + max(int(room // self.page_bytes), 0)

    def _least_of_all_processes(self, pages: int) -> int:
        """Every process must come to the same size, so that all make the same decisions."""
        sizes = torch.zeros(self._parallel.size, dtype=torch.int64, device=self.device)
        sizes[self._parallel.rank] = pages
        return int(self._parallel.all_reduce(sizes).min())

    def _layer_views(self) -> list[LayerKVCache]:
        free_slots, layers = {window: iter(self._slots) for window in self.windows}, []
        for window, block in zip(self._decoder.config.windows, self._decoder.blocks, strict=True):
            keys, values = next(free_slots[window])
            table, attention = self.page_tables[self.windows.index(window)], block.attention
            layers.append(LayerKVCache(keys, values, table, attention.key_scale, attention.value_scale))
        return layers

    def _new_slot(self, pages: int) -> Tensor:
        shape = (2, pages + 1, *self._page_shape)
        try:
            return torch.empty(shape, dtype=self._decoder.cache_dtype, device=self.device)
        except RuntimeError as error:
            # The CPU's allocator has no error class of its own.
            if "can't allocate memory" in str(error):
                raise torch.OutOfMemoryError(str(error)) from None
            raise


def to_device(tensor: Tensor, device: torch.device) -> Tensor:
    """Copy a host tensor without waiting for the GPU's queue, which needs pinned memory."""
    return (tensor.pin_memory() if device.type == "cuda" else tensor).to(device, non_blocking=True)
