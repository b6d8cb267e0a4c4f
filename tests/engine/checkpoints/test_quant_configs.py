"""Each key of a quantization config is applied, or refused by its name."""

import json
from functools import reduce

import pytest

from engine import EngineError
from engine.checkpoints.producers.methods import read_quant_config
from engine.checkpoints.quant_config import Inputs
from engine.config.fields import Fields
from engine.quant import QuantAlgo
from tests.engine.references import CHECKPOINTS

GROUP = "config_groups.group_0"
FP8, NVFP4 = "llama_ct_fp8_dynamic", "qwen3_ct_nvfp4"
CHANNELS = {"type": "float", "num_bits": 8, "strategy": "channel"}


def read(quantization, key="quantization_config"):
    return read_quant_config(Fields({key: quantization}, "config.json"), Fields({}, "absent"))


def changed(name, path, value):
    quantization = json.loads((CHECKPOINTS / name / "config.json").read_text())["quantization_config"]
    *parents, key = path.split(".")
    reduce(dict.get, parents, quantization)[key] = value
    return quantization


def refusal(quantization):
    with pytest.raises(EngineError) as caught:
        read(quantization)
    return str(caught.value)


@pytest.mark.parametrize(
    ("name", "path", "value"),
    [
        (FP8, "transform_config", {"config_groups": {"v": {"type": "hadamard"}}}),
        (FP8, "sparsity_config", {"format": "sparse-24-bitmask"}),
        (FP8, "format", "marlin-24"),
        (FP8, f"{GROUP}.format", "mxfp8-quantized"),
        (FP8, f"{GROUP}.targets", ["Embedding"]),
        (FP8, f"{GROUP}.targets", ["Linear", "LlamaAttention"]),
        (FP8, f"{GROUP}.targets", ["re:("]),
        (FP8, f"{GROUP}.weights", None),
        (FP8, f"{GROUP}.weights.symmetric", False),
        (FP8, f"{GROUP}.weights.dynamic", True),
        (FP8, f"{GROUP}.weights.strategy", "group"),
        (FP8, f"{GROUP}.input_activations.type", "int"),
        (FP8, f"{GROUP}.input_activations.dynamic", False),
        (FP8, f"{GROUP}.input_activations.scale_dtype", "torch.uint8"),
        (FP8, f"{GROUP}.output_activations", CHANNELS),
        (NVFP4, f"{GROUP}.weights.group_size", 32),
        (NVFP4, f"{GROUP}.input_activations.num_bits", 8),
        (NVFP4, f"{GROUP}.input_activations.dynamic", True),
        ("qwen2_ct_fp8_kv", "kv_cache_scheme.strategy", "attn_head"),
        ("qwen2_ct_fp8_kv", "kv_cache_scheme.dynamic", True),
        ("llama_fp8_kv", "kv_cache_scheme.num_bits", 4),
        ("llama_fp8_kv", "kv_cache_quant_algo", "NVFP4"),
        ("llama_fp8_kv", "quant_algo", "W8A8_SQ_PER_CHANNEL"),
        ("llama_w4a16_nvfp4", "group_size", 32),
        ("llama_w4a16_nvfp4", "pre_quant_scale", True),
        ("llama_fp8_dynamic", "scale_fmt", "ue8m0"),
        ("llama_fp8_dynamic", "activation_scheme", "none"),
        ("llama_fbgemm_fp8", "modules_to_not_convert", ["("]),
    ],
    ids=lambda value: value.rpartition(".")[2] if isinstance(value, str) else "",
)
def test_what_the_engine_does_not_compute_is_refused_by_name(name, path, value):
    assert f"config.json: quantization_config.{path}" in refusal(changed(name, path, value))


@pytest.mark.parametrize(
    ("quantization", "what"),
    [
        ({"quant_method": "fp8", "weight_block_size": [128, 128]}, "block FP8"),
        ({"quant_algo": "FP8_PB_WO"}, "block FP8"),
        (changed(FP8, f"{GROUP}.weights.strategy", "block"), "block FP8"),
        ({"quant_method": "awq", "bits": 4}, "AWQ"),
        ({"quant_algo": "W4A16_AWQ"}, "AWQ"),
        ({"quant_method": "GPTQ", "bits": 4}, "GPTQ"),
        (changed(FP8, f"{GROUP}.weights.type", "int"), "integer weights, such as AWQ's and GPTQ's"),
    ],
    ids=lambda value: value[:9] if isinstance(value, str) else "",
)
def test_a_format_that_is_not_run_is_named_with_what_to_do(quantization, what):
    message = refusal(quantization)
    assert f"the engine does not run {what}." in message and "stagebot-engine convert" in message


def test_a_name_outranks_a_regular_expression_which_outranks_linear():
    tokens = {"type": "float", "num_bits": 8, "strategy": "token", "dynamic": True}
    groups = {
        "all": {"targets": ["Linear"], "weights": CHANNELS},
        "mlp": {"targets": ["re:.*mlp"], "weights": CHANNELS, "input_activations": tokens},
        "one": {
            "targets": ["x.mlp.up"],
            "weights": CHANNELS,
            "input_activations": CHANNELS | {"strategy": "tensor"},
        },
    }
    quant = read({"quant_method": "compressed-tensors", "config_groups": groups, "ignore": ["re:.*gate"]})

    inputs = [quant.scheme_of(name).inputs for name in ("x.attention.q", "x.mlp.down", "x.mlp.up")]
    assert inputs == [Inputs.UNQUANTIZED, Inputs.PER_TOKEN, Inputs.STORED_SCALE]
    assert quant.scheme_of("x.mlp.gate") is None


@pytest.mark.parametrize(
    "entry",
    ["model.layers.1", "model.layers.1.", "down_proj", "model.layers.*.mlp", "mlp", "model.layers.10"],
)
def test_unconverted_modules_are_those_that_transformers_leaves(entry):
    from transformers.quantizers.quantizers_utils import should_convert_module

    quant = read({"quant_method": "fbgemm_fp8", "modules_to_not_convert": [entry]})
    for name in (
        "model.layers.1.mlp.down_proj",
        "model.layers.10.mlp.up_proj",
        "model.layers.1.self_attn.q_proj",
    ):
        assert (quant.scheme_of(name) is not None) == should_convert_module(name, [entry])


def test_older_places_for_the_config():
    quantization = changed(FP8, "format", "naive-quantized")
    assert read(quantization, "compression_config").algo is QuantAlgo.FP8_PER_CHANNEL_PER_TOKEN
    assert read({"quant_method": "modelopt", "quantization": {"quant_algo": "FP8"}}).algo is QuantAlgo.FP8


def test_modelopts_file_may_add_only_an_fp8_cache():
    config = Fields({"quantization_config": {"quant_method": "mxfp4"}}, "config.json")
    file = Fields(
        {"quantization": {"quant_algo": None, "kv_cache_quant_algo": "FP8"}}, "hf_quant_config.json"
    )
    quant = read_quant_config(config, file)
    assert (quant.algo, quant.fp8_kv_cache) == (QuantAlgo.W4A16_MXFP4, True)
