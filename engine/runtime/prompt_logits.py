"""The logits at every position of some prompts, which use a cache of their own and no scheduler."""

from collections.abc import Sequence
from itertools import product

import torch
from torch import Tensor

from engine.kernels.forward_batch import ForwardBatch, Span
from engine.layers.rotary import rotation_table
from engine.models.decoder import Decoder
from engine.runtime.paged_cache import PagedCache


def prompt_logits(decoder: Decoder, prompts: Sequence[Sequence[int]], step_tokens: int) -> Tensor:
    """Return float32 `[tokens, vocabulary]`. The prompts run one after another, and reuse the same pages."""
    longest, config = max(map(len, prompts)), decoder.config
    cache = PagedCache(decoder, 1, longest)
    give_every_row_its_pages(cache)
    rotation = rotation_table(config.rope, config.head_size, longest, cache.device)
    logits = []
    for prompt in prompts:
        for past in range(0, len(prompt), step_tokens):
            ids = prompt[past : past + step_tokens]
            batch = ForwardBatch.from_spans([Span(1, len(ids), past)], ids, cache.device)
            logits.append(decoder.head(decoder(batch.ids, batch, cache.layers, rotation)))
    return torch.cat(logits).float()


def give_every_row_its_pages(cache: PagedCache) -> None:
    groups, rows, width = cache.page_tables.shape
    places = list(product(range(groups), range(1, rows), range(width)))
    cache.grow(len(places))
    cache.assign({place: page for page, place in enumerate(places, 1)})
