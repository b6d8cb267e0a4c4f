"""MXFP4 experts for a few tokens, where each weight is used once and decoding it is the main cost.

Twice an FP4 value is a whole number, so this kernel multiplies in integers, two weights an instruction. Each
group of 32 inputs is first rounded to 16-bit integers, which errs by 2^-16 of the group's largest at most.
Every program routes its own token, which saves a kernel and lets the second projection fetch its weights
while the first still runs. The reference is in `engine.layers.experts`.
"""

# mypy: disable-error-code="no-untyped-def, untyped-decorator, assignment, var-annotated, attr-defined"

import triton
import triton.language as tl
from torch import Tensor

from engine.config.model import Activation
from engine.kernels.activation import empty_result, store_activated
from engine.kernels.primitives import INTERPRETED, launch_options, wait_for_inputs
from engine.kernels.tiles import matvec_tile, power_of_two

# A weight `w` is decoded to the byte `2w + 12`, which is never negative.
_OFFSET = tl.constexpr(12)
_INT16_MAX = tl.constexpr(32767.0)
# Adding this leaves a small float's nearest integer in the low bits.
_ROUNDER, _ROUNDER_BITS = tl.constexpr(1.5 * 2**23), tl.constexpr(0x4B400000)

# $1 is eight weights, and $2 to $5 each hold two inputs. `prmt` looks four nibbles up in a table of eight
# bytes, and gives 0 where the sign bit is set. So one table, which begins with $7, serves the positive
# weights. Another, which begins with $8, serves the negative ones once their sign is flipped.
_MULTIPLY = tl.constexpr("""{
    .reg .b32 codes, flipped, plus, minus;
    xor.b32 flipped, $1, 0x88888888;
    prmt.b32 plus, $7, 0x18141210, $1;
    prmt.b32 minus, $8, 0x00040608, flipped;
    add.u32 plus, plus, minus;
    dp2a.lo.s32.u32 minus, $2, plus, $6;
    dp2a.hi.s32.u32 codes, $3, plus, minus;
    shr.u32 plus, $1, 16;
    shr.u32 flipped, flipped, 16;
    prmt.b32 plus, $7, 0x18141210, plus;
    prmt.b32 minus, $8, 0x00040608, flipped;
    add.u32 plus, plus, minus;
    dp2a.lo.s32.u32 codes, $4, plus, codes;
    dp2a.hi.s32.u32 $0, $5, plus, codes;
}""")


