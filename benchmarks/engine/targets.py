"""The rows of the speed table: the measurements that each needs, and its target."""

import math
from collections.abc import Callable, Iterator
from functools import partial
from typing import NamedTuple

from benchmarks.engine.processes import Measurement
from benchmarks.engine.scale import Scale
from benchmarks.engine.serving import mixed_lengths
from benchmarks.engine.workloads import WINDOWS
from engine.checkpoints.checkpoint import Checkpoint
from engine.checkpoints.tensor_specs import FLOATS, module_specs

NEMOTRON, SMALL, LARGE = "nemotron-mini-4b", "gpt-oss-20b", "gpt-oss-120b"
# The bytes that one token reads, and the share of the card's copy bandwidth that batch 1 must reach.
BANDWIDTH = {NEMOTRON: (4.19e9, 0.70), SMALL: (3.71e9, 0.58), LARGE: (5.0e9, 0.35)}
# Speedups over transformers. Those for batch 1 were set on an H200, and are enforced only there.
BATCH_1_RATIOS = {NEMOTRON: 2.7, SMALL: 4.5}
BATCH_RATIO, ATTENTION_RATIO = 1.3, 1.15
# Tokens a second of release 0.1.0 on an H200, and the speedup to reach. It had no continuous batching.
MIXED = {NEMOTRON: (13_202, 1.6), SMALL: (9_021, 1.3)}
# Tokens a second on an H200, with the GPU kept full.
FULL = {SMALL: 20_000, LARGE: 7_500}
# The time to a mostly cached prompt's first token, against a new prompt's.
CACHED_SHARE = 0.25
# The rate that 32 callers get over HTTP, against the same requests as one batch.
HTTP_SHARE = 0.85
MOST_BYTES = 75e9

COPY = ("card", "copy")


class Verdict(NamedTuple):
    engine: str
    baseline: str
    result: str
    target: str
    # None where the target is not enforced.
    met: bool | None


class Row(NamedTuple):
    name: str
    # Pairs of process name and workload. `judge` takes their measurements, in this order.
    needs: tuple[tuple[str, str], ...]
    judge: Callable[..., Verdict]


def rows_of(scale: Scale) -> Iterator[Row]:
    for model in BANDWIDTH:
        ours = {work: (f"engine {model}", work) for work in scale.requests}
        yield Row(f"{model}:bandwidth", (ours["batch-1"], COPY), partial(_bandwidth, model, scale))
        yield Row(f"{model}:memory", tuple(ours.values()), partial(_memory, model, scale))
        if model in BATCH_1_RATIOS:
            # Batch 32 goes last, so that an interrupted run loses the fewest rows.
            for work, kinds in (
                ("batch-1", ["compiled"]),
                ("prefill", ["eager"]),
                ("batch-32", ["eager", "compiled"]),
            ):
                theirs = [(f"transformers {model}", f"{work} {kind}") for kind in kinds]
                yield Row(f"{model}:{work}", (ours[work], *theirs), partial(_ratio, model, work, scale))
    for model in MIXED:
        needs = ((f"serving {model}", "cached prompt"), (f"serving {model}", "new prompt"))
        yield Row(f"{model}:cached-prefix", needs, _cached_prefix)
        http = (f"server {model}", "http-32")
        yield Row(
            f"{model}:http-32", (http, (f"engine {model}", "batch-32")), partial(_callers, scale, HTTP_SHARE)
        )
        yield Row(f"{model}:mixed", ((f"serving {model}", "mixed"),), partial(_mixed, model, scale))
    # transformers' Nemotron cannot batch continuously: it does not pass the paged cache on to its attention.
    needs = ((f"server {SMALL}", "http-32"), (f"transformers batching {SMALL}", "continuous"))
    yield Row(f"{SMALL}:http-32-transformers", needs, partial(_callers, scale, 1))
    for model in FULL:
        needs = ((f"serving {model}", "full"), (f"serving {model}", "routing"))
        yield Row(f"{model}:full", needs, partial(_full, model, scale))
    for mask in WINDOWS:
        needs = (("attention", f"{mask} engine"), ("attention", f"{mask} flex"))
        yield Row(f"attention:{mask}", needs, partial(_attention, scale))


