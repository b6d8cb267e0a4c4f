"""The speed and memory of one generation, and how far two results differ."""

import math
import time
from contextlib import ExitStack
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from engine.runtime.cuda_graphs import reserved_graph_bytes
from engine.visual.families import FAMILIES
from engine.visual.generation import Request, generate
from engine.visual.media import Media


@dataclass(frozen=True)
class TimedRun:
    media: Media
    # The transformer's first output, before errors feed back into its input.
    first_prediction: Tensor
    # Time and memory, under the keys of `report.json`.
    cost: dict[str, float | None]


def parameter_bytes(model: nn.Module) -> int:
    """Return the size of a model's parameters, scales included."""
    return sum(parameter.nbytes for parameter in model.parameters())


def measure(pipeline: Any, request: Request, device: torch.device) -> TimedRun:
    """Generate once, timing the whole and each call of a transformer."""
    on_gpu = device.type == "cuda"
    starts: list[float] = []
    ends: list[float] = []
    predictions: list[Tensor] = []

    def now() -> float:
        if on_gpu:
            torch.cuda.synchronize(device)
        return time.perf_counter()

    def after(_module: nn.Module, _arguments: Any, output: Any) -> None:
        ends.append(now())
        if not predictions:
            # Cosmos3 returns a list, with a tensor for each sample.
            predictions.append(output[0][0] if isinstance(output[0], list) else output[0])

    transformers = [part for part in pipeline.components.values() if type(part).__name__ in FAMILIES]
    if on_gpu:
        torch.cuda.reset_peak_memory_stats(device)
    with ExitStack() as hooks:
        for model in transformers:
            hooks.enter_context(model.register_forward_pre_hook(lambda *_: starts.append(now())))
            hooks.enter_context(model.register_forward_hook(after))
        start = now()
        media = generate(pipeline, request)
        seconds = now() - start
    peak = torch.cuda.max_memory_allocated(device) + reserved_graph_bytes(device) if on_gpu else None
    cost = {
        "seconds": seconds,
        "transformer_seconds": sum(ends) - sum(starts),
        "transformer_calls": len(ends),
        "parameter_bytes": sum(map(parameter_bytes, transformers)),
        "peak_gpu_bytes": peak,
    }
    return TimedRun(media, predictions[0].float().cpu().flatten(), cost)


def quality(baseline: TimedRun, quantized: TimedRun) -> dict[str, float | None]:
    """Compare two runs of one request. Pixels count from 0 to 255, and equal pixels have no PSNR."""
    absolute, squared = [], []
    for want, got in zip(baseline.media.frames, quantized.media.frames, strict=True):
        error = np.asarray(want, dtype=np.float64) - np.asarray(got, dtype=np.float64)
        absolute.append(np.abs(error).mean())
        squared.append(np.square(error).mean())
    mean_squared = float(np.mean(squared))
    cosine = float(torch.cosine_similarity(baseline.first_prediction, quantized.first_prediction, dim=0))
    return {
        "cosine": cosine if math.isfinite(cosine) else None,
        "psnr_db": 10 * math.log10(255**2 / mean_squared) if mean_squared else None,
        "mean_pixel_error": float(np.mean(absolute)),
    }
