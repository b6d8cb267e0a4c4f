"""One linear layer with a bias, activation quantization included, at the shapes of FLUX.1, FLUX.2 and Wan."""

import copy
import itertools
import statistics
from collections.abc import Callable

import torch
from torch import Tensor, nn

from benchmarks.visual.timing import Target, time_interleaved, with_torchao
from engine.kernels.rowwise import rowwise_matmul
from engine.quant import quantize_fp8_rowwise
from engine.visual.rowwise_linear import RowwiseLinear

SHAPES = [
    (4608, 3072, 3072),
    (4608, 3072, 12288),
    (4608, 15360, 3072),
    (4608, 6144, 18432),
    (32760, 1536, 8960),
]
# Cycle through several inputs, so that none is still in the L2 cache when it is used again.
INPUTS = 4
FLOP_PER_ROUND = 4e13


def run() -> list[Target]:
    print(
        "\n| M x K x N (microseconds) | bfloat16 | torchao | torchao, compiled | engine | its matmul alone |"
    )
    print("|---|---|---|---|---|---|")
    rows = []
    for shape in SHAPES:
        rows.append(measure(*shape))
        cells = [" x ".join(map(str, shape)), *(f"{time * 1000:.0f}" for time in rows[-1].values())]
        print(f"| {' | '.join(cells)} |")
    speedup = statistics.geometric_mean(row["bfloat16"] / row["engine"] for row in rows)
    worst = min(row["compiled"] / row["engine"] for row in rows)
    return [
        Target("Layer: speed over bfloat16, geometric mean", speedup, 1.6),
        Target("Layer: speed over compiled torchao, worst shape", worst, 1 / 1.03),
    ]


def measure(m: int, k: int, n: int) -> dict[str, float]:
    linear = nn.Linear(k, n, device="cuda", dtype=torch.bfloat16)
    inputs = [torch.randn(m, k, device="cuda", dtype=torch.bfloat16) for _ in range(INPUTS)]
    ours = RowwiseLinear(*quantize_fp8_rowwise(linear.weight), linear.bias)
    peer = with_torchao(nn.Sequential(copy.deepcopy(linear)), {"0"})
    tokens = itertools.cycle([ours.quantize(x) for x in inputs])

    def with_inputs(layer: Callable[[Tensor], Tensor]) -> Callable[[], Tensor]:
        cosine = torch.cosine_similarity(layer(inputs[0]).float(), linear(inputs[0]).float()).min()
        if not cosine > 0.999:
            raise SystemExit(
                f"{m} x {k} x {n}: a variant is wrong, with a cosine of {cosine:.4f} to bfloat16"
            )
        cycle = itertools.cycle(inputs)
        return lambda: layer(next(cycle))

    variants = {
        "bfloat16": with_inputs(linear),
        "torchao": with_inputs(peer),
        "compiled": with_inputs(torch.compile(peer, fullgraph=True, dynamic=False)),
        "engine": with_inputs(ours),
        "matmul": lambda: rowwise_matmul(
            *next(tokens), ours.weight, ours.weight_scale, ours.bias, torch.bfloat16
        ),
    }
    return time_interleaved(variants, calls=round(FLOP_PER_ROUND / (2 * m * k * n)), rounds=9)
