"""The norms that Qwen3 applies to each query and key head, as the rotary kernel takes them."""

from typing import NamedTuple

from torch import Tensor


class HeadNorms(NamedTuple):
    # The float32 gains of an RMSNorm, `[head size]`. Both are None in a model without these norms.
    query: Tensor | None = None
    key: Tensor | None = None
    eps: float = 0.0
