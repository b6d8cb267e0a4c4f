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

FLUX_TITLE = "FLUX.1, 4,096 + 512 tokens"


def run_flux() -> list[Target]:
    models = flux_rivals()
    times = time_steps(FLUX_TITLE, models, flux_inputs(), calls=2, rounds=5)
    return [
        Target("FLUX.1: speed over bfloat16, neither compiled", times["bfloat16"] / times["engine"], 1.2),
        Target("FLUX.1: parameter memory, times smaller", show_memory(models), 1.8),
    ]


def run_flux_compiled() -> list[Target]:
    models = flux_rivals()
    for model in models.values():
        model.compile_repeated_blocks(fullgraph=True, dynamic=False)
    times = time_steps(f"{FLUX_TITLE}, compiled", models, flux_inputs(), calls=2, rounds=9)
    return [Target("FLUX.1: speed over torchao, both compiled", times["torchao"] / times["engine"], 1.0)]


def run_flux_host() -> list[Target]:
    """Tell the host's time from the GPU's. An uncompiled step takes at least the longer of the two."""
    models, inputs = flux_rivals(torchao=False), flux_inputs()
    # As many launches as a full step has, with too little work to hold the host up.
    time_steps("FLUX.1, host alone (256 + 128 tokens)", models, flux_inputs(16, 128), calls=2, rounds=5)
    time_steps(f"{FLUX_TITLE}, GPU alone (a CUDA graph)", models, inputs, calls=2, rounds=5, graph=True)
    del models
    fused = flux_rivals(torchao=False, fused=True)
    time_steps(f"{FLUX_TITLE}, fused projections", fused, inputs, calls=2, rounds=5)
    show_memory(fused)
    return []


def run_wan() -> list[Target]:
    models = rivals(diffusers.WanTransformer3DModel, num_attention_heads=12, ffn_dim=8960, num_layers=30)
    inputs = {
        "hidden_states": noise(1, 16, 21, 60, 104),
        "encoder_hidden_states": noise(1, 512, 4096),
        "timestep": torch.tensor([500], device="cuda"),
    }
    time_steps("Wan 1.3B, 32,760 tokens", models, inputs, calls=1, rounds=3)
    show_memory(models)
    return []


def flux_rivals(**options: bool) -> dict[str, nn.Module]:
    return rivals(diffusers.FluxTransformer2DModel, guidance_embeds=True, **options)


def flux_inputs(side: int = 64, text: int = 512) -> dict[str, Tensor]:
    grid = torch.cartesian_prod(torch.zeros(1), *[torch.arange(float(side))] * 2)
    return {
        "hidden_states": noise(1, side * side, 64),
        "encoder_hidden_states": noise(1, text, 4096),
        "pooled_projections": noise(1, 768),
        "timestep": torch.tensor([0.5], device="cuda"),
        "guidance": torch.tensor([3.5], device="cuda"),
        "img_ids": grid.cuda(),
        "txt_ids": torch.zeros(text, 3, device="cuda"),
    }


def noise(*shape: int) -> Tensor:
    return torch.randn(shape, device="cuda", dtype=torch.bfloat16)


def rivals(cls: Any, *, torchao: bool = True, fused: bool = False, **config: Any) -> dict[str, nn.Module]:
    """The same weights for each rival. torchao quantizes exactly the layers that the engine does."""
    # Made in float32, FLUX.1 alone would take 48 GB.
    torch.set_default_dtype(torch.bfloat16)
    with torch.device("cuda"):
        model = cls(**config).eval()
    torch.set_default_dtype(torch.float32)
    # As `from_pretrained` leaves it.
    in_float32 = set(cls._keep_in_fp32_modules or ())
    for name, parameter in model.named_parameters():
        parameter.data = parameter.bfloat16() if in_float32.isdisjoint(name.split(".")) else parameter.float()
    if fused:
        model.fuse_qkv_projections()
    ours = quantize(copy.deepcopy(model), {"quant_algo": "FP8_PER_CHANNEL_PER_TOKEN"})
    layers = {name for name, module in ours.named_modules() if isinstance(module, RowwiseLinear)}
    peer = {"torchao": with_torchao(copy.deepcopy(model), layers)} if torchao else {}
    return {"bfloat16": model, **peer, "engine": ours}


def time_steps(
    title: str,
    models: dict[str, nn.Module],
    inputs: dict[str, Tensor],
    *,
    calls: int,
    rounds: int,
    graph: bool = False,
) -> dict[str, float]:
    """Print and return each model's milliseconds a step."""
    steps = {name: partial(model, **inputs) for name, model in models.items()}
    outputs = {name: step().sample.float().flatten() for name, step in steps.items()}
    timed = {name: replay(step) for name, step in steps.items()} if graph else steps
    times = race(timed, calls=calls, rounds=rounds)
    print(f"\n| {title} | Milliseconds | Cosine to bfloat16 |\n|---|---|---|")
    for name, output in outputs.items():
        cosine = torch.cosine_similarity(output, outputs["bfloat16"], dim=0)
        print(f"| {name} | {times[name]:.1f} | {cosine:.4f} |")
    return times


def show_memory(models: dict[str, nn.Module]) -> float:
    """Print the parameters' sizes, and return how many times smaller the engine's are."""
    before, after = (parameter_bytes(models[name]) / 1e9 for name in ("bfloat16", "engine"))
    print(f"\nParameters: {before:.2f} GB in bfloat16, {after:.2f} GB quantized")
    return before / after
