"""Measures the engine against its speed and memory targets, and exits 1 if it misses one or fails.

    python -m benchmarks.engine.speed [ROW_GLOB ...] [--rehearse]

It needs transformers, and an H200 for every row. Standard output is a Markdown table, each row
printed as soon as it is known. Standard error has each measurement as it is made. The engine goes first,
since transformers takes minutes to compile.
"""

import argparse
import os
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from fnmatch import fnmatchcase
from functools import partial
from pathlib import Path

import torch

from benchmarks.engine import workloads
from benchmarks.engine.over_http import served_model, transformers_batching
from benchmarks.engine.processes import Measurement, WorkloadProcess, run_round
from benchmarks.engine.scale import PUBLISHED, Scale, rehearsal
from benchmarks.engine.serving import serving
from benchmarks.engine.targets import COPY, LARGE, NEMOTRON, SMALL, Row, rows_of
from benchmarks.engine.workloads import Workloads

# The processes of one round fit into 80 GB together.
ROUNDS: list[dict[str, Callable[[Scale], Workloads]]] = [
    {"card": workloads.memory_copy},
    {f"engine {model}": partial(workloads.engine_model, model) for model in (NEMOTRON, SMALL)}
    | {"attention": workloads.attention},
    {f"engine {LARGE}": partial(workloads.engine_model, LARGE)},
    {f"server {model}": partial(served_model, model) for model in (NEMOTRON, SMALL)},
    # Each of these takes all the memory that is free.
    *({f"serving {model}": partial(serving, model)} for model in (NEMOTRON, SMALL, LARGE)),
    {f"transformers batching {SMALL}": partial(transformers_batching, SMALL)},
    {f"transformers {model}": partial(workloads.transformers_model, model) for model in (NEMOTRON, SMALL)},
]


def measure(rows: list[Row], scale: Scale) -> Iterator[tuple[str, str, Measurement | None]]:
    """Measure what `rows` need, and nothing else."""
    needs = dict.fromkeys([COPY, *(need for row in rows for need in row.needs)])
    for makers in ROUNDS:
        works = {name: [work for who, work in needs if who == name] for name in makers}
        yield from run_round(
            [
                WorkloadProcess(name, partial(make, scale), works[name])
                for name, make in makers.items()
                if works[name]
            ]
        )


def report(rows: list[Row], scale: Scale) -> bool:
    """Print the table, and return whether every row was measured and every enforced target was met."""
    start, measured, passed = time.monotonic(), {}, True
    for who, work, measurement in measure(rows, scale):
        measured[who, work] = measurement
        outcome = f"{measurement.seconds * 1e3:.2f} ms" if measurement else "FAILED"
        print(f"[{time.monotonic() - start:.0f} s] {who}, {work}: {outcome}", file=sys.stderr, flush=True)
        if (who, work) == COPY:
            if measurement is None:
                print("This needs an NVIDIA GPU, or --rehearse.", file=sys.stderr)
                return False
            print(f"{measurement.card}, torch {torch.__version__}\n")
            print(
                "| Row | Engine | Baseline | Result | Target | Met |\n|---|---|---|---|---|---|", flush=True
            )
        for row in rows:
            if (who, work) in row.needs and measured.keys() >= set(row.needs):
                passed &= _print_row(
                    row, [measured[need] for need in row.needs], enforce=not scale.is_rehearsal
                )
    return passed


def _print_row(row: Row, measurements: list[Measurement | None], *, enforce: bool) -> bool:
    if not all(measurements):
        print(f"| {row.name} | | | | | FAILED |", flush=True)
        return False
    *cells, met = row.judge(*measurements)
    met = met if enforce else None
    print("|", " | ".join([row.name, *cells, {True: "yes", False: "NO", None: "-"}[met]]), "|", flush=True)
    return met is not False


def main(argv: list[str] | None = None) -> int:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    names = [row.name for row in rows_of(PUBLISHED)]
    parser.add_argument("globs", nargs="*", default=["*"], metavar="ROW_GLOB", help=f"of: {', '.join(names)}")
    parser.add_argument(
        "--rehearse", action="store_true", help="on the CPU at tiny shapes; no target is enforced"
    )
    args = parser.parse_args(argv)
    for glob in args.globs:
        if not any(fnmatchcase(name, glob) for name in names):
            parser.error(f"{glob!r} matches no row of: {', '.join(names)}")
    if args.rehearse:
        os.environ["TRITON_INTERPRET"] = "1"
        torch.set_num_threads(1)
    with tempfile.TemporaryDirectory() as folder:
        scale = rehearsal(Path(folder)) if args.rehearse else PUBLISHED
        rows = [row for row in rows_of(scale) if any(fnmatchcase(row.name, glob) for glob in args.globs)]
        return 0 if report(rows, scale) else 1


if __name__ == "__main__":
    sys.exit(main())
