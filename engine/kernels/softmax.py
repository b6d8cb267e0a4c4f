"""The running softmax that both attention kernels keep, in base 2."""

# mypy: disable-error-code="no-untyped-def, untyped-decorator"

import math

import triton
import triton.language as tl

from engine.kernels.primitives import dot, narrow

LOG2_E = math.log2(math.e)
_LOG2_E = tl.constexpr(LOG2_E)
# Below any score, and finite, so that a row that has seen no key yet subtracts no infinity from another.
NO_SCORE = tl.constexpr(-1e30)


@triton.jit
def begin_softmax(sinks, heads, counts_sink):
    """Return each row's largest score and its sum of weights before any key: a sink is a valueless key."""
    top, total = tl.full(heads.shape, NO_SCORE, tl.float32), tl.zeros(heads.shape, tl.float32)
    if sinks is not None:
        top = tl.where(counts_sink, tl.load(sinks + heads).to(tl.float32) * _LOG2_E, top)
        total = tl.where(counts_sink, 1.0, total)
    return top, total


@triton.jit
def attend(q, k, v, visible, scale, top, total, out):
    """Take one more block of keys into the running softmax. `visible` is None if every row sees them all."""
    scores = dot(q, k.T, tl.zeros((q.shape[0], k.shape[0]), tl.float32))
    if visible is not None:
        scores = tl.where(visible, scores, -float("inf"))
    new_top = tl.maximum(top, tl.max(scores, 1) * scale)
    weights = tl.exp2(scores * scale - new_top[:, None])
    shrink = tl.exp2(top - new_top)
    total = total * shrink + tl.sum(weights, 1)
    return new_top, total, dot(narrow(weights, v.dtype), v, out * shrink[:, None])
