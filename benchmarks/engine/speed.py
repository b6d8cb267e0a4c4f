"""Measures the engine against its speed and memory targets, and exits 1 if it misses one.

    python -m benchmarks.engine.speed [--patience SECONDS] [--json FILE]

It needs a GPU with 80 GB, and transformers. Each contestant has a process of its own. Those of one round warm
up together, since compiling takes most of the time; then each is timed while the others wait.
"""

import argparse
import json
import multiprocessing
import signal
import sys
import traceback
from collections.abc import Callable, Iterator
from functools import partial
from multiprocessing.connection import Connection
from pathlib import Path
from typing import Any

import torch

from benchmarks.engine.contestants import (
    ATTENTION_CALLS,
    REQUESTS,
    WINDOWS,
    Works,
    attention,
    engine_model,
    transformers_model,
)
from benchmarks.engine.timing import SHAPES, copy_bandwidth, wall_seconds
from engine.checkpoints.folder import Checkpoint
from engine.checkpoints.layout import FLOATS, modules_of
from engine.runtime.session import round_up

NEMOTRON, SMALL, LARGE = "nemotron-mini-4b", "gpt-oss-20b", "gpt-oss-120b"
# Bytes read for a token; the share of bandwidth to reach; the ratio to transformers, which binds on an H200.
DECODE_TARGETS = {NEMOTRON: (4.19e9, 0.55, 2.7), SMALL: (3.71e9, 0.42, 4.5), LARGE: (5.0e9, 0.35, None)}
BATCH_RATIO, ATTENTION_RATIO, LARGE_BYTES = 1.3, 1.15, 75e9

Round = dict[str, Callable[[], Works]]
# A row: the work, the engine's figure, the baseline's, the comparison, the target, and whether it is met.
Row = tuple[str, str, str, str, str, bool | None]


ROUNDS: list[Round] = [
    {"attention": attention}
    | {f"transformers {m}": partial(transformers_model, m) for m in (NEMOTRON, SMALL)},
    {f"engine {model}": partial(engine_model, model) for model in (NEMOTRON, SMALL)},
    {f"engine {LARGE}": partial(engine_model, LARGE)},
]


def give_up(*_: object) -> None:
    raise TimeoutError("still compiling when --patience ran out")


def compete(make: Callable[[], Works], pipe: Connection, patience: int) -> None:
    """Compile, say so, wait for the turn, and send the times. A piece of work that fails is left out."""
    signal.signal(signal.SIGALRM, give_up)
    signal.alarm(patience)
    works = make()
    for name in [name for name in works if not name.endswith("eager")]:
        try:
            works[name]()
        except Exception:
            traceback.print_exc()
            del works[name]
        torch.cuda.empty_cache()
    signal.alarm(0)
    pipe.send("ready")
    pipe.recv()
    results = {}
    for name, work in works.items():
        # A first run may be slow: eager work has had none, and other work may have replaced its graphs.
        try:
            first = wall_seconds(work, 1)
            results[name] = wall_seconds(work, 3) if first < 1.5 else min(first, wall_seconds(work, 1))
        except Exception:
            traceback.print_exc()
    memory = {"peak": torch.cuda.max_memory_allocated(), "reserved": torch.cuda.max_memory_reserved()}
    pipe.send(results | memory | {"bandwidth": copy_bandwidth(), "card": torch.cuda.get_device_name()})


def run_round(contestants: Round, patience: int) -> Iterator[tuple[str, dict[str, Any]]]:
    context, entered = multiprocessing.get_context("fork"), {}
    for name, make in contestants.items():
        mine, theirs = context.Pipe()
        entered[name] = (context.Process(target=compete, args=(make, theirs, patience)), mine)
        entered[name][0].start()
        theirs.close()
    for name, (process, pipe) in list(entered.items()):
        try:
            pipe.recv()
        except EOFError:
            process.join()
            del entered[name]
    for name, (process, pipe) in entered.items():
        pipe.send("go")
        try:
            yield name, pipe.recv()
        except EOFError:
            print(f"{name} failed", file=sys.stderr)
        process.join()


