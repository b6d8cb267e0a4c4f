"""Tile sizes. They come from this table, so that no call ever waits for an autotuner.

The entries for SM 90 are the best that `benchmarks/engine/tune.py` found on an H100. Other SMs get sizes that
fit the smallest shared memory, and that nobody has timed.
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


# The most tokens that `skinny_product` takes. Beyond it, arithmetic counts for more than bandwidth.
MAX_SKINNY_TOKENS = 64


def power_of_two(n: int, least: int = 1) -> int:
    """Return the smallest power of two that is no less than `n` or `least`."""
    return max(1 << (n - 1).bit_length(), least)


def skinny_tile(tokens: int, n: int, k: int, element_size: int, sm: int) -> Tile:
    if tokens == 1:
        return Tile(1, 8, min(1024, power_of_two(k)), 4, 1)
    return Tile(power_of_two(tokens, 16), 32, 256 // element_size, 4, 3)


def fp4_tile(tokens: int, element_size: int, sm: int) -> Tile:
    """`tokens` is how many an expert gets on average."""
    if element_size == 4:
        return Tile(16, 32, 64, 4, 2)
    if tokens <= 16:
        return Tile(16, 64, 128, 4, 4)
    return Tile(64, 128, 64, 4, 3)


def prefill_tile(head_size: int, window: int, element_size: int, sm: int) -> Tile:
    if element_size == 4 or head_size > 128:
        return Tile(32, 16, warps=4, stages=2)
    if sm == 90:
        return Tile(64, 64, warps=4, stages=3)
    return Tile(64, 32, warps=4, stages=2)


def decode_tile(head_size: int, element_size: int, sm: int) -> Tile:
    if element_size == 4 or head_size > 128:
        return Tile(n=16, warps=4, stages=2)
    return Tile(n=64, warps=4, stages=2)
