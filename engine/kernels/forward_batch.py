"""Describes the tokens of one forward pass, which are packed with no padding."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import torch
from torch import Tensor


class Span(NamedTuple):
    """Consecutive new tokens of one sequence."""

    row: int  # the sequence's row in the KV cache
    offset: int  # the index of its first token in the batch
    length: int
    past: int  # how many of its tokens the cache already holds


@dataclass(frozen=True)
class ForwardBatch:
    # For each token, its position in its sequence and that sequence's row in the cache.
    positions: Tensor
    rows: Tensor
    # Sorted by row. Empty for decode, where token `i` continues row `i` at `positions[i]`.
    spans: tuple[Span, ...] = ()
    span_table: Tensor | None = None

    @classmethod
    def from_spans(cls, spans: Sequence[Span], device: torch.device) -> "ForwardBatch":
        positions = torch.cat([torch.arange(span.past, span.past + span.length) for span in spans])
        rows = torch.cat([torch.full((span.length,), span.row) for span in spans])
        table = torch.tensor(spans, dtype=torch.int32)
        return cls(positions.to(device), rows.to(device), tuple(spans), table.to(device))


def chunk_prompts(lengths: Sequence[int], max_tokens: int) -> Iterator[list[Span]]:
    """Split prompts into batches of at most `max_tokens`, which bounds the memory for activations."""
    spans: list[Span] = []
    used = 0
    for row, length in enumerate(lengths):
        past = 0
        while past < length:
            spans.append(Span(row, used, min(length - past, max_tokens - used), past))
            past, used = past + spans[-1].length, used + spans[-1].length
            if used == max_tokens:
                yield spans
                spans, used = [], 0
    if spans:
        yield spans
