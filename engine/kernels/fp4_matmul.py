"""A matmul with packed FP4 weights: dense NVFP4, or MXFP4 experts as W4A16 or W4A8.

Weights are decoded in registers to the input's dtype, so FP8 inputs use the FP8 tensor cores.
`engine.quant.fp4` describes the layout. The references are in `engine.layers.linear_formats` and `.experts`.
"""

# mypy: disable-error-code="no-untyped-def, untyped-decorator"

from typing import NamedTuple

import torch
import triton
import triton.language as tl
from torch import Tensor

from engine.config.model import Activation
from engine.kernels.activation import empty_result, store_activated
from engine.kernels.primitives import INTERPRETED, dot, launch_options, narrow, wait_for_inputs
from engine.kernels.tiles import fp4_tile, power_of_two
from engine.quant.fp4 import MXFP4_GROUP, W4A8_GAIN

_MXFP4_GROUP, _W4A8_GAIN = tl.constexpr(MXFP4_GROUP), tl.constexpr(W4A8_GAIN)
# `_decode` handles scales up to 2, and an FP8 scale can be 448. The epilogue undoes this factor.
_NVFP4_LOSS = tl.constexpr(2.0**-8)


def _decoding(halves: int) -> str:
    """Return the PTX that decodes 2 or 4 bytes. Its operands: low nibbles, high nibbles, bytes, scales.

    A nibble times 0x1040, masked, has its sign and magnitude in bfloat16's bit positions, where it reads as
    its value times 2^-126. Each instruction handles two values.
    """
    text = "{ .reg .b32 bytes, pair, low, high, zero; mov.b32 zero, 0x80008000;"
    text += "mov.b32 bytes, $4;" if halves == 2 else "cvt.u32.u16 bytes, $2;"
    for half, selector in enumerate((0x4140, 0x4342)[:halves]):
        scales = 2 * halves + 1 + half
        text += f"""
        prmt.b32 pair, bytes, 0, {selector};
        and.b32 low, pair, 0x000F000F; mul.lo.u32 low, low, 0x1040; and.b32 low, low, 0x81C081C0;
        and.b32 high, pair, 0x00F000F0; mul.lo.u32 high, high, 0x104; and.b32 high, high, 0x81C081C0;
        fma.rn.bf16x2 ${half}, low, ${scales}, zero;
        fma.rn.bf16x2 ${halves + half}, high, ${scales}, zero;"""
    return text + "}"


_DECODE_TWO, _DECODE_FOUR = tl.constexpr(_decoding(1)), tl.constexpr(_decoding(2))


class Routes(NamedTuple):
    """The (token, choice) pairs routed to each expert. Pair `p` is choice `p % k` of token `p // k`."""

    counts: Tensor  # int32 [E]
    members: Tensor  # int32 [E, tokens]: each expert's pairs, then uninitialized memory
    shares: Tensor  # float32 [tokens, k]: the routing weights


@triton.jit
def _from_bfloat16_bits(bits):
    return (bits << 16).to(tl.float32, bitcast=True)


