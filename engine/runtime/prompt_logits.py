"""The logits at every position of some prompts, which use a cache of their own and no scheduler."""

from collections.abc import Sequence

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
    cache.give_every_row_its_pages()
    rotation = rotation_table(config.rope, config.head_size, longest, cache.device)
    logits = []
    for prompt in prompts:
        for past in range(0, len(prompt), step_tokens):
            ids = prompt[past : past + step_tokens]
            batch = ForwardBatch.from_spans([Span(1, len(ids), past)], ids, cache.device)
            logits.append(decoder.head(decoder(batch.ids, batch, cache.layers, rotation)))
    return torch.cat(logits).float()
