"""The tiny random models that the checkpoints are made from, and how their logits are recorded."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import torch
from torch import Tensor
from transformers import AutoConfig, AutoModelForCausalLM

Tensors = dict[str, Tensor]
# Writes a checkpoint to the folder, and returns its references.
Writer = Callable[[Path], Tensors]

_SIZES = {
    "vocab_size": 128,
    "hidden_size": 64,
    "intermediate_size": 128,
    "num_hidden_layers": 2,
    "num_attention_heads": 4,
    "num_key_value_heads": 2,
    "head_dim": 32,
    "max_position_embeddings": 4096,
}
# Each window is shorter than the input, so that it matters.
_FAMILIES: dict[str, dict[str, Any]] = {
    "llama": {},
    "nemotron": {},
    "mistral": {"sliding_window": 8, "rope_theta": 1e6},
    "qwen2": {
        "use_sliding_window": True,
        "sliding_window": 8,
        "max_window_layers": 1,
        "tie_word_embeddings": True,
        "rope_theta": 1e6,
    },
    "qwen3": {"rope_theta": 1e6},
    # `down_proj` is square, as in the published models, so that its shape does not show a transposition.
    "gpt_oss": {
        "sliding_window": 8,
        "intermediate_size": 64,
        "num_local_experts": 6,
        "max_position_embeddings": 131072,
    },
}

INPUT_IDS, CALIBRATION_IDS = torch.randint(128, (18, 40), generator=torch.Generator().manual_seed(1)).split(
    [2, 16]
)


def random_model(family: str) -> Any:
    """Return a float32 model whose values all fit bfloat16. No parameter is left at 0 or 1."""
    config = AutoConfig.for_model(family, **_SIZES | _FAMILIES[family])
    model = AutoModelForCausalLM.from_config(config, attn_implementation="eager").eval()
    model.config.architectures = [type(model).__name__]
    generator = torch.Generator().manual_seed(0)
    for name, parameter in sorted(model.named_parameters()):
        values = torch.randn(parameter.shape, generator=generator)
        if name.endswith("sinks"):
            values += 2
        elif name.endswith("bias"):
            values *= 0.2
        elif "norm" in name:
            values = 0.3 * values + (0 if family == "nemotron" else 1)
        elif parameter.dim() == 3:
            # Large enough to reach the limit of GPT-OSS's activation.
            values *= parameter.shape[1] ** -0.5 * (3 if "gate_up" in name else 0.1)
        elif "embed_tokens" not in name:
            # Rows differ in size, so that one row's scale does not fit another.
            sizes = (0.4 * torch.randn(len(values), 1, generator=generator)).exp()
            values *= sizes * parameter.shape[1] ** -0.5 * (0.4 if "down_proj" in name else 1)
        parameter.data = values.bfloat16().float()
    return model


def cast_parameters(model: Any, dtype: torch.dtype) -> Any:
    """Unlike `model.to`, leave RoPE's frequencies and the calibration's buffers in float32."""
    for parameter in model.parameters():
        if parameter.is_floating_point():
            parameter.data = parameter.data.to(dtype)
    model.config.dtype = dtype
    return model


def logits(model: Any) -> Tensor:
    return model(INPUT_IDS).logits.float()


def quantized_logits(model: Any) -> Tensors:
    """Return the logits of a model that quantizes its activations, and one layer's input and output."""
    probe: Tensors = {}
    layer = model.get_submodule("model.layers.0.mlp.down_proj")
    with (
        layer.register_forward_pre_hook(lambda _, x: probe.update(probe_input=x[0][0, :8]), prepend=True),
        layer.register_forward_hook(lambda _, x, y: probe.update(probe_output=y[0, :8])),
    ):
        return {"logits_quantized": logits(model)} | probe