def memory_allowance(model: str) -> float:
    """Return 1.1 times the checkpoint's weights, plus the largest cache of the requests and 1 GB."""
    source = Checkpoint.open(SHAPES / model)
    specs = [spec for m in modules_of(source.config, source.quant) for spec in m.published.values()]
    weights = sum(torch.Size(spec.shape).numel() * (2 if spec.types == FLOATS else 1) for spec in specs)
    tokens = max(batch * round_up(length + new, 256) for batch, length, new in REQUESTS.values())
    width = 2 * source.config.layers * source.config.kv_heads * source.config.head_size
    return 1.1 * weights + tokens * width * (1 if source.quant.fp8_kv_cache else 2) + 1e9


def rows_of(results: dict[str, dict[str, Any]]) -> Iterator[Row]:
    def figure(contestant: str, name: str) -> float:
        # What failed is NaN, which meets no target.
        return results.get(contestant, {}).get(name, float("nan"))

    bandwidth = max(result["bandwidth"] for result in results.values())
    on_h200 = any("H200" in result["card"] for result in results.values())
    for model, (token_bytes, least_share, least_ratio) in DECODE_TARGETS.items():
        ours, theirs = partial(figure, f"engine {model}"), partial(figure, f"transformers {model}")
        rate, share = 128 / ours("batch 1"), 128 / ours("batch 1") * token_bytes / bandwidth
        yield (
            f"{model}, batch 1",
            f"{rate:.0f} tok/s",
            "",
            f"{share:.0%} of bandwidth",
            f"{least_share:.0%}",
            share >= least_share,
        )
        if least_ratio:
            ratio = theirs("batch 1, compiled") / ours("batch 1")
            met = ratio >= least_ratio if on_h200 else None
            yield (
                f"{model}, batch 1",
                f"{rate:.0f} tok/s",
                f"{rate / ratio:.0f} tok/s",
                f"{ratio:.2f}x",
                f"{least_ratio}x on an H200",
                met,
            )
            for work, tokens in (("batch 32", 32 * 128), ("prefill", 4095)):
                times = results.get(f"transformers {model}", {}).items()
                best = min((time for name, time in times if name.startswith(work)), default=float("nan"))
                rates, ratio = (
                    (f"{tokens / time:,.0f} tok/s" for time in (ours(work), best)),
                    best / ours(work),
                )
                yield f"{model}, {work}", *rates, f"{ratio:.2f}x", f"{BATCH_RATIO}x", ratio >= BATCH_RATIO
        limit = min(memory_allowance(model), LARGE_BYTES)
        yield (
            f"{model}, peak memory",
            f"{ours('reserved') / 1e9:.2f} GB",
            "",
            "",
            f"{limit / 1e9:.2f} GB",
            ours("reserved") <= limit,
        )
    for name in WINDOWS:
        mine, flex = (
            figure("attention", f"{who} {name}") / ATTENTION_CALLS * 1e3 for who in ("engine", "flex")
        )
        yield (
            f"sink attention, {name}",
            f"{mine:.3f} ms",
            f"{flex:.3f} ms",
            f"{flex / mine:.2f}x",
            f"{ATTENTION_RATIO}x",
            flex / mine >= ATTENTION_RATIO,
        )


def main() -> int:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--json", type=Path, help="write the raw measurements here")
    parser.add_argument(
        "--patience", type=int, default=0, help="give up on what is compiling after this long"
    )
    args = parser.parse_args()
    results = {}
    for contestants in ROUNDS:
        for name, result in run_round(contestants, args.patience):
            results[name] = result
            print(name, result, file=sys.stderr, flush=True)
            if args.json:
                args.json.write_text(json.dumps(results, indent=1))
    if not results:
        return 1
    fastest = max(results.values(), key=lambda result: result["bandwidth"])
    print(f"{fastest['card']}, copy bandwidth {fastest['bandwidth'] / 1e12:.2f} TB/s\n")
    print("| Work | Engine | Baseline | Result | Target | Met |\n|---|---|---|---|---|---|")
    rows = list(rows_of(results))
    for *cells, met in rows:
        print("|", " | ".join([*cells, {True: "yes", False: "NO", None: "-"}[met]]), "|")
    return int(any(row[-1] is False for row in rows))


if __name__ == "__main__":
    sys.exit(main())
