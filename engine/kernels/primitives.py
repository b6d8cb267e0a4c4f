"""What the kernels share: products, rounding and early launch.

Triton's interpreter gets bfloat16 arithmetic and narrowing casts wrong without saying so. The functions here
give it another way to the same values, so that every kernel can be checked on a CPU.
"""

# mypy: disable-error-code="no-untyped-def, untyped-decorator"

import triton
import triton.language as tl

from engine.kernels.support import Feature, kernel_for
from engine.kernels.tiles import Tile
from engine.quant import fp8

INTERPRETED = tl.constexpr(triton.knobs.runtime.interpret)
FP8_MAX = tl.constexpr(fp8.FP8_MAX)
# Hopper keeps about 14 bits of a running FP8 sum, so it is moved to float32 after this many terms.
_IMPRECISE_TERMS = tl.constexpr(128)


def launch_options(sm: int, tile: Tile) -> dict[str, int]:
    """Return the keyword arguments for launching a kernel that takes `EARLY`.

    Such a kernel may start while the one before it still runs. It must call `wait_for_inputs` before it
    reads anything but weights, writes anything, or returns.
    """
    early = kernel_for(Feature.EARLY_LAUNCH, sm) is not None and not INTERPRETED
    return {"EARLY": early, "launch_pdl": early, "num_warps": tile.warps, "num_stages": tile.stages}


@triton.jit
def wait_for_inputs(EARLY: tl.constexpr, SMALL: tl.constexpr = True):
    """Wait for the kernel before, and let the next one start.

    A small kernel lets it start at once, and a large one only when its own turn has come. So one product is
    always waiting, with its weights on their way, and never more than one takes up room.
    """
    if EARLY:
        if SMALL:
            tl.extra.cuda.gdc_launch_dependents()
        tl.extra.cuda.gdc_wait()
        if not SMALL:
            tl.extra.cuda.gdc_launch_dependents()


@triton.jit
def prefetch(start, size):
    """Have one thread ask the L2 cache for `size` bytes. Both are multiples of 16. From SM 90."""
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
    """Round float32 to a shorter format's values, ties to even, by adding and taking away a large number."""
    binade = (x.to(tl.int32, bitcast=True) & 0x7F800000).to(tl.float32, bitcast=True)
    shift = tl.maximum(binade, SMALLEST_NORMAL) * (1.5 * 2 ** (23 - FRACTION_BITS))
    return (x + shift) - shift


@triton.jit
def round_to_fp8(x):
    """Return the nearest FP8 values, in float32. It needs no FP8 hardware."""
    return round_to_grid(tl.clamp(x, -FP8_MAX, FP8_MAX), 3, 2.0**-6)


@triton.jit
def narrow(x, dtype: tl.constexpr):
    """Cast to `dtype`, to the nearest. FP8 saturates."""
    if INTERPRETED:
        x = x.to(tl.float32)
        if dtype == tl.float8e4nv:
            x = round_to_fp8(x)
        elif dtype == tl.bfloat16:
            x = round_to_grid(x, 7, 2.0**-100)
    return x.to(dtype)


@triton.jit
def divide(x, divisor):
    """Divide many values by one, rounding as IEEE division does, in a fifth of its instructions."""
    if INTERPRETED:
        quotient = x / divisor
    else:
        inverse = tl.div_rn(1.0, divisor)
        quotient = x * inverse
        quotient = tl.fma(tl.fma(-quotient, divisor, x), inverse, quotient)
    return quotient


@triton.jit
def store_result(pointers, values, mask, out_scale):
    """Store float32 values; with an `out_scale`, as the FP8 codes that the next product takes."""
    if out_scale is not None:
        values = divide(values, out_scale)
    tl.store(pointers, narrow(values, pointers.dtype.element_ty), mask=mask)
