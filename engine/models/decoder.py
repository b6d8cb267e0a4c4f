"""The pre-norm decoder that every family shares."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import torch
from torch import Tensor
from torch.nn import functional

from engine.config.model import ModelConfig
from engine.kernels.forward_batch import ForwardBatch
from engine.kernels.kv_cache import LayerKVCache
from engine.layers.attention import Attention
from engine.layers.experts import Experts
from engine.layers.linear_formats import Linear
from engine.layers.mlp import Mlp
from engine.layers.norm import Norm


@dataclass(frozen=True)
class Block:
    attention_norm: Norm
    attention: Attention
    mlp_norm: Norm
    mlp: Mlp | Experts


@dataclass(frozen=True)
class Decoder:
    config: ModelConfig
    embedding: Tensor
    blocks: list[Block]
    final_norm: Norm
    head: Linear
    # Under tensor parallelism: this process's number of KV heads, and the sum over all processes.
    kv_heads: int
    all_reduce: Callable[[Tensor], Tensor]
    cache_dtype: torch.dtype

    def __call__(
        self, tokens: Tensor, batch: ForwardBatch, cache: Sequence[LayerKVCache], rotation: Tensor
    ) -> Tensor:
        """Add `tokens` to the cache and return their final hidden states, which `head` turns into logits."""
        residual, update = functional.embedding(tokens, self.embedding), None
        for block, layer_cache in zip(self.blocks, cache, strict=True):
            residual, x = block.attention_norm(residual, update, block.attention.qkv.fp8_input_scale)
            update = self.all_reduce(block.attention(x, batch, layer_cache, rotation).unsqueeze(1))
            residual, x = block.mlp_norm(residual, update, block.mlp.fp8_input_scale)
            update = self.all_reduce(block.mlp(x))
        return self.final_norm(residual, update, None)[1]
