"""Tile sizes, from fixed rules and a table, so that no call waits for an autotuner.

`benchmarks/engine/tune.py` found the sizes for SM 90 on an H100 and an H200. Other SMs get untuned sizes that
fit the smallest shared memory.
"""

from typing import NamedTuple


class Tile(NamedTuple):
    m: int = 1
    n: int = 1
    k: int = 1
    warps: int = 4
    stages: int = 1
    # Whether the weights are the left operand, which Hopper can read from registers.
    swap: bool = False
    # Whether to prefetch the weights or the keys into the L2 cache while the previous kernel still runs.
    prefetch: bool = False
    # How many tiles of weights to load into registers meanwhile.
    preload: int = 0
    # How many times `m` may be halved for the last rows of an expert.
    halvings: int = 0
    # The most registers for a thread, so that more programs run side by side.
    registers: int | None = None


# The kernel, the number of tokens, and then N and K for a matmul, or head size and window for attention.
TileKey = tuple[str, int, int, int]

# Tiles that beat the rules below on SM 90, for the shapes of published models.
TUNED: dict[TileKey, Tile] = {
    ("fp8", 1, 5120, 3072): Tile(1, 4, 1024, 2, preload=2),
    ("fp8", 1, 3072, 3072): Tile(1, 2, 4096, 8, prefetch=True),
    ("fp8", 1, 9216, 3072): Tile(1, 4, 1024, 2, preload=2),
    ("fp8", 1, 3072, 9216): Tile(1, 4, 4096, 8, preload=9),
    ("fp8", 32, 5120, 3072): Tile(32, 64, 256, 4, 6, swap=True),
    ("fp8", 32, 3072, 3072): Tile(32, 64, 256, 4, 6, swap=True),
    ("fp8", 32, 9216, 3072): Tile(32, 64, 256, 4, 6, swap=True),
    ("dense", 1, 5120, 2880): Tile(1, 4, 1024, 4, preload=2),
    ("dense", 1, 2880, 4096): Tile(1, 2, 2048, 8, preload=9),
    ("dense", 1, 32, 2880): Tile(1, 4, 1024, 4, preload=9),
    ("dense", 1, 128, 2880): Tile(1, 4, 1024, 4, preload=9),
    ("dense", 32, 5120, 2880): Tile(32, 64, 128, 4, 6, swap=True),
    ("dense", 32, 2880, 4096): Tile(32, 64, 128, 4, 6, swap=True),
    ("fp4", 1, 5760, 2880): Tile(16, 64, 256, 4, 5),
    ("fp4", 8, 5760, 2880): Tile(8, 64, 256, 2, 3, swap=True),
    ("fp4", 8, 2880, 2880): Tile(8, 64, 256, 2, 3, swap=True),
    ("matvec", 1, 2880, 2880): Tile(1, 32, 1024, 4),
    ("decode", 1, 128, 0): Tile(n=32, k=32, warps=4, stages=2, prefetch=True),
    ("decode", 32, 128, 0): Tile(n=64, k=256, warps=2, stages=3),
    ("decode", 64, 128, 0): Tile(n=16, k=128, warps=1, stages=5),
    ("decode", 128, 128, 0): Tile(n=16, k=128, warps=1, stages=5),
    ("decode", 128, 64, 0): Tile(n=32, k=128, warps=1, stages=5),
    ("prefill", 0, 64, 0): Tile(128, 64, warps=8, stages=5),
    ("prefill", 0, 64, 128): Tile(64, 32, warps=4, stages=3),
}

# The most tokens for `skinny_matmul`. With more, a matmul is limited by compute rather than bandwidth.
MAX_SKINNY_TOKENS = 64
# The most tokens for `fp4_matvec`. It reads an expert again for each token that chooses it.
MAX_MATVEC_TOKENS = 2


def power_of_two(n: int, least: int = 1) -> int:
    """Return the smallest power of two that is no less than `n` or `least`."""
    return max(1 << (n - 1).bit_length(), least)


def skinny_tile(tokens: int, n: int, k: int, element_size: int, exact: bool, sm: int) -> Tile:
    """With `exact`, use a tile too small for Hopper's fastest FP8 instruction, which loses precision."""
    m = 1 if tokens == 1 else power_of_two(min(tokens, 32 if exact else MAX_SKINNY_TOKENS), 16)
    if m == 1:
        default = Tile(1, 2, 1024, 2 * element_size)
    elif sm != 90 or exact:
        return Tile(m, 32, 256 // element_size, 4, 3)
    elif element_size == 1 and n < 4096:
        default = Tile(m, 32, 256, 4, 4)
    else:
        default = Tile(m, 64, 256 // element_size, 4, 4, swap=True)
    return _tuned(("fp8" if element_size == 1 else "dense", m, n, k), default, sm)


def fp4_tile(rows: int, experts: int, n: int, k: int, element_size: int, sm: int) -> Tile:
    rows_per_expert = rows / experts
    if element_size == 4:
        return Tile(16, 32, 64, 4, 2)
    if sm != 90 or element_size == 1:
        return Tile(16, 64, 128, 4, 4) if rows_per_expert <= 16 else Tile(64, 128, 64, 4, 3)
    if rows <= 4:
        tokens, default = 1, Tile(16, 32, 256, 2, 5, swap=True)
    elif rows_per_expert <= 8:
        tokens, default = 8, Tile(16, 64, 256, 4, 3)
    elif rows_per_expert <= 24:
        tokens, default = 32, Tile(32, 128, 128, 4, 3, swap=True)
    elif rows_per_expert <= 96:
        tokens, default = 64, Tile(64, 128, 64, 4, 4, swap=True, halvings=1)
    else:
        # Two programs fit side by side, so that one multiplies while the other decodes.
        tokens, default = 128, Tile(128, 128, 64, 8, 4, swap=True, halvings=2, registers=128)
    return _tuned(("fp4", tokens, n, k), default, sm)


def matvec_tile(n: int, k: int, sm: int) -> Tile:
    return _tuned(("matvec", 1, n, k), Tile(1, 16, 1024, 2), sm)


def prefill_tile(head_size: int, window: int, element_size: int, sm: int) -> Tile:
    if element_size == 4 or head_size > 128:
        return Tile(32, 16, warps=4, stages=2)
    default = Tile(64, 64, warps=4, stages=3) if sm == 90 else Tile(64, 32, warps=4, stages=2)
    return _tuned(("prefill", 0, head_size, window), default, sm)


def decode_tile(batch: int, head_size: int, window: int, element_size: int, sm: int) -> Tile:
    """The tile's `k` is the fewest keys for which another split is worthwhile."""
    if element_size == 4 or head_size > 128:
        return Tile(n=16, k=64, warps=4, stages=2)
    # A large batch fills the GPU with programs of one warp, which never wait for each other.
    if batch > 16:
        default = Tile(n=32, k=256 if window else 128, warps=1, stages=3)
    else:
        default = Tile(n=64, k=64, warps=4, stages=2, prefetch=True)
    return _tuned(("decode", min(power_of_two(batch), 128), head_size, window), default, sm)


def _tuned(key: TileKey, default: Tile, sm: int) -> Tile:
    return TUNED.get(key, default) if sm == 90 else default
