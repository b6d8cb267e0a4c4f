"""The host's time to launch a layer and its parts, at a size that the GPU finishes sooner than that."""

import torch
from torch import nn

from benchmarks.visual.contest import Target, race
from engine.kernels.rowwise import rowwise_product
from engine.layers.rowwise_linear import RowwiseLinear
from engine.quant import quantize_fp8_rowwise

SIZE = 256


def run() -> list[Target]:
    linear = nn.Linear(SIZE, SIZE, device="cuda", dtype=torch.bfloat16)
    ours = RowwiseLinear(*quantize_fp8_rowwise(linear.weight), linear.bias)
    x = torch.randn(1, SIZE, SIZE, device="cuda", dtype=torch.bfloat16)
    codes, scales = ours.quantize(x)
    weight, weight_scale, bias = ours.weight, ours.weight_scale, ours.bias
    views = (weight.t(), scales[:, None], weight_scale[None])
    calls = {
        "One addition, as a measure of the host": lambda: x + x,
        "A bfloat16 layer": lambda: linear(x),
        "The engine's layer": lambda: ours(x),
        "Its quantization": lambda: ours.quantize(x),
        "Its product": lambda: rowwise_product(codes, scales, weight, weight_scale, bias, torch.bfloat16),
        "torch's share of the product": lambda: torch._scaled_mm(
            codes, *views, bias, out_dtype=torch.bfloat16, use_fast_accum=True
        ),
    }
    print("\n| Time to launch | Microseconds |\n|---|---|")
    for name, milliseconds in race(calls, calls=500, rounds=9).items():
        print(f"| {name} | {milliseconds * 1000:.1f} |")
    return []
