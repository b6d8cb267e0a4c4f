"""What both attention kernels share: finding keys in the paged cache, and the online softmax, in base 2."""

# mypy: disable-error-code="no-untyped-def, untyped-decorator"

import math

import triton
import triton.language as tl

from engine.kernels.primitives import dot, narrow

LOG2_E = math.log2(math.e)
_LOG2_E = tl.constexpr(LOG2_E)
# Lower than any score, but finite, so that a row with no visible key yet does not compute inf - inf.
NO_SCORE = tl.constexpr(-1e30)
_FLOAT16_MAX = tl.constexpr(65504.0)


@triton.jit
def load_queries(pointers, mask, keys):
    """Load queries in the type to which the cached `keys` and values are widened."""
    q = tl.load(pointers, mask=mask, other=0.0)
    if keys.dtype.element_ty == tl.float8e4nv and q.dtype == tl.bfloat16:
        # One instruction converts two FP8 values to float16. Converting to bfloat16 takes five times as long.
        q = tl.clamp(q.to(tl.float32), -_FLOAT16_MAX, _FLOAT16_MAX).to(tl.float16)
    return q


@triton.jit
def block_start(pages, start, kv_head, KV_HEADS: tl.constexpr, PAGE: tl.constexpr):
    """Return where position `start` of a sequence is in the cache, counted in keys."""
    return (tl.load(pages + start // PAGE) * KV_HEADS + kv_head) * PAGE + start % PAGE


@triton.jit
def begin_softmax(sinks, heads, counts_sink):
    """Return each row's initial maximum and sum. A sink counts as a key that has no value vector."""
    top, total = tl.full(heads.shape, NO_SCORE, tl.float32), tl.zeros(heads.shape, tl.float32)
    if sinks is not None:
        top = tl.where(counts_sink, tl.load(sinks + heads).to(tl.float32) * _LOG2_E, top)
        total = tl.where(counts_sink, 1.0, total)
    return top, total


@triton.jit
def attend(q, k, v, visible, scale, top, total, out):
    """Add one block of keys to the online softmax. `visible` is the mask, or None for no mask."""
    k, v = narrow(k, q.dtype), narrow(v, q.dtype)
    scores = dot(q, k.T, tl.zeros((q.shape[0], k.shape[0]), tl.float32))
    if visible is not None:
        scores = tl.where(visible, scores, -float("inf"))
    new_top = tl.maximum(top, tl.max(scores, 1) * scale)
    weights = tl.exp2(scores * scale - new_top[:, None])
    shrink = tl.exp2(top - new_top)
    total = total * shrink + tl.sum(weights, 1)
    return new_top, total, dot(narrow(weights, v.dtype), v, out * shrink[:, None])