def _bandwidth(model: str, scale: Scale, ours: Measurement, copy: Measurement) -> Verdict:
    token_bytes, least = BANDWIDTH[model]
    rate, bandwidth = scale.requests["batch-1"][2] / ours.seconds, scale.copy_bytes / copy.seconds
    share = rate * token_bytes / bandwidth
    baseline = f"copy {bandwidth / 1e12:.2f} TB/s"
    return Verdict(f"{rate:,.0f} tok/s", baseline, f"{share:.1%}", f"{least:.0%}", share >= least)


def _memory(model: str, scale: Scale, *ours: Measurement) -> Verdict:
    """The limit is 1.1 times the checkpoint's weights, plus the largest cache of the requests and 1 GB."""
    source = Checkpoint.open(scale.shapes / model)
    specs = [
        spec for module in module_specs(source.config, source.quant) for spec in module.published.values()
    ]
    weights = sum(math.prod(spec.shape) * (2 if spec.types == FLOATS else 1) for spec in specs)
    tokens = max(sequences * (length + new) for sequences, length, new in scale.requests.values())
    width = 2 * source.config.layers * source.config.kv_heads * source.config.head_size
    limit = min(1.1 * weights + tokens * width * (1 if source.quant.fp8_kv_cache else 2) + 1e9, MOST_BYTES)
    peak = max(measurement.reserved_bytes for measurement in ours)
    figures = f"{peak / 1e9:.2f} GB", f"weights {weights / 1e9:.2f} GB", f"{peak / weights:.2f}x"
    return Verdict(*figures, f"{limit / 1e9:.2f} GB", peak <= limit)


def _ratio(model: str, work: str, scale: Scale, ours: Measurement, *theirs: Measurement) -> Verdict:
    sequences, length, new = scale.requests[work]
    tokens = sequences * (length if work == "prefill" else new)
    best = min(measurement.seconds for measurement in theirs)
    ratio = best / ours.seconds
    figures = f"{tokens / ours.seconds:,.0f} tok/s", f"{tokens / best:,.0f} tok/s", f"{ratio:.2f}x"
    if work != "batch-1":
        return Verdict(*figures, f"{BATCH_RATIO}x", ratio >= BATCH_RATIO)
    least = BATCH_1_RATIOS[model]
    return Verdict(*figures, f"{least}x on an H200", ratio >= least if "H200" in ours.card else None)


def _callers(scale: Scale, least: float, ours: Measurement, baseline: Measurement) -> Verdict:
    callers, _, new = scale.requests["batch-32"]
    rates, ratio = (
        (f"{callers * new / each.seconds:,.0f} tok/s" for each in (ours, baseline)),
        baseline.seconds / ours.seconds,
    )
    return Verdict(*rates, f"{ratio:.2f}x", f"{least}x", ratio >= least)


def _cached_prefix(cached: Measurement, new: Measurement) -> Verdict:
    times, share = (f"{each.seconds * 1e3:.1f} ms" for each in (cached, new)), cached.seconds / new.seconds
    return Verdict(*times, f"{share:.2f}x", f"at most {CACHED_SHARE}x", share <= CACHED_SHARE)


def _mixed(model: str, scale: Scale, ours: Measurement) -> Verdict:
    rate, (before, least) = sum(new for _, new in mixed_lengths(scale)) / ours.seconds, MIXED[model]
    figures = f"{rate:,.0f} tok/s", f"{before:,} tok/s", f"{rate / before:.2f}x", f"{least}x on an H200"
    return Verdict(*figures, rate / before >= least if "H200" in ours.card else None)


def _full(model: str, scale: Scale, ours: Measurement, routing: Measurement) -> Verdict:
    rate, least = scale.full[0] * scale.full[2] / ours.seconds, FULL[model]
    figures = f"{rate:,.0f} tok/s", routing.note, f"{rate / least:.2f}x", f"{least:,} tok/s on an H200"
    return Verdict(*figures, rate >= least if "H200" in ours.card else None)


def _attention(scale: Scale, ours: Measurement, flex: Measurement) -> Verdict:
    times = (f"{each.seconds / scale.attention_calls * 1e3:.3f} ms" for each in (ours, flex))
    ratio = flex.seconds / ours.seconds
    return Verdict(*times, f"{ratio:.2f}x", f"{ATTENTION_RATIO}x", ratio >= ATTENTION_RATIO)
