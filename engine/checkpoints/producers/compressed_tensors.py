"""compressed-tensors, the format of llm-compressor. Each group quantizes the layers that it targets."""

from engine.checkpoints.producers.common import (
    BLOCK_FP8,
    check_float,
    check_fp8_cache,
    read_groups,
    read_patterns,
    read_targets,
    refuse_format,
)
from engine.checkpoints.quant_config import CheckpointQuant, Inputs, Scheme
from engine.config.fields import Fields
from engine.quant.algo_names import QuantAlgo
from engine.quant.fp4 import NVFP4_GROUP

_FORMATS = ("float-quantized", "naive-quantized", "nvfp4-pack-quantized", "mixed-precision")


def read(fields: Fields) -> CheckpointQuant:
    groups = read_groups(fields)
    targets = read_targets((group, _scheme(group)) for group in groups)
    for section in (fields, *groups) if groups else ():
        section.choice("format", _FORMATS, _FORMATS[0])
    # Sparse weights that are stored whole need nothing from the engine.
    fields.section("sparsity_config").choice("format", ("dense",), "dense")
    if fields.values.get("moe_sparsity_config"):
        fields.refuse("moe_sparsity_config", "is not supported")
    if "kv_cache_scheme" in fields:
        check_fp8_cache(fields.section("kv_cache_scheme"))
    return CheckpointQuant(targets, read_patterns(fields, "ignore"), "kv_cache_scheme" in fields)


def _scheme(group: Fields) -> Scheme:
    if "weights" not in group:
        group.refuse("weights", "is missing: the engine cannot quantize activations alone")
    if "output_activations" in group:
        group.refuse("output_activations", "is not supported")
    weights, inputs = group.section("weights"), group.section("input_activations")
    if weights.values.get("type") == "int":
        refuse_format(weights, "type", "integer weights, such as AWQ's and GPTQ's")
    if weights.values.get("strategy") == "block":
        refuse_format(weights, "strategy", BLOCK_FP8)
    if weights.flag("dynamic", False):
        weights.refuse("dynamic", "must be false")
    quantized_inputs = inputs if "input_activations" in group else None
    return (_nvfp4 if weights.count("num_bits") == 4 else _fp8)(weights, quantized_inputs)


def _fp8(weights: Fields, inputs: Fields | None) -> Scheme:
    check_float(weights, 8)
    rowwise = weights.choice("strategy", ("channel", "tensor")) == "channel"
    layout = QuantAlgo.FP8_PER_CHANNEL_PER_TOKEN if rowwise else QuantAlgo.FP8
    if inputs is None:
        return Scheme(layout, Inputs.UNQUANTIZED)
    check_float(inputs, 8)
    per_token = inputs.choice("strategy", ("token", "tensor")) == "token"
    if inputs.flag("dynamic", False) != per_token:
        inputs.refuse("dynamic", "must be true with scales by token, and false with one scale a tensor")
    if per_token and "scale_dtype" in inputs:
        inputs.refuse("scale_dtype", "is not supported: a token's scale is float32")
    return Scheme(layout, Inputs.PER_TOKEN if per_token else Inputs.STORED_SCALE)


def _nvfp4(weights: Fields, inputs: Fields | None) -> Scheme:
    for numbers in (weights,) if inputs is None else (weights, inputs):
        check_float(numbers, 4)
        numbers.choice("strategy", ("tensor_group",))
        numbers.choice("scale_dtype", ("torch.float8_e4m3fn",), "torch.float8_e4m3fn")
        if numbers.count("group_size") != NVFP4_GROUP:
            numbers.refuse("group_size", f"must be {NVFP4_GROUP}")
    if inputs is None:
        return Scheme(QuantAlgo.NVFP4, Inputs.UNQUANTIZED, global_scales=True)
    inputs.choice("dynamic", ("local",))
    return Scheme(QuantAlgo.NVFP4, Inputs.STORED_SCALE, global_scales=True)
