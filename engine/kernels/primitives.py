"""Helpers that the kernels share: dot products, rounding, and programmatic dependent launch (PDL).

Triton's interpreter silently gets bfloat16 arithmetic and narrowing casts wrong. The `INTERPRETED` branches
compute the same values another way, so that every kernel can be tested on a CPU.
"""

# mypy: disable-error-code="no-untyped-def, untyped-decorator"

import triton
import triton.language as tl

from engine.kernels.support import Feature, kernel_for
from engine.kernels.tiles import Tile
from engine.quant import fp8

INTERPRETED = tl.constexpr(triton.knobs.runtime.interpret)
FP8_MAX = tl.constexpr(fp8.FP8_MAX)
# Hopper accumulates FP8 products with about 14 bits, so add into float32 after this many terms.
_IMPRECISE_TERMS = tl.constexpr(128)


def launch_options(sm: int, tile: Tile) -> dict[str, int]:
    """Return the keyword arguments for launching a kernel that takes `EARLY`, which turns PDL on.

    Such a kernel may start while the previous one still runs. It must call `wait_for_inputs` before it reads
    anything but weights, the batch and the page tables, writes anything, or returns.
    """
    early = kernel_for(Feature.EARLY_LAUNCH, sm) is not None and not INTERPRETED
    return {"EARLY": early, "launch_pdl": early, "num_warps": tile.warps, "num_stages": tile.stages}


@triton.jit
def wait_for_inputs(EARLY: tl.constexpr, SMALL: tl.constexpr = True):
    """Wait for the previous kernel to finish, and allow the next one to launch.

    A small kernel allows that before it waits, and a large one after. So exactly one matmul is queued at a
    time, already fetching its weights, and queued matmuls never crowd the GPU.
    """
    if EARLY:
        if SMALL:
            tl.extra.cuda.gdc_launch_dependents()
        tl.extra.cuda.gdc_wait()
        if not SMALL:
            tl.extra.cuda.gdc_launch_dependents()


@triton.jit
def prefetch(start, size):
    """Prefetch `size` bytes into the L2 cache. `start` and `size` are multiples of 16. Needs SM 90."""
    tl.inline_asm_elementwise(
        """{ .reg .pred first; .reg .u32 thread;
        mov.u32 thread, %tid.x;
        setp.eq.u32 first, thread, 0;
        @first cp.async.bulk.prefetch.L2.global [$1], $2;
        mov.u32 $0, 0; }""",
        "=r,l,r",
        [start.to(tl.int64), size.to(tl.int32)],
        dtype=tl.int32,
        is_pure=False,
        pack=1,
    )


@triton.jit
def dot(a, b, total):
    if INTERPRETED or a.dtype == tl.float32:
        total = tl.dot(a.to(tl.float32), b.to(tl.float32), total, input_precision="ieee")
    elif a.dtype == tl.float8e4nv:
        total = tl.dot(a, b, total, max_num_imprecise_acc=min(_IMPRECISE_TERMS, a.shape[1]))
    else:
        total = tl.dot(a, b, total)
    return total


@triton.jit
def round_to_grid(x, FRACTION_BITS: tl.constexpr, SMALLEST_NORMAL: tl.constexpr):
    """Round float32 to a narrower format, ties to even, by adding and subtracting a large number."""
    binade = (x.to(tl.int32, bitcast=True) & 0x7F800000).to(tl.float32, bitcast=True)
    shift = tl.maximum(binade, SMALLEST_NORMAL) * (1.5 * 2 ** (23 - FRACTION_BITS))
    return (x + shift) - shift


@triton.jit
def round_to_fp8(x):
    """Return the nearest FP8 values, in float32. It needs no FP8 hardware."""
    return round_to_grid(tl.clamp(x, -FP8_MAX, FP8_MAX), 3, 2.0**-6)


@triton.jit
def narrow(x, dtype: tl.constexpr):
    """Cast to `dtype`, rounding to nearest. FP8 saturates."""
    if INTERPRETED:
        x = x.to(tl.float32)
        if dtype == tl.float8e4nv:
            x = round_to_fp8(x)
        elif dtype == tl.bfloat16:
            x = round_to_grid(x, 7, 2.0**-100)
    return x.to(dtype)


@triton.jit
def divide(x, divisor):
    """Divide many values by one divisor, with IEEE rounding, in a fifth of the instructions."""
    if INTERPRETED:
        quotient = x / divisor
    else:
        inverse = tl.div_rn(1.0, divisor)
        quotient = x * inverse
        quotient = tl.fma(tl.fma(-quotient, divisor, x), inverse, quotient)
    return quotient


@triton.jit
def store_result(pointers, values, mask, out_scale):
    """Store float32 values. With an `out_scale`, quantize them to FP8 for the next matmul."""
    if out_scale is not None:
        values = divide(values, out_scale)
    tl.store(pointers, narrow(values, pointers.dtype.element_ty), mask=mask)
