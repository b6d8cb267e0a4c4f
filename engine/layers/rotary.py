"""Rotary position embedding, and the writing of the cache that goes with it."""

import torch
from torch import Tensor

from engine.layers.cache import LayerCache
from engine.layers.step import Step
from engine.models.rope import Rope
from engine.quant.fp8 import FP8_DTYPE, to_fp8


def rotation_table(rope: Rope, head_size: int, positions: int, device: torch.device) -> Tensor:
    """Return `[positions, 2, head size]`: what multiplies each element, and what multiplies its partner."""
    pairs = len(rope.frequencies)
    angles = torch.arange(positions, device=device)[:, None] * torch.tensor(rope.frequencies, device=device)
    cos, sin = angles.cos() * rope.gain, angles.sin() * rope.gain
    unturned = torch.zeros((positions, head_size - 2 * pairs), device=device)
    return torch.stack([torch.cat([cos, cos, unturned + 1], 1), torch.cat([-sin, sin, unturned], 1)], 1)


def reference_rotate_and_cache(
    qkv: Tensor, rotation: Tensor, pairs: int, step: Step, cache: LayerCache
) -> Tensor:
    """Write the step's rotated keys and its values to the cache, and return its rotated queries."""
    _, kv_heads, _, size = cache.keys.shape
    x = qkv.float().view(len(qkv), -1, size)
    partners = torch.cat([x[..., pairs : 2 * pairs], x[..., :pairs], x[..., 2 * pairs :]], -1)
    cos, sin = rotation[step.positions, :, None].unbind(1)
    rotated = x * cos + partners * sin
    for target, new, scale in (
        (cache.keys, rotated[:, -2 * kv_heads : -kv_heads], cache.key_scale),
        (cache.values, x[:, -kv_heads:], cache.value_scale),
    ):
        stored = to_fp8(new, new.new_tensor(scale)) if target.dtype == FP8_DTYPE else new.to(target.dtype)
        target[step.rows, :, step.positions] = stored
    return rotated[:, : -2 * kv_heads].to(qkv.dtype)
