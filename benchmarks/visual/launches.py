"""The host's time to launch a layer and its parts, at a size so small that the GPU always waits for it."""

import torch
from torch import nn

from benchmarks.visual.timing import Target, time_interleaved
from engine.kernels.rowwise import rowwise_matmul
from engine.quant import quantize_fp8_rowwise
from engine.visual.rowwise_linear import RowwiseLinear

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
        "Its matmul": lambda: rowwise_matmul(codes, scales, weight, weight_scale, bias, torch.bfloat16),
        "torch's share of the matmul": lambda: torch._scaled_mm(
            codes, *views, bias, out_dtype=torch.bfloat16, use_fast_accum=True
        ),
    }
    print("\n| Time to launch | Microseconds |\n|---|---|")
    for name, milliseconds in time_interleaved(calls, calls=500, rounds=9).items():
        print(f"| {name} | {milliseconds * 1000:.1f} |")
    return []
