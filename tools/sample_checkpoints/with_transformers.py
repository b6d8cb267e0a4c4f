"""Unquantized checkpoints, and the FP8 layouts whose own producers need a GPU.

For those, this file rounds the weights and names the tensors. The logits are from transformers' model, with
the same rounding in plain torch.
"""

import copy
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import torch
from safetensors.torch import save_file
from torch import Tensor, nn
from transformers import FbgemmFp8Config, FineGrainedFP8Config

from tools.sample_checkpoints.models import (
    CALIBRATION_IDS,
    Tensors,
    Writer,
    cast_parameters,
    logits,
    quantized_logits,
    random_model,
)

Layers = dict[str, nn.Linear]

# Far under the usual 1,200, so that the tiny model's activations reach it.
_FBGEMM_LIMIT = 2.5


def unquantized(family: str, folder: Path) -> Tensors:
    model = random_model(family)
    expected = {"logits_unquantized": logits(model)}
    cast_parameters(model, torch.bfloat16).save_pretrained(folder)
    return expected


def fp8_static(folder: Path) -> Tensors:
    """AutoFP8's layout: one scale for each weight, and a calibrated one for its input."""
    model, scales = random_model("llama"), {}
    layers = _linear_layers(model, ["lm_head"])
    for name, layer in layers.items():
        with layer.register_forward_pre_hook(lambda _, x, name=name: scales.update({name: _one_scale(x[0])})):
            model(CALIBRATION_IDS)
    config = {"quant_method": "fp8", "activation_scheme": "static", "ignored_layers": ["lm_head"]}
    input_scales = {f"{name}.input_scale": scale for name, scale in scales.items()}
    _save(model, folder, config, _round_weights(layers, "weight_scale", _one_scale) | input_scales)
    return _references(model, layers, lambda name, x: scales[name])


def fp8_dynamic(folder: Path) -> Tensors:
    """transformers' layout with no blocks: one scale for each weight, and none stored for its input."""
    model, config = random_model("llama"), FineGrainedFP8Config(weight_block_size=None)
    layers = _linear_layers(model, ["lm_head"])
    _save(model, folder, config.to_dict(), _round_weights(layers, "weight_scale_inv", _one_scale))
    return _references(model, layers, lambda name, x: _row_scales(x))


def fbgemm_fp8(folder: Path) -> Tensors:
    """Meta's layout: a scale for each row and each token, the latter with an upper bound."""
    model = random_model("llama")
    config = FbgemmFp8Config(_FBGEMM_LIMIT, modules_to_not_convert=["lm_head", "model.layers.1.self_attn"])
    layers = _linear_layers(model, config.modules_to_not_convert)
    _save(model, folder, config.to_dict(), _round_weights(layers, "weight_scale", _row_scales))
    return _references(model, layers, lambda name, x: _row_scales(x).clamp(max=_FBGEMM_LIMIT / 448))


def _linear_layers(model: Any, skipped: list[str]) -> Layers:
    return {
        name: module
        for name, module in model.named_modules()
        if isinstance(module, nn.Linear) and not name.startswith(tuple(skipped))
    }


def _one_scale(values: Tensor) -> Tensor:
    return values.abs().max() / 448


def _row_scales(values: Tensor) -> Tensor:
    return values.abs().amax(-1, keepdim=True) / 448


def _to_fp8(values: Tensor, scale: Tensor) -> Tensor:
    return (values / scale).clamp(-448, 448).to(torch.float8_e4m3fn)


def _round_weights(layers: Layers, scale_name: str, scale_of: Callable[[Tensor], Tensor]) -> Tensors:
    """Round the layers' weights in place, and return their codes and scales."""
    stored = {}
    for name, layer in layers.items():
        scale = scale_of(layer.weight)
        codes = _to_fp8(layer.weight, scale)
        layer.weight.data = codes.float() * scale
        stored |= {f"{name}.weight": codes, f"{name}.{scale_name}": scale}
    return stored


def _save(model: Any, folder: Path, quantization: dict[str, Any], quantized: Tensors) -> None:
    config = copy.deepcopy(model.config)
    config.update({"quantization_config": quantization, "dtype": torch.bfloat16})
    config.save_pretrained(folder)
    plain = {name: tensor.bfloat16() for name, tensor in model.state_dict().items()}
    save_file(plain | quantized, folder / "model.safetensors", {"format": "pt"})


def _references(model: Any, layers: Layers, scale_of: Callable[[str, Tensor], Tensor]) -> Tensors:
    def round_input(name: str, _: nn.Module, inputs: tuple[Tensor]) -> Tensor:
        scale = scale_of(name, inputs[0])
        return _to_fp8(inputs[0], scale).float() * scale

    expected = {"logits_weight_only": logits(model)}
    for name, layer in layers.items():
        layer.register_forward_pre_hook(partial(round_input, name))
    return expected | quantized_logits(model)


WRITERS: dict[str, Writer] = {
    "mistral_bf16": partial(unquantized, "mistral"),
    "qwen2_bf16": partial(unquantized, "qwen2"),
    "qwen3_bf16": partial(unquantized, "qwen3"),
    "gpt_oss_bf16": partial(unquantized, "gpt_oss"),
    "llama_fp8_static": fp8_static,
    "llama_fp8_dynamic": fp8_dynamic,
    "llama_fbgemm_fp8": fbgemm_fp8,
}
