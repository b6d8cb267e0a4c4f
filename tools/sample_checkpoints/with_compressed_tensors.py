"""Checkpoints written by compressed-tensors, with logits from its simulated quantization."""

from functools import partial
from pathlib import Path
from typing import Any

import torch
from compressed_tensors.compressors import ModelCompressor
from compressed_tensors.quantization import QuantizationConfig, apply_quantization_config
from compressed_tensors.quantization.utils import calculate_qparams, generate_gparam
from torch import Tensor, nn

from tools.sample_checkpoints.models import (
    CALIBRATION_IDS,
    Tensors,
    Writer,
    logits,
    quantized_logits,
    random_model,
)

_FP8 = {"num_bits": 8, "type": "float", "strategy": "tensor"}


def write(family: str, folder: Path, **config: Any) -> Tensors:
    """`config` is a `QuantizationConfig`."""
    model = _calibrated(family, config)
    compressor = ModelCompressor.from_pretrained_model(model)
    # The weights are rounded in float32, so that the file has the same codes as the reference.
    compressor.compress_model(model)
    for name, parameter in model.named_parameters():
        if parameter.dtype == torch.float32 and not name.endswith("global_scale"):
            parameter.data = parameter.data.bfloat16()
    model.save_pretrained(folder)
    compressor.update_config(folder)
    return _references(_calibrated(family, config))


def _calibrated(family: str, config: dict[str, Any]) -> Any:
    """Return a model with the scales that llm-compressor's min-max calibration would set."""
    model, ranges = random_model(family), {}
    for layer in filter(lambda each: isinstance(each, nn.Linear), model.modules()):
        with layer.register_forward_pre_hook(lambda each, x: ranges.update({each: x[0].aminmax()})):
            cache = model(CALIBRATION_IDS).past_key_values
    apply_quantization_config(model, QuantizationConfig(**config))

    for layer in _quantized(model, nn.Linear):
        weights, inputs = layer.quantization_scheme.weights, layer.quantization_scheme.input_activations
        if weights.strategy == "tensor_group":
            layer.weight_global_scale.copy_(generate_gparam(*layer.weight.aminmax()))
            groups = layer.weight.unflatten(1, (-1, weights.group_size)).aminmax(dim=2)
            layer.weight_scale.copy_(calculate_qparams(*groups, weights, layer.weight_global_scale)[0])
        else:
            rows = layer.weight if weights.strategy == "channel" else layer.weight.view(1, -1)
            _set_scale(layer.weight_scale, rows.aminmax(dim=1), weights)
        if hasattr(layer, "input_global_scale"):
            layer.input_global_scale.copy_(generate_gparam(*ranges[layer]))
        elif hasattr(layer, "input_scale"):
            _set_scale(layer.input_scale, ranges[layer], inputs)
    if "kv_cache_scheme" in config:
        for block, cached in zip(model.model.layers, cache.layers, strict=True):
            scheme = block.self_attn.quantization_scheme.input_activations
            _set_scale(block.self_attn.k_scale, cached.keys.aminmax(), scheme)
            _set_scale(block.self_attn.v_scale, cached.values.aminmax(), scheme)
    return model


def _set_scale(scale: Tensor, extremes: tuple[Tensor, Tensor], scheme: Any) -> None:
    # The file holds these scales in the model's dtype.
    scale.copy_(calculate_qparams(*extremes, scheme)[0].bfloat16().view_as(scale))


def _quantized(model: Any, kind: type = nn.Module) -> list[Any]:
    return [
        each for each in model.modules() if isinstance(each, kind) and hasattr(each, "quantization_scheme")
    ]


def _references(model: Any) -> Tensors:
    layers = _quantized(model, nn.Linear)
    attentions = [each for each in _quantized(model) if each not in layers]
    schemes = {layer: layer.quantization_scheme for layer in layers}
    for attention in attentions:
        attention.quantization_enabled = False

    for layer, scheme in schemes.items():
        layer.quantization_scheme = scheme.model_copy(update={"input_activations": None})
    expected = {"logits_weight_only": logits(model)}
    for layer, scheme in schemes.items():
        layer.quantization_scheme = scheme
    if any(scheme.input_activations for scheme in schemes.values()):
        expected |= quantized_logits(model)
    if attentions:
        for attention in attentions:
            attention.quantization_enabled = True
        expected["logits_quantized_kv"] = logits(model)
    return expected


def _linear(preset: str) -> dict[str, Any]:
    return {"config_groups": {preset: ["Linear"]}, "ignore": ["lm_head"]}


WRITERS: dict[str, Writer] = {
    "qwen2_ct_fp8_kv": partial(write, "qwen2", kv_cache_scheme=_FP8, **_linear("FP8")),
    # compressed-tensors gives this one the format `naive-quantized`.
    "mistral_ct_fp8_weights": partial(
        write,
        "mistral",
        config_groups={"group_0": {"targets": ["Linear"], "weights": _FP8 | {"strategy": "channel"}}},
        ignore=["lm_head"],
    ),
    "qwen3_ct_nvfp4": partial(write, "qwen3", **_linear("NVFP4")),
    # A name outranks a regular expression. The output layer is quantized, and no `o_proj` is.
    "llama_ct_mixed_fp8": partial(
        write,
        "llama",
        config_groups={
            "NVFP4A16": ["re:.*mlp.*", "re:.*[qk]_proj"],
            "FP8_DYNAMIC": ["model.layers.0.mlp.down_proj", "re:.*v_proj", "lm_head"],
        },
    ),
}
