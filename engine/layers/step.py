"""One pass through the decoder: which tokens of which sequences it holds, packed with no padding."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import torch
from torch import Tensor


class Span(NamedTuple):
    """A sequence's run of new tokens."""

    row: int  # in the cache
    offset: int  # of its first token in the step
    length: int
    past: int  # how many of its tokens the cache already holds


@dataclass(frozen=True)
class Step:
    # For each token, its position in its sequence and that sequence's row in the cache.
    positions: Tensor
    rows: Tensor
    # In rising rows. A decode step has none: its token `i` continues row `i`, at a place on the device.
    spans: tuple[Span, ...] = ()
    span_table: Tensor | None = None

    @classmethod
    def of_spans(cls, spans: Sequence[Span], device: torch.device) -> "Step":
        positions = torch.cat([torch.arange(span.past, span.past + span.length) for span in spans])
        rows = torch.cat([torch.full((span.length,), span.row) for span in spans])
        table = torch.tensor(spans, dtype=torch.int32)
        return cls(positions.to(device), rows.to(device), tuple(spans), table.to(device))


def split_prompts(lengths: Sequence[int], most_tokens: int) -> Iterator[list[Span]]:
    """Cut prompts into steps of at most `most_tokens`, which bounds the memory that activations take."""
    spans: list[Span] = []
    used = 0
    for row, length in enumerate(lengths):
        past = 0
        while past < length:
            spans.append(Span(row, used, min(length - past, most_tokens - used), past))
            past, used = past + spans[-1].length, used + spans[-1].length
            if used == most_tokens:
                yield spans
                spans, used = [], 0
    if spans:
        yield spans
