"""Llama in each of its formats."""

import pytest
import torch

from engine import LLM
from engine.checkpoints.checkpoint import Checkpoint
from tests.engine.references import DTYPES, check_logits, copy_checkpoint, error, expected, probe_error


@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize(
    ("name", "reference"),
    [
        ("bf16", "unquantized"),
        ("ct_fp8_dynamic", "weight_only"),
        ("ct_fp8_dynamic", "quantized"),
        ("fp8_kv", "quantized"),
        ("fp8_kv", "quantized_kv"),
        ("fp8_rowwise", "quantized"),
        ("nvfp4", "weight_only"),
        ("nvfp4", "quantized"),
    ],
)
def test_logits(device, name, reference, dtype):
    check_logits(f"llama_{name}", reference, device, dtype)


@pytest.mark.parametrize("name", ["llama_ct_fp8_dynamic", "llama_fp8_kv", "llama_fp8_rowwise", "llama_nvfp4"])
def test_probe(device, name):
    assert probe_error(name, device) < 1e-4


def test_float16(device):
    check_logits("llama_bf16", "unquantized", device, "float16")


def test_tied_embeddings(device, tmp_path):
    def same_head(tensors):
        tensors["lm_head.weight"] = tensors["model.embed_tokens.weight"].clone()

    def tie(values):
        values["tie_word_embeddings"] = True

    untied = copy_checkpoint("llama_bf16", tmp_path / "untied", tensors=same_head)
    tied = copy_checkpoint(
        "llama_bf16", tmp_path / "tied", tensors=lambda t: t.pop("lm_head.weight"), config=tie
    )
    ids = expected("llama_bf16")["input_ids"]
    assert torch.equal(LLM(tied, device).logits(ids), LLM(untied, device).logits(ids))


def test_compressed_tensors_with_static_scales(tmp_path):
    def relabel(values):
        scheme = {"type": "float", "num_bits": 8, "strategy": "tensor", "dynamic": False}
        values["quantization_config"] = {
            "quant_method": "compressed-tensors",
            "format": "float-quantized",
            "config_groups": {"group_0": {"weights": scheme, "input_activations": scheme}},
            "ignore": ["re:.*lm_head"],
        }

    def reshape(tensors):
        for name in [name for name in tensors if name.endswith("_scale")]:
            scale = tensors.pop(name)
            if not name.endswith((".k_scale", ".v_scale")):
                tensors[name] = scale.reshape(1)

    folder = copy_checkpoint(
        "llama_fp8_kv", tmp_path / "static", config=relabel, tensors=reshape, without=["hf_quant_config.json"]
    )
    want = expected("llama_fp8_kv")
    assert error(LLM(folder, "cpu", "float32").logits(want["input_ids"]), want["logits_quantized"]) < 0.03


@pytest.mark.slow
@pytest.mark.parametrize(
    "scaling",
    [
        {"rope_type": "linear", "factor": 4.0},
        {
            "rope_type": "llama3",
            "factor": 8.0,
            "low_freq_factor": 1.0,
            "high_freq_factor": 4.0,
            "original_max_position_embeddings": 512,
        },
        {"rope_type": "yarn", "factor": 8.0, "original_max_position_embeddings": 512},
    ],
    ids=lambda scaling: scaling["rope_type"],
)
def test_scaled_rotary_frequencies_equal_those_of_transformers(scaling, tmp_path):
    from transformers import AutoConfig
    from transformers.modeling_rope_utils import ROPE_INIT_FUNCTIONS

    folder = copy_checkpoint(
        "llama_bf16", tmp_path / "scaled", config=lambda c: c["rope_parameters"].update(scaling)
    )
    frequencies, gain = ROPE_INIT_FUNCTIONS[scaling["rope_type"]](AutoConfig.from_pretrained(folder), "cpu")
    rope = Checkpoint.open(folder).config.rope
    assert rope.frequencies == pytest.approx(frequencies.tolist(), rel=1e-5)
    assert rope.gain == pytest.approx(gain)