@triton.jit
def _decode(codes, scale_bytes, GROUP: tl.constexpr, dtype: tl.constexpr, PACK: tl.constexpr):
    """Return the values of the low and of the high nibbles of `codes`, `[N, K/2]`, times their scales."""
    # Multiply the scales by 2^126, to cancel the 2^-126 of the decoded nibbles.
    if GROUP == _MXFP4_GROUP:
        scales = _from_bfloat16_bits((scale_bytes.to(tl.int32) + 126) << 7)
    else:
        scales = _from_bfloat16_bits(scale_bytes.to(tl.int32) << 4) * 2.0**120 * (2.0**126 * _NVFP4_LOSS)
    if not INTERPRETED:
        scales = (scales.to(tl.int32, bitcast=True) >> 16).to(tl.int16)
    scales = tl.broadcast_to(scales[:, :, None], (scales.shape[0], scales.shape[1], GROUP // 2))
    scales = tl.reshape(scales, codes.shape)
    if INTERPRETED:
        low = _from_bfloat16_bits((codes.to(tl.int32) & 0x0F) * 0x1040 & 0x81C0) * scales
        high = _from_bfloat16_bits((codes.to(tl.int32) & 0xF0) * 0x104 & 0x81C0) * scales
    else:
        text: tl.constexpr = _DECODE_TWO if PACK == 2 else _DECODE_FOUR
        operands: tl.constexpr = "=r,=r,h,r" if PACK == 2 else "=r,=r,=r,=r,r,r,r"
        low, high = tl.inline_asm_elementwise(text, operands, [codes, scales], (tl.bfloat16,) * 2, True, PACK)
    if dtype == tl.float8e4nv:
        low, high = low.to(tl.float32) * _W4A8_GAIN, high.to(tl.float32) * _W4A8_GAIN
    return narrow(low, dtype), narrow(high, dtype)


@triton.jit
def _dot_from_registers(low, high, inputs, total, GROUP: tl.constexpr):
    """Add the weights times `inputs.T`, with Hopper's instruction that reads the weights from registers."""
    # This only renames registers.
    halves = tl.reshape(tl.join(low, high), (low.shape[0], inputs.shape[1] // GROUP, GROUP // 2, 2))
    weights = tl.reshape(tl.permute(halves, (0, 1, 3, 2)), (low.shape[0], inputs.shape[1]))
    total = dot(weights, inputs.T, total)
    if not INTERPRETED:
        # Using the sum makes Triton wait for it. Otherwise Triton 3.6 decodes the next weights into registers
        # that the instruction is still reading, and some tiles give wrong sums.
        total = tl.inline_asm_elementwise("", "=r,0", [total], tl.float32, True, 1)
    return total


@triton.jit
def _multiply(
    inputs,
    inside,
    codes,
    group_scales,
    columns,
    N: tl.constexpr,
    K: tl.constexpr,
    GROUP: tl.constexpr,
    BLOCK_K: tl.constexpr,
    SWAP: tl.constexpr,
    FROM_REGISTERS: tl.constexpr,
    SCALES_PER_LOAD: tl.constexpr,
):
    """Return the rows that start at `inputs`, masked by `inside`, times one expert's `columns`."""
    # With whole steps, the masks along K fold away.
    present, is_whole = columns[:, None] < N, K % BLOCK_K == 0
    byte, group = tl.arange(0, BLOCK_K // 2)[None, :], tl.arange(0, BLOCK_K // GROUP)[None, :]
    if FROM_REGISTERS:
        depth = tl.arange(0, BLOCK_K)[None, :]
    else:
        depth = byte // (GROUP // 2) * GROUP + byte % (GROUP // 2)
    inputs += depth
    codes += columns.to(tl.int64)[:, None] * (K // 2) + byte
    if SCALES_PER_LOAD == 4:
        group_scales = group_scales.to(tl.pointer_type(tl.int32))
    STRIDE: tl.constexpr = N // SCALES_PER_LOAD
    group_scales += group * STRIDE + columns[:, None] // SCALES_PER_LOAD

    BLOCK_M: tl.constexpr = inside.shape[0]
    BLOCK_N: tl.constexpr = columns.shape[0]
    total = tl.zeros((BLOCK_N, BLOCK_M) if SWAP else (BLOCK_M, BLOCK_N), tl.float32)
    for step in range(tl.cdiv(K, BLOCK_K)):
        left = (byte < K // 2 - step * (BLOCK_K // 2)) | is_whole
        packed = tl.load(codes + step * (BLOCK_K // 2), mask=present & left, other=0)
        groups = step * (BLOCK_K // GROUP)
        groups_left = (groups + group < K // GROUP) | is_whole
        scales = tl.load(group_scales + groups * STRIDE, mask=present & groups_left, other=0)
        if SCALES_PER_LOAD == 4:
            scales = (scales >> columns[:, None] % 4 * 8) & 0xFF
        # Hopper's instruction gives each thread its weights two bytes at a time, and the others four.
        low, high = _decode(packed, scales, GROUP, inputs.dtype.element_ty, 2 if FROM_REGISTERS else 4)
        if FROM_REGISTERS:
            wanted = inside[:, None] & ((depth < K - step * BLOCK_K) | is_whole)
            values = tl.load(inputs + step * BLOCK_K, mask=wanted, other=0.0)
            total = _dot_from_registers(low, high, values, total, GROUP)
        else:
            wanted = inside[:, None] & left
            x_low = tl.load(inputs + step * BLOCK_K, mask=wanted, other=0.0)
            x_high = tl.load(inputs + step * BLOCK_K + GROUP // 2, mask=wanted, other=0.0)
            if SWAP:
                total = dot(high, x_high.T, dot(low, x_low.T, total))
            else:
                total = dot(x_high, high.T, dot(x_low, low.T, total))
    return total.T if SWAP else total


@triton.jit
def _rows_at(places, members, offset, mask):
    """Return the rows of the result that are at `places` in an expert's list."""
    return places if members is None else tl.load(members + offset + places, mask=mask, other=0)


@triton.jit(do_not_specialize=["M"])
def _fp4_matmul(
    x,
    x_scale,
    codes,
    group_scales,
    row_scale,
    bias,
    out,
    counts,
    members,
    shares,
    M,
    X_SCALE_STRIDE: tl.constexpr,
    PAIRS_PER_INPUT: tl.constexpr,
    E: tl.constexpr,
    N: tl.constexpr,
    K: tl.constexpr,
    GROUP: tl.constexpr,
    ACTIVATION: tl.constexpr,
    BLOCK_E: tl.constexpr,
    BLOCK_M: tl.constexpr,
    BLOCK_N: tl.constexpr,
    BLOCK_K: tl.constexpr,
    HALVINGS: tl.constexpr,
    SWAP: tl.constexpr,
    FROM_REGISTERS: tl.constexpr,
    SCALES_PER_LOAD: tl.constexpr,
    EARLY: tl.constexpr,
):
    wait_for_inputs(EARLY, SMALL=False)
    block = tl.program_id(0) // tl.cdiv(N, BLOCK_N)
    first = tl.program_id(0) % tl.cdiv(N, BLOCK_N) * BLOCK_N
    if counts is None:
        expert, start, count = tl.zeros((), tl.int64), block * BLOCK_M, M
    else:
        # Each expert gets whole blocks. The grid is sized for the worst case, to avoid a host sync.
        experts = tl.arange(0, BLOCK_E)
        sizes = tl.load(counts + experts, mask=experts < E, other=0)
        blocks = tl.cdiv(sizes, BLOCK_M)
        before = tl.cumsum(blocks) <= block
        expert = tl.sum(before.to(tl.int32)).to(tl.int64)
        if expert >= E:
            return
        start, count = (block - tl.sum(tl.where(before, blocks, 0))) * BLOCK_M, tl.load(counts + expert)

    columns = first + tl.arange(0, BLOCK_N)
    codes += expert * N * (K // 2)
    group_scales += expert * N * (K // GROUP)
    halvings = 0
    for halved in tl.static_range(1, HALVINGS + 1):
        halvings += (count - start <= BLOCK_M >> halved).to(tl.int32)
    for halved in tl.static_range(HALVINGS + 1):
        # An expert's last block may have few rows, and takes the smallest tile that holds them.
        if halvings == halved:
            places = start + tl.arange(0, BLOCK_M >> halved)
            inside = places < count
            sources = _rows_at(places, members, expert * M, places < M) // PAIRS_PER_INPUT
            inputs = x + sources.to(tl.int64)[:, None] * K
            total = _multiply(
                inputs,
                inside,
                codes,
                group_scales,
                columns,
                N,
                K,
                GROUP,
                BLOCK_K,
                SWAP,
                FROM_REGISTERS,
                SCALES_PER_LOAD,
            )
            # Load the rows again, rather than hold them in registers throughout the loop.
            rows = _rows_at(places, members, expert * M, inside)
            channels, present = expert * N + columns, columns < N
            column_scales = tl.load(row_scale + channels, mask=present, other=0.0)
            if GROUP != _MXFP4_GROUP:
                column_scales /= _NVFP4_LOSS
            if x.dtype.element_ty == tl.float8e4nv:
                column_scales /= _W4A8_GAIN
            total *= column_scales[None, :]
            if x_scale is not None:
                own_scales = x_scale + rows // PAIRS_PER_INPUT * X_SCALE_STRIDE
                total *= tl.load(own_scales, mask=inside, other=0.0)[:, None]
            if bias is not None:
                total += tl.load(bias + channels, mask=present, other=0.0).to(tl.float32)[None, :]
            if shares is not None:
                total *= tl.load(shares + rows, mask=inside, other=0.0)[:, None]
            store_activated(out, total, rows, inside, first, None, N, ACTIVATION)


def fp4_matmul(
    x: Tensor,
    weights: dict[str, Tensor],
    *,
    sm: int,
    dtype: torch.dtype,
    x_scale: Tensor | None = None,
    routes: Routes | None = None,
    apply_shares: bool = False,
    activation: Activation = Activation.NONE,
) -> Tensor:
    """Return `activation(x @ weights.T * x_scale + bias)`. `x_scale` is a scalar, or one for each row.

    With `routes`, the result has a row for each pair, computed by that pair's expert, and `x` has a row for
    each token or for each pair. `apply_shares` multiplies each row by its routing weight.
    """
    codes, group_scales = weights["weight"], weights["group_scales"]
    n, k = codes.shape[-2], x.shape[1]
    if routes is None:
        experts, tokens, rows = 1, x.shape[0], x.shape[0]
        routing: tuple[Tensor | None, ...] = (None, None, None)
    else:
        (experts, tokens), rows = routes.members.shape, routes.shares.numel()
        routing = (routes.counts, routes.members, routes.shares if apply_shares else None)
    tile = fp4_tile(rows, experts, n, k, x.element_size(), sm)
    # In the worst case, every expert's last block holds a single pair.
    used = min(experts, rows)
    blocks = used + (rows - used) // tile.m
    out = empty_result(x, rows, n, dtype, activation, None)
    operands = (
        x.contiguous(),
        x_scale,
        codes,
        group_scales,
        weights["weight_scale"],
        weights.get("bias"),
        out,
    )
    inputs = (tokens, 0 if x_scale is None else x_scale.dim(), rows // x.shape[0])
    group = k // group_scales.shape[-2]
    shape = (experts, n, k, group, activation.value)
    tiling = (power_of_two(experts), tile.m, tile.n, tile.k, tile.halvings, tile.swap)
    # Hopper's instruction takes 64 rows of weights, and four warps.
    from_registers = sm == 90 and tile.swap and tile.n >= 64 and tile.warps >= 4 and x.element_size() == 2
    # Triton fetches ahead only 4 bytes a thread or more. With fewer scales, load the word around each.
    has_few_scales = tile.n * tile.k // group < 4 * 32 * tile.warps
    method = (from_registers, 4 if from_registers and has_few_scales and n % 4 == 0 else 1)
    options = {**launch_options(sm, tile), "maxnreg": tile.registers}
    _fp4_matmul[(blocks * triton.cdiv(n, tile.n),)](
        *operands, *routing, *inputs, *shape, *tiling, *method, **options
    )
    return out