@triton.jit
def _multiply(word, pairs, total, zero):
    """Add the products of a word's four bytes with four pairs of 16-bit inputs, low nibble with low input."""
    if INTERPRETED:
        for place in tl.static_range(8):
            code = word >> 4 * place
            doubled = tl.where(code & 6 == 0, code & 1, (2 + (code & 1)) << (code >> 1 & 3) >> 1)
            weight = tl.where(code & 8 > 0, -doubled, doubled) + _OFFSET
            total += weight * (pairs[place // 2] << 16 * (1 - place % 2) >> 16)
    else:
        operands = [word, pairs[0], pairs[1], pairs[2], pairs[3], total, zero + 0x0F0E0D0C, zero + 0x090A0B0C]
        total = tl.inline_asm_elementwise(_MULTIPLY, "=r,r,r,r,r,r,r,r,r", operands, tl.int32, True, 1)
    return total


@triton.jit
def _split_in_four(x):
    """Return the four slices of `x`, whose last two axes have size 2."""
    even, odd = tl.split(x)
    first, third = tl.split(even)
    second, fourth = tl.split(odd)
    return first, second, third, fourth


@triton.jit
def _round_inputs(x, start, K: tl.constexpr, BLOCK_G: tl.constexpr):
    """Round groups of inputs to 16-bit integers.

    Return the four pairs for each word of weights, what 1 is worth in a sum, and what the offset adds to it.
    """
    places = start + tl.arange(0, BLOCK_G)[:, None] * 32 + tl.arange(0, 16)[None, :]
    # Byte `j` of a group holds weights `j` and `j + 16`, so inputs are paired in the same way.
    low = tl.load(x + places, mask=places < K, other=0.0).to(tl.float32)
    high = tl.load(x + places + 16, mask=places < K, other=0.0).to(tl.float32)
    largest = tl.maximum(tl.max(tl.maximum(low.abs(), high.abs()), 1), 1e-30)
    gain = (_INT16_MAX.value / largest)[:, None]
    low = tl.fma(low, gain, _ROUNDER).to(tl.int32, bitcast=True) - _ROUNDER_BITS
    high = tl.fma(high, gain, _ROUNDER).to(tl.int32, bitcast=True) - _ROUNDER_BITS
    by_word = tl.permute(tl.reshape(low & 0xFFFF | high << 16, (1, BLOCK_G, 2, 2, 2, 2)), (0, 1, 4, 5, 2, 3))
    pairs = [_split_in_four(word) for word in _split_in_four(by_word)]
    return pairs, (largest * (0.5 / _INT16_MAX))[None, :], (tl.sum(low + high, 1) * _OFFSET)[None, :]


@triton.jit
def _round_all_inputs(x, K: tl.constexpr, BLOCK_G: tl.constexpr, STEPS: tl.constexpr):
    inputs = ()
    for step in tl.static_range(STEPS):
        inputs += (_round_inputs(x, step * BLOCK_G * 32, K, BLOCK_G),)
    return inputs


@triton.jit
def _choose_expert(logits, choice, E: tl.constexpr, TOP_K: tl.constexpr, BLOCK_E: tl.constexpr):
    """Return a token's expert of that rank, and its routing weight. A tie goes to the lower index."""
    experts = tl.arange(0, BLOCK_E)
    scores = tl.load(logits + experts, mask=experts < E, other=-float("inf")).to(tl.float32) + 0.0
    # Integers that sort as the scores do. A 16-bit float leaves the low 13 bits free, for the index.
    bits = scores.to(tl.int32, bitcast=True)
    keys = tl.where(bits < 0, bits ^ 0x7FFFE000, bits) | (0x1FFF - experts)
    chosen, own, total, best = 0, 0.0, 0.0, 0.0
    for rank in tl.static_range(TOP_K):
        key = tl.max(keys)
        keys = tl.where(keys == key, -(2**31), keys)
        score = (tl.where(key < 0, key ^ 0x7FFFE000, key) & ~0x1FFF).to(tl.float32, bitcast=True)
        best = score if rank == 0 else best
        weight = tl.exp(score - best)
        total += weight
        chosen, own = tl.where(rank == choice, ~key & 0x1FFF, chosen), tl.where(rank == choice, weight, own)
    # NaN logits may rank below the padding.
    return tl.minimum(chosen, E - 1).to(tl.int64), own / total


@triton.jit
def _fp4_matvec(
    x,
    logits,
    codes,
    group_scales,
    row_scale,
    bias,
    out,
    IS_SECOND: tl.constexpr,
    E: tl.constexpr,
    TOP_K: tl.constexpr,
    N: tl.constexpr,
    K: tl.constexpr,
    ACTIVATION: tl.constexpr,
    BLOCK_E: tl.constexpr,
    BLOCK_N: tl.constexpr,
    BLOCK_G: tl.constexpr,
    EARLY: tl.constexpr,
):
    first, pair = tl.program_id(0) * BLOCK_N, tl.program_id(1)
    # The first projection lets the second start only once the logits are there.
    # Likewise, the router lets the first start only once the token is there.
    GROUPS: tl.constexpr = K // 32
    STEPS: tl.constexpr = (GROUPS + BLOCK_G - 1) // BLOCK_G
    if not IS_SECOND:
        inputs = _round_all_inputs(x + pair // TOP_K * K, K, BLOCK_G, STEPS)
        wait_for_inputs(EARLY, SMALL=False)
    expert, share = _choose_expert(logits + pair // TOP_K * E, pair % TOP_K, E, TOP_K, BLOCK_E)
    columns = first + tl.arange(0, BLOCK_N)
    present = columns < N
    column_scales = tl.load(row_scale + expert * N + columns, mask=present, other=0.0)
    biases = tl.load(bias + expert * N + columns, mask=present, other=0.0).to(tl.float32)
    words = codes.to(tl.pointer_type(tl.int32)) + (expert * N + first) * (K // 8)
    words += tl.minimum(tl.arange(0, BLOCK_N), N - 1 - first)[:, None] * (K // 8)
    group_scales += expert * GROUPS * N + columns[:, None]
    loaded = ()
    for step in tl.static_range(STEPS):
        word, group = step * BLOCK_G * 4 + tl.arange(0, BLOCK_G * 4), step * BLOCK_G + tl.arange(0, BLOCK_G)
        packed = tl.load(words + word, mask=word < GROUPS * 4, eviction_policy="evict_first")
        loaded += (
            (packed, tl.load(group_scales + group * N, mask=(group < GROUPS) & present[:, None], other=0)),
        )
    if IS_SECOND:
        wait_for_inputs(EARLY, SMALL=False)
        inputs = _round_all_inputs(x + pair * K, K, BLOCK_G, STEPS)

    totals = tl.zeros((BLOCK_N, BLOCK_G), tl.float32)
    for step in tl.static_range(STEPS):
        packed, exponents = loaded[step]
        pairs, unit, excess = inputs[step]
        quarters = _split_in_four(tl.reshape(packed, (BLOCK_N, BLOCK_G, 2, 2)))
        sums = tl.broadcast_to(-excess, totals.shape)
        # A zero that ptxas cannot see through, or it would copy a table into a register for every lookup.
        zero = unit.to(tl.int32, bitcast=True) >> 31
        for quarter in tl.static_range(4):
            sums = _multiply(quarters[quarter], pairs[quarter], sums, zero)
        totals += (exponents.to(tl.int32) << 23).to(tl.float32, bitcast=True) * (sums.to(tl.float32) * unit)

    total = tl.sum(totals, 1) * column_scales + biases
    rows = pair + tl.arange(0, 1)
    store_activated(
        out, (total * share if IS_SECOND else total)[None, :], rows, rows >= 0, first, None, N, ACTIVATION
    )


def fp4_matvec_experts(
    x: Tensor,
    logits: Tensor,
    gate_up: dict[str, Tensor],
    down: dict[str, Tensor],
    top_k: int,
    activation: Activation,
    sm: int,
) -> Tensor:
    """Return `[tokens * top_k, hidden]`: each chosen expert's output, times its routing weight.

    `x` and `logits` are contiguous 16-bit floats.
    """
    pairs = len(x) * top_k
    for weights, applied in ((gate_up, activation), (down, Activation.NONE)):
        (experts, n, _), k = weights["weight"].shape, x.shape[1]
        tile, out = matvec_tile(n, k, sm), empty_result(x, pairs, n, x.dtype, applied, None)
        operands = (
            x,
            logits,
            *(weights[key] for key in ("weight", "group_scales", "weight_scale", "bias")),
            out,
        )
        shape = (weights is down, experts, top_k, n, k, applied.value)
        tiling = (power_of_two(experts), tile.n, tile.k // 32)
        _fp4_matvec[triton.cdiv(n, tile.n), pairs](*operands, *shape, *tiling, **launch_options(sm, tile))
        x = out
    return x
