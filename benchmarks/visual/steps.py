"""One denoising step of a full-size transformer with random weights."""

import copy
from functools import partial
from typing import Any

import diffusers
import torch
from torch import Tensor, nn

from benchmarks.visual.contest import Target, race, replay, with_torchao
from engine.layers.rowwise_linear import RowwiseLinear
from engine.visual import quantize
from engine.visual.measuring import parameter_bytes


def run_flux() -> list[Target]:
    models = rivals(diffusers.FluxTransformer2DModel, guidance_embeds=True)
    inputs = flux_inputs()
    eager = race(steps(models, inputs), calls=2, rounds=5)
    # With the host's share taken out. Where this is well below the time above, the CPU is the limit.
    on_gpu = race({name: replay(step) for name, step in steps(models, inputs).items()}, calls=2, rounds=3)
    for model in models.values():
        model.compile_repeated_blocks(fullgraph=True, dynamic=False)
    compiled = race(steps(models, inputs), calls=2, rounds=9)
    times = {"ms": eager, "ms, as a CUDA graph": on_gpu, "ms, compiled": compiled}
    show("FLUX.1, 4,096 + 512 tokens", models, inputs, times)

    smaller = parameter_bytes(models["bfloat16"]) / parameter_bytes(models["engine"])
    return [
        Target("FLUX.1: speed over bfloat16, neither compiled", eager["bfloat16"] / eager["engine"], 1.2),
        Target("FLUX.1: speed over torchao, both compiled", compiled["torchao"] / compiled["engine"], 1.0),
        Target("FLUX.1: parameter memory, times smaller", smaller, 1.8),
    ]


def run_wan() -> list[Target]:
    models = rivals(diffusers.WanTransformer3DModel, num_attention_heads=12, ffn_dim=8960, num_layers=30)
    inputs = {
        "hidden_states": noise(1, 16, 21, 60, 104),
        "encoder_hidden_states": noise(1, 512, 4096),
        "timestep": torch.tensor([500], device="cuda"),
    }
    show("Wan 1.3B, 32,760 tokens", models, inputs, {"ms": race(steps(models, inputs), calls=1, rounds=3)})
    return []


def flux_inputs() -> dict[str, Tensor]:
    grid = torch.cartesian_prod(torch.zeros(1), torch.arange(64.0), torch.arange(64.0))
    return {
        "hidden_states": noise(1, 4096, 64),
        "encoder_hidden_states": noise(1, 512, 4096),
        "pooled_projections": noise(1, 768),
        "timestep": torch.tensor([0.5], device="cuda"),
        "guidance": torch.tensor([3.5], device="cuda"),
        "img_ids": grid.cuda(),
        "txt_ids": torch.zeros(512, 3, device="cuda"),
    }


def noise(*shape: int) -> Tensor:
    return torch.randn(shape, device="cuda", dtype=torch.bfloat16)


def rivals(cls: Any, **config: Any) -> dict[str, nn.Module]:
    """The same weights three times. torchao quantizes exactly the layers that the engine does."""
    with torch.device("cuda"):
        model = cls(**config).eval()
    # As `from_pretrained` leaves it.
    in_float32 = set(cls._keep_in_fp32_modules or ())
    for name, parameter in model.named_parameters():
        if in_float32.isdisjoint(name.split(".")):
            parameter.data = parameter.data.bfloat16()
    ours = quantize(copy.deepcopy(model), {"quant_algo": "FP8_PER_CHANNEL_PER_TOKEN"})
    layers = {name for name, module in ours.named_modules() if isinstance(module, RowwiseLinear)}
    return {"bfloat16": model, "torchao": with_torchao(copy.deepcopy(model), layers), "engine": ours}


def steps(models: dict[str, nn.Module], inputs: dict[str, Tensor]) -> dict[str, Any]:
    return {name: partial(model, **inputs) for name, model in models.items()}


def show(
    title: str, models: dict[str, nn.Module], inputs: dict[str, Tensor], times: dict[str, dict[str, float]]
) -> None:
    outputs = {name: step().sample.float().flatten() for name, step in steps(models, inputs).items()}
    print(f"\n| {title} | {' | '.join(times)} | Cosine to bfloat16 |\n|---|---|{'---|' * len(times)}")
    for name in models:
        cosine = torch.cosine_similarity(outputs[name], outputs["bfloat16"], dim=0)
        print(f"| {name} | {' | '.join(f'{row[name]:.1f}' for row in times.values())} | {cosine:.4f} |")
    before, after = (parameter_bytes(models[name]) / 1e9 for name in ("bfloat16", "engine"))
    print(f"\nParameters: {before:.2f} GB in bfloat16, {after:.2f} GB quantized", flush=True)
