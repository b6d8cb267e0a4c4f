"""One denoising step of a full-size transformer with random weights."""

import copy
from collections.abc import Callable
from functools import partial
from typing import Any

import diffusers
import torch
from torch import Tensor, nn

from benchmarks.visual.timing import Target, as_cuda_graph, time_interleaved, with_torchao
from engine.runtime.cuda_graphs import reserved_graph_bytes
from engine.visual import quantize
from engine.visual.metrics import parameter_bytes
from engine.visual.rowwise_linear import RowwiseLinear

FLUX_TITLE = "FLUX.1, 4,096 + 512 tokens"


def run_flux() -> list[Target]:
    """The engine uses a CUDA graph. Two more rows show bfloat16 with one, and the engine without."""
    models = flux_variants()
    steps = flux_steps(models, flux_inputs())
    for _ in range(2):
        steps["engine"]()
    print(f"\nThe engine's graph holds {reserved_graph_bytes(torch.device('cuda')) / 1e9:.2f} GB")
    steps["bfloat16, as a graph"] = as_cuda_graph(steps["bfloat16"])
    times = time_steps(FLUX_TITLE, steps, calls=2, rounds=5)
    graphed = times["bfloat16, as a graph"] / times["engine"]
    return [
        Target("FLUX.1: speed over bfloat16, neither compiled", times["bfloat16"] / times["engine"], 1.2),
        Target("FLUX.1: speed over bfloat16, both as graphs", graphed, 1.2),
        Target("FLUX.1: parameter memory, times smaller", show_memory(models), 1.8),
    ]


def run_flux_compiled() -> list[Target]:
    models = flux_variants()
    for model in models.values():
        model.compile_repeated_blocks(fullgraph=True, dynamic=False)
    times = time_steps(f"{FLUX_TITLE}, compiled", steps_of(models, flux_inputs()), calls=2, rounds=9)
    return [Target("FLUX.1: speed over torchao, both compiled", times["torchao"] / times["engine"], 1.0)]


def run_flux_host() -> list[Target]:
    """Time the host alone: as many launches as a full step, with almost no work for the GPU."""
    steps = flux_steps(flux_variants(torchao=False), flux_inputs(16, 128))
    time_steps("FLUX.1, host alone (256 + 128 tokens)", steps, calls=2, rounds=5)
    return []


def run_wan() -> list[Target]:
    models = model_variants(
        diffusers.WanTransformer3DModel, num_attention_heads=12, ffn_dim=8960, num_layers=30
    )
    inputs = {
        "hidden_states": noise(1, 16, 21, 60, 104),
        "encoder_hidden_states": noise(1, 512, 4096),
        "timestep": torch.tensor([500], device="cuda"),
    }
    time_steps("Wan 1.3B, 32,760 tokens", steps_of(models, inputs), calls=1, rounds=3)
    show_memory(models)
    return []


def flux_variants(**options: bool) -> dict[str, nn.Module]:
    return model_variants(diffusers.FluxTransformer2DModel, guidance_embeds=True, **options)


def flux_steps(models: dict[str, nn.Module], inputs: dict[str, Tensor]) -> dict[str, Callable[[], Any]]:
    direct = partial(type(models["engine"]).forward, models["engine"], **inputs)
    return steps_of(models, inputs) | {"engine, without its graph": direct}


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


def model_variants(cls: Any, *, torchao: bool = True, **config: Any) -> dict[str, nn.Module]:
    """Return each variant, with the same weights. torchao quantizes the same layers as the engine."""
    # Made in float32, FLUX.1 alone would take 48 GB.
    torch.set_default_dtype(torch.bfloat16)
    with torch.device("cuda"):
        model = cls(**config).eval()
    torch.set_default_dtype(torch.float32)
    # Use the dtypes that `from_pretrained` would.
    in_float32 = set(cls._keep_in_fp32_modules or ())
    for name, parameter in model.named_parameters():
        parameter.data = parameter.bfloat16() if in_float32.isdisjoint(name.split(".")) else parameter.float()
    ours = quantize(copy.deepcopy(model), {"quant_algo": "FP8_PER_CHANNEL_PER_TOKEN"}, cuda_graph=True)
    layers = {name for name, module in ours.named_modules() if isinstance(module, RowwiseLinear)}
    peer = {"torchao": with_torchao(copy.deepcopy(model), layers)} if torchao else {}
    return {"bfloat16": model, **peer, "engine": ours}


def steps_of(models: dict[str, nn.Module], inputs: dict[str, Tensor]) -> dict[str, Callable[[], Any]]:
    return {name: partial(model, **inputs) for name, model in models.items()}


def time_steps(
    title: str, steps: dict[str, Callable[[], Any]], *, calls: int, rounds: int
) -> dict[str, float]:
    """Print and return each step's milliseconds."""
    # `time_interleaved` warms up a second time, which is when the engine captures its graph.
    for step in steps.values():
        step()
    times = time_interleaved(steps, calls=calls, rounds=rounds)
    # Taken last, so that they come from the path that was timed.
    outputs = {name: step().sample.float().flatten() for name, step in steps.items()}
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
