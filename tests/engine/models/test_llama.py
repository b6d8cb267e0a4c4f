"""Llama in each of its formats."""

import pytest
import torch

from engine import LLM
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
        ("w4a16_nvfp4", "weight_only"),
        ("fp8_head", "weight_only"),
        ("fp8_head", "quantized"),
        ("fp8_static", "quantized"),
        ("fp8_dynamic", "weight_only"),
        ("fp8_dynamic", "quantized"),
        ("fbgemm_fp8", "weight_only"),
        ("fbgemm_fp8", "quantized"),
        ("mixed_fp8", "weight_only"),
        ("mixed_fp8", "quantized"),
        ("ct_mixed_fp8", "weight_only"),
        ("ct_mixed_fp8", "quantized"),
    ],
)
def test_logits(device, name, reference, dtype):
    check_logits(f"llama_{name}", reference, device, dtype)


@pytest.mark.parametrize(
    "name",
    [
        "llama_ct_fp8_dynamic",
        "llama_fp8_kv",
        "llama_fp8_rowwise",
        "llama_nvfp4",
        "llama_fp8_static",
        "llama_fp8_dynamic",
        "llama_fbgemm_fp8",
        "llama_mixed_fp8",
        "llama_ct_mixed_fp8",
    ],
)
def test_probe(device, name):
    assert probe_error(name, device) < 1e-4


def test_float16(device):
    check_logits("llama_bf16", "unquantized", device, "float16")


@pytest.mark.parametrize("absent", ["lm_head.weight", "model.embed_tokens.weight"])
def test_tied_embeddings(device, absent, tmp_path):
    def same_head(tensors):
        tensors["lm_head.weight"] = tensors["model.embed_tokens.weight"].clone()

    def only_one(tensors):
        same_head(tensors)
        del tensors[absent]

    def tie(values):
        values["tie_word_embeddings"] = True

    untied = copy_checkpoint("llama_bf16", tmp_path / "untied", tensors=same_head)
    tied = copy_checkpoint("llama_bf16", tmp_path / "tied", tensors=only_one, config=tie)
    ids = expected("llama_bf16")["input_ids"]
    assert torch.equal(LLM(tied, device).logits(ids), LLM(untied, device).logits(ids))


def test_compressed_tensors_with_static_scales(tmp_path):
    def relabel(values):
        scheme = {"type": "float", "num_bits": 8, "strategy": "tensor", "dynamic": False}
        values["quantization_config"] = {
            "quant_method": "compressed-tensors",
            "format": "naive-quantized",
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
