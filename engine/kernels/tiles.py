"""Tile sizes. They come from this table, so that no call ever waits for an autotuner.

The sizes for SM 90 are what `benchmarks/engine/tune.py` found on an H100 and an H200. Other SMs get sizes
that fit the smallest shared memory, and that nobody has timed.
"""

from typing import NamedTuple


class Tile(NamedTuple):
    m: int = 1
    n: int = 1
    k: int = 1
    warps: int = 4
    stages: int = 1
    # Whether the weights are the product's left operand, which Hopper can take from registers.
    swap: bool = False
    # Whether a program asks the L2 cache for its weights while the kernel before it still runs.
    prefetch: bool = False


# A kernel, the tokens that it is tuned for, and two numbers for the shape.
Site = tuple[str, int, int, int]

# Where a published model's shape does better than the rules below, on SM 90.
TUNED: dict[Site, Tile] = {
    ("fp8", 1, 3072, 3072): Tile(1, 2, 1024, 2, prefetch=True),
    ("fp8", 1, 9216, 3072): Tile(1, 4, 1024, 2),
    ("fp8", 1, 3072, 9216): Tile(1, 2, 2048, 4),
    ("fp8", 32, 5120, 3072): Tile(32, 32, 256, 4, 4),
    ("fp8", 32, 3072, 3072): Tile(32, 64, 256, 4, 6, swap=True),
    ("fp8", 32, 9216, 3072): Tile(32, 64, 256, 4, 6, swap=True),
    ("dense", 1, 5120, 2880): Tile(1, 2, 1024, 4, prefetch=True),
    ("dense", 1, 2880, 4096): Tile(1, 4, 512, 2, 3),
    ("dense", 1, 32, 2880): Tile(1, 2, 1024, 4, 3, prefetch=True),
    ("dense", 1, 128, 2880): Tile(1, 2, 1024, 4, 3, prefetch=True),
    ("dense", 32, 5120, 2880): Tile(32, 64, 128, 4, 6, swap=True),
    ("dense", 32, 2880, 4096): Tile(32, 64, 128, 4, 6, swap=True),
    ("fp4", 1, 5760, 2880): Tile(16, 64, 256, 4, 5),
    ("fp4", 8, 5760, 2880): Tile(16, 64, 128, 2, 5, swap=True),
    ("decode", 1, 64, 128): Tile(n=128, k=128, warps=4, stages=3),
    ("decode", 32, 64, 128): Tile(n=128, k=128, warps=4, stages=3),
    ("decode", 32, 64, 0): Tile(n=128, k=256, warps=4, stages=3),
    ("prefill", 0, 64, 0): Tile(128, 64, warps=8, stages=3),
    ("prefill", 0, 64, 128): Tile(64, 32, warps=4, stages=3),
}

# The most tokens that `skinny_product` is chosen for. Beyond it, arithmetic counts for more than bandwidth.
MAX_SKINNY_TOKENS = 64


def power_of_two(n: int, least: int = 1) -> int:
    """Return the smallest power of two that is no less than `n` or `least`."""
    return max(1 << (n - 1).bit_length(), least)


def skinny_tile(tokens: int, n: int, k: int, element_size: int, exact: bool, sm: int) -> Tile:
    """An `exact` tile is too small for Hopper's fastest instruction, which drops low bits of FP8 sums."""
    m = 1 if tokens == 1 else power_of_two(min(tokens, 32 if exact else MAX_SKINNY_TOKENS), 16)
    if m == 1:
        rule = Tile(1, 2, 1024, 2 * element_size)
    elif sm != 90 or exact:
        return Tile(m, 32, 256 // element_size, 4, 3)
    elif element_size == 1 and n < 4096:
        rule = Tile(m, 32, 256, 4, 4)
    else:
        rule = Tile(m, 64, 256 // element_size, 4, 4, swap=True)
    return _tuned(("fp8" if element_size == 1 else "dense", m, n, k), rule, sm)


def fp4_tile(rows: int, experts: int, n: int, k: int, element_size: int, sm: int) -> Tile:
    each = rows / experts
    if element_size == 4:
        return Tile(16, 32, 64, 4, 2)
    if sm != 90 or element_size == 1:
        return Tile(16, 64, 128, 4, 4) if each <= 16 else Tile(64, 128, 64, 4, 3)
    if rows <= 4:
        tokens, rule = 1, Tile(16, 32, 256, 2, 5, swap=True)
    elif each <= 8:
        tokens, rule = 8, Tile(16, 64, 256, 4, 3)
    elif each <= 32:
        tokens, rule = 32, Tile(32, 128, 128, 4, 3, swap=True)
    elif each <= 128:
        tokens, rule = 128, Tile(64, 128, 128, 4, 3, swap=True)
    else:
        tokens, rule = 512, Tile(128, 256, 128, 8, 3)
    return _tuned(("fp4", tokens, n, k), rule, sm)


def prefill_tile(head_size: int, window: int, element_size: int, sm: int) -> Tile:
    if element_size == 4 or head_size > 128:
        return Tile(32, 16, warps=4, stages=2)
    rule = Tile(64, 64, warps=4, stages=3) if sm == 90 else Tile(64, 32, warps=4, stages=2)
    return _tuned(("prefill", 0, head_size, window), rule, sm)


def decode_tile(batch: int, head_size: int, window: int, element_size: int, sm: int) -> Tile:
    """Its `k` is the fewest keys that are worth a split of their own."""
    if element_size == 4 or head_size > 128:
        return Tile(n=16, k=64, warps=4, stages=2)
    # A large batch fills the GPU without splits.
    rule = (
        Tile(n=64, k=256, warps=4, stages=3 if sm == 90 else 2)
        if batch > 16
        else Tile(n=64, k=64, warps=4, stages=2)
    )
    return _tuned(("decode", power_of_two(batch), head_size, window), rule, sm)


def _tuned(site: Site, rule: Tile, sm: int) -> Tile:
    return TUNED.get(site, rule) if sm == 90 else rule
