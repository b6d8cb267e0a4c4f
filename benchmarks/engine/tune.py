"""Times candidate tiles inside the real models, for the table in `engine/kernels/tiles.py`.

    python -m benchmarks.engine.tune [CASE_GLOB ...] [--json FILE]

A case is one step of a few layers at a published shape. Candidates are compiled and checked in parallel.
Then each kernel in turn tries them all and keeps its best, since a kernel's time depends on its neighbours.
"""

import argparse
import json
import multiprocessing
from collections.abc import Callable, Iterator
from concurrent.futures import ProcessPoolExecutor
from dataclasses import replace
from fnmatch import fnmatchcase
from functools import lru_cache
from itertools import product
from pathlib import Path

import torch
from torch import Tensor

from benchmarks.engine.timing import SHAPES, gpu_seconds
from engine.checkpoints.checkpoint import Checkpoint
from engine.kernels import tiles
from engine.kernels.forward_batch import ForwardBatch, Span
from engine.kernels.tiles import Tile, TileKey
from engine.layers.rotary import rotation_table
from engine.runtime.devices import resolve_device, sm_of
from engine.runtime.kernel_plan import PlanOptions, make_plan
from engine.runtime.loader import load_decoder
from engine.runtime.paged_cache import PagedCache
from engine.runtime.tensor_parallel import TensorParallel

# Enough that no layer finds its weights still in the L2 cache.
LAYERS = 4
CASES = [
    f"{model}:{work}"
    for model in ("nemotron-mini-4b", "gpt-oss-20b")
    for work in ("decode-1", "decode-32", "decode-160", "decode-1024", "prefill-4096")
]


class Table(dict[TileKey, Tile]):
    """The engine's table of tiles, which also records the tile returned for each key."""

    def __init__(self) -> None:
        super().__init__(tiles.TUNED)
        self.used: dict[TileKey, Tile] = {}

    def get(self, key: TileKey, default: Tile) -> Tile:
        self.used[key] = super().get(key, default)
        return self.used[key]


TABLE = tiles.TUNED = Table()


