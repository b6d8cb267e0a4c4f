"""Describes the tokens of one forward pass: first one for each decoding sequence, then pieces of prompts.

The kernels read all that changes between passes from the device, so one CUDA graph serves a whole shape.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy
import torch
from torch import Tensor

# The most spans of several tokens in one pass.
MAX_PREFILLS = 64


class Span(NamedTuple):
    """Consecutive new tokens of one sequence."""

    row: int  # the sequence's row in the page tables
    length: int
    past: int  # how many of its tokens the cache already holds


class BatchShape(NamedTuple):
    """The sizes that decide how kernels are launched. Each may be larger than the batch needs."""

    tokens: int
    # The spans of one token.
    decodes: int
    has_prefills: bool

    @classmethod
    def of(cls, spans: Sequence[Span]) -> "BatchShape":
        decodes = sum(span.length == 1 for span in spans)
        return cls(sum(span.length for span in spans), decodes, decodes < len(spans))


@dataclass(frozen=True)
class ForwardBatch:
    shape: BatchShape
    # For each token: its id, its position in its sequence and that sequence's row. Padding is all zeros.
    ids: Tensor
    positions: Tensor
    rows: Tensor
    # For each span of several tokens: its row, the index of its first token, its length and its past.
    # `[MAX_PREFILLS, 4]`, filled up with zeros. The tokens before the first one are the decoded ones.
    prefills: Tensor | None

    @classmethod
    def from_spans(cls, spans: Sequence[Span], ids: Sequence[int], device: torch.device) -> "ForwardBatch":
        shape = BatchShape.of(spans)
        return cls.view(pack(spans, ids, shape).to(device), shape)

    @classmethod
    def view(cls, packed: Tensor, shape: BatchShape) -> "ForwardBatch":
        """Return a batch that shares its memory with what `pack` returned, or with a copy of that."""
        prefills = packed[: 4 * MAX_PREFILLS].view(-1, 4) if shape.has_prefills else None
        ids, positions, rows = packed[4 * MAX_PREFILLS :].view(3, -1)[:, : shape.tokens]
        return cls(shape, ids, positions, rows, prefills)


def pack(spans: Sequence[Span], ids: Sequence[int], shape: BatchShape) -> Tensor:
    """Return a batch as one int32 tensor, for one copy to the device. Spans of one token must come first."""
    rows, lengths, pasts = numpy.array(spans, numpy.int32).T
    offsets = lengths.cumsum() - lengths
    prefills = numpy.stack([rows, offsets, lengths, pasts], 1)[lengths > 1].flatten()
    packed = numpy.zeros(4 * MAX_PREFILLS + 3 * _aligned(shape.tokens), numpy.int32)
    packed[: 4 * MAX_PREFILLS][: len(prefills)] = prefills
    positions = numpy.arange(len(ids)) + (pasts - offsets).repeat(lengths)
    packed[4 * MAX_PREFILLS :].reshape(3, -1)[:, : len(ids)] = ids, positions, rows.repeat(lengths)
    return torch.from_numpy(packed)


def _aligned(count: int) -> int:
    """Round up to 16 bytes, since Triton compiles a kernel again for a pointer with another alignment."""
    return -(-count // 4) * 4
