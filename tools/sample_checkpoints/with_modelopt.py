"""Checkpoints exported by NVIDIA's ModelOpt, with logits from its simulated quantization."""

import copy
from pathlib import Path
from typing import Any

import modelopt.torch.quantization as mtq
import torch
from modelopt.recipe import load_recipe
from modelopt.torch.export import export_hf_checkpoint
from modelopt.torch.export.unified_export_hf import requantize_resmooth_fused_llm_layers
from modelopt.torch.quantization.qtensor import NVFP4QTensor
from safetensors.torch import load_file

from tools.sample_checkpoints.models import (
    CALIBRATION_IDS,
    Tensors,
    Writer,
    cast_parameters,
    logits,
    quantized_logits,
    random_model,
)

_FP8 = {"num_bits": (4, 3), "axis": None}


def fp8_default(folder: Path) -> Tensors:
    """The default recipe, which declares an FP8 cache and stores no scales for it."""
    recipe = load_recipe("general/ptq/fp8_default-kv_fp8_cast").quantize.model_dump()
    return _export("nemotron", recipe, folder)


def fp8_head(folder: Path) -> Tensors:
    return _export("llama", _with_fp8(mtq.FP8_DEFAULT_CFG, "lm_head"), folder)


def w4a16_nvfp4(folder: Path) -> Tensors:
    return _export("llama", mtq.W4A16_NVFP4_CFG, folder)


def mixed_precision(folder: Path) -> Tensors:
    """NVFP4 weights in attention, and FP8 weights and inputs in the MLP."""
    return _export("llama", _with_fp8(mtq.W4A16_NVFP4_CFG, "*mlp*"), folder)


def _with_fp8(recipe: dict[str, Any], modules: str) -> dict[str, Any]:
    rules = [{"quantizer_name": f"{modules}.{kind}_quantizer", "cfg": _FP8} for kind in ("weight", "input")]
    return recipe | {"quant_cfg": [*recipe["quant_cfg"], *rules]}


def _export(family: str, recipe: dict[str, Any], folder: Path) -> Tensors:
    model = random_model(family)
    mtq.quantize(model, copy.deepcopy(recipe), lambda each: each(CALIBRATION_IDS))
    # The exporter merges the ranges of layers that share an input. The reference needs the merged ones too.
    requantize_resmooth_fused_llm_layers(model)
    reference = copy.deepcopy(model)
    export_hf_checkpoint(cast_parameters(model, torch.bfloat16), export_dir=folder)
    _use_stored_weights(reference, load_file(folder / "model.safetensors"))

    inputs, cache = (_disable(reference, kind) for kind in ("input_quantizer", "bmm_quantizer"))
    expected = {"logits_weight_only": logits(reference)}
    if inputs:
        for quantizer in inputs:
            quantizer.enable()
        expected |= quantized_logits(reference)
    if cache:
        for quantizer in cache:
            quantizer.enable()
        expected["logits_quantized_kv"] = logits(reference)
    return expected


def _use_stored_weights(model: Any, stored: Tensors) -> None:
    """The simulator rounds some FP8 ties unlike the exporter, and needs a GPU for NVFP4."""
    _disable(model, "weight_quantizer")
    for name, layer in model.named_modules():
        codes, scale = stored.get(f"{name}.weight"), stored.get(f"{name}.weight_scale")
        if f"{name}.weight_scale_2" in stored:
            layer.weight.data = NVFP4QTensor(layer.weight.shape, torch.float32, codes).dequantize(
                torch.float32,
                scale=scale,
                double_scale=stored[f"{name}.weight_scale_2"],
                block_sizes={-1: 16},
            )
        elif scale is not None:
            layer.weight.data = codes.float() * scale


def _disable(model: Any, kind: str) -> list[Any]:
    """Disable the quantizers of a kind, and return those that were enabled."""
    quantizers = [each for name, each in model.named_modules() if name.endswith(kind) and each.is_enabled]
    for quantizer in quantizers:
        quantizer.disable()
    return quantizers


WRITERS: dict[str, Writer] = {
    "nemotron_fp8_default": fp8_default,
    "llama_fp8_head": fp8_head,
    "llama_w4a16_nvfp4": w4a16_nvfp4,
    "llama_mixed_fp8": mixed_precision,
}