def candidates(key: TileKey) -> Iterator[Tile]:
    kernel, tokens, _, _ = key
    size = 1 if kernel == "fp8" else 2
    if kernel == "prefill":
        for (m, warps), n, stages in product(((64, 4), (128, 8)), (32, 64), (2, 3, 5)):
            yield Tile(m, n, warps=warps, stages=stages)
    elif kernel == "decode" and tokens == 1:
        for (n, keys), warps in product(((32, 32), (64, 64), (64, 128), (64, 256), (64, 512)), (4, 8)):
            yield Tile(n=n, k=keys, warps=warps, stages=2 if n == keys else 5, prefetch=True)
    elif kernel == "decode":
        for (n, warps), stages, keys in product(((16, 1), (32, 1), (64, 2)), (3, 5), (128, 256)):
            yield Tile(n=n, k=keys, warps=warps, stages=stages)
    elif kernel == "matvec":
        for n, warps in (
            (4, 1),
            (8, 1),
            (8, 2),
            (8, 4),
            (16, 2),
            (16, 4),
            (16, 8),
            (32, 4),
            (32, 8),
            (64, 8),
        ):
            yield Tile(1, n, 1024, warps)
    elif kernel == "fp4" and tokens <= 8:
        shapes = ((32, 2), (64, 2), (128, 4), (64, 4))
        for m, (n, warps), (k, stages) in product((8, 16), shapes, ((128, 4), (256, 3))):
            yield Tile(m, n, k, warps, stages, swap=True)
    elif kernel == "fp4":
        shapes = ((64, 4, None), (128, 4, None), (128, 8, 128), (256, 8, None))
        for m, (n, warps, registers), (k, stages) in product(
            (tokens, 2 * tokens), shapes, ((64, 4), (128, 3))
        ):
            if m * n <= warps * 16 * (registers or 256):
                yield Tile(m, n, k, warps, stages, swap=True, halvings=min(m // 64, 2), registers=registers)
    elif tokens == 1:
        for n, warps, preload in product((2, 4, 8), (2, 4, 8), (0, 2, 9)):
            if n * key[3] * size <= warps * 20_000:
                yield Tile(1, n, 512 * warps // size, warps, prefetch=not preload, preload=preload)
    else:
        for (n, swap), (width, stages) in product(((32, False), (64, True)), ((256, 4), (256, 6), (512, 4))):
            yield Tile(tokens, n, width // size, 4, stages, swap)


@lru_cache(maxsize=1)
def step_of(case: str) -> Callable[[], Tensor]:
    model, work = case.split(":")
    count, device = int(work.split("-")[1]), resolve_device("cuda")
    source = Checkpoint.open(SHAPES / model)
    source = replace(
        source, config=replace(source.config, windows=source.config.windows[:LAYERS], vocab_size=4096)
    )
    plan = make_plan(source.quant, sm_of(device), PlanOptions())
    decoder = load_decoder(source, plan, source.dtype, device, TensorParallel(), random_weights=True)
    context, spread = (192, 0) if count <= 32 else (900, 200)
    is_prefill = work.startswith("prefill")
    spans = (
        [Span(1, count, 0)]
        if is_prefill
        else [Span(row + 1, 1, context + spread * (row % 7 - 3)) for row in range(count)]
    )
    cache = PagedCache(decoder, len(spans), 4096)
    cache.give_every_row_its_pages()
    for layer in cache.layers:
        for stored in (layer.keys, layer.values):
            stored.copy_(torch.randn(stored.shape, dtype=source.dtype, device=device))
    rotation = rotation_table(source.config.rope, source.config.head_size, 4096, device)
    batch = ForwardBatch.from_spans(spans, range(count), device)
    return lambda: decoder(batch.ids, batch, cache.layers, rotation)


def keys_of(case: str) -> dict[TileKey, Tile]:
    TABLE.used = {}
    step_of(case)()
    return TABLE.used


def check_candidate(case: str, key: TileKey, tile: Tile) -> str | None:
    """Compile a candidate into Triton's cache, and return what is wrong with it, or None."""
    before = dict(TABLE)
    try:
        want = step_of(case)().float()
        TABLE[key] = tile
        error = ((step_of(case)().float() - want).norm() / want.norm()).item()
    except Exception as failure:  # One failed candidate must not stop the others.
        return f"{type(failure).__name__}: {str(failure)[-120:]}"
    finally:
        TABLE.clear()
        TABLE.update(before)
    # A different summation order changes FP8 rounding and routing, so only gross errors are caught here.
    return None if error < 0.3 else f"differs from the table's tile by {error:.2g}"


def time_with(case: str, key: TileKey, tile: Tile) -> float:
    TABLE[key] = tile
    return round(gpu_seconds(step_of(case)) / LAYERS * 1e6, 2)


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("globs", nargs="*", default=["*"], help=f"of: {', '.join(CASES)}")
    parser.add_argument(
        "--json", type=Path, help="write every time, and why each candidate was refused, here"
    )
    args = parser.parse_args()
    cases = [case for case in CASES if any(fnmatchcase(case, glob) for glob in args.globs)]
    if not cases:
        parser.error("no case matches")
    with ProcessPoolExecutor(
        min(multiprocessing.cpu_count(), 12), multiprocessing.get_context("fork")
    ) as pool:
        keys_by_case = dict(zip(cases, pool.map(keys_of, cases), strict=True))
        jobs = [(case, key, tile) for case in cases for key in keys_by_case[case] for tile in candidates(key)]
        problems = dict(
            zip(jobs, pool.map(check_candidate, *zip(*jobs, strict=True), chunksize=2), strict=True)
        )

    results = {}
    for case in cases:
        print(f"{case}, microseconds a layer:")
        for key, current in keys_by_case[case].items():
            valid = [tile for tile in candidates(key) if problems[case, key, tile] is None]
            before = time_with(case, key, current)
            times = sorted([(before, current)] + [(time_with(case, key, tile), tile) for tile in valid])
            TABLE[key] = times[0][1]
            print(f"  {key}: Tile{tuple(times[0][1])},  # {before} -> {times[0][0]}", flush=True)
            refused = [(why, job[2]) for job, why in problems.items() if why and job[:2] == (case, key)]
            results[f"{case} {key}"] = {"before": before, "times": times, "refused": refused}
            if args.json:
                args.json.write_text(json.dumps(results))


if __name__ == "__main__":
    main()
