"""Rotary position embedding (RoPE), fused with the write to the KV cache."""

import torch
from torch import Tensor
from torch.nn.functional import rms_norm

from engine.config.rope import Rope
from engine.kernels.forward_batch import ForwardBatch
from engine.kernels.head_norms import HeadNorms
from engine.kernels.kv_cache import LayerKVCache
from engine.quant.fp8 import FP8_DTYPE, to_fp8


def rotation_table(rope: Rope, head_size: int, positions: int, device: torch.device) -> Tensor:
    """Return `[positions, 2, head size]`: the cosine for each element, and the signed sine for its pair."""
    pairs = len(rope.frequencies)
    angles = torch.arange(positions, device=device)[:, None] * torch.tensor(rope.frequencies, device=device)
    cos, sin = angles.cos() * rope.gain, angles.sin() * rope.gain
    unrotated = torch.zeros((positions, head_size - 2 * pairs), device=device)
    return torch.stack([torch.cat([cos, cos, unrotated + 1], 1), torch.cat([-sin, sin, unrotated], 1)], 1)


def reference_rotate_and_cache(
    qkv: Tensor, rotation: Tensor, pairs: int, batch: ForwardBatch, cache: LayerKVCache, norms: HeadNorms
) -> Tensor:
    """Write the batch's rotated keys and its values to the cache, and return its rotated queries."""
    _, kv_heads, page_size, size = cache.keys.shape
    x = qkv.float().view(len(qkv), -1, size)
    if norms.query is not None:
        q, k, v = x.tensor_split([-2 * kv_heads, -kv_heads], 1)
        q, k = rms_norm(q, [size], norms.query, norms.eps), rms_norm(k, [size], norms.key, norms.eps)
        x = torch.cat([q, k, v], 1)
    partners = torch.cat([x[..., pairs : 2 * pairs], x[..., :pairs], x[..., 2 * pairs :]], -1)
    cos, sin = rotation[batch.positions, :, None].unbind(1)
    rotated = x * cos + partners * sin
    pages = cache.page_table[batch.rows, batch.positions // page_size]
    for target, new, scale in (
        (cache.keys, rotated[:, -2 * kv_heads : -kv_heads], cache.key_scale),
        (cache.values, x[:, -kv_heads:], cache.value_scale),
    ):
        stored = to_fp8(new, new.new_tensor(scale)) if target.dtype == FP8_DTYPE else new.to(target.dtype)
        target[pages, :, batch.positions % page_size] = stored
    return rotated[:, : -2 * kv_heads].to(qkv.dtype)
