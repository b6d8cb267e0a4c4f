"""Nemotron in each of its formats. `test_nemotron_fp8.py` has the main one."""

import pytest
import torch

from engine import LLM
from engine.kernels.support import Feature
from tests.engine.references import (
    CHECKPOINTS,
    DTYPES,
    check_decode_is_a_graph,
    check_logits,
    copy_checkpoint,
    decoded_logits,
    decoder_of,
    error,
    expected,
    probe_error,
    skip_unless_supported,
)


@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize(
    ("name", "reference"),
    [
        ("bf16", "unquantized"),
        ("fp8_kv", "weight_only"),
        ("fp8_kv", "quantized"),
        ("fp8_rowwise", "weight_only"),
        ("fp8_rowwise", "quantized"),
        ("nvfp4", "weight_only"),
        ("nvfp4", "quantized"),
    ],
)
def test_logits(device, name, reference, dtype):
    check_logits(f"nemotron_{name}", reference, device, dtype)


@pytest.mark.parametrize("name", ["nemotron_fp8_rowwise", "nemotron_nvfp4"])
def test_probe(device, name):
    assert probe_error(name, device) < 1e-4


@pytest.mark.gpu
@pytest.mark.parametrize(("name", "reference"), [("bf16", "unquantized"), ("fp8_kv", "quantized_kv")])
def test_use_custom_cublas_mm(name, reference, monkeypatch):
    monkeypatch.delattr("engine.kernels.skinny_matmul.skinny_matmul")
    check_logits(f"nemotron_{name}", reference, "cuda", "bfloat16", use_custom_cublas_mm=True)


def test_cache_scales_change_the_logits(device, tmp_path):
    skip_unless_supported(Feature.FP8_KV_CACHE, device)
    ids = expected("nemotron_fp8_kv")["input_ids"]
    original = LLM(CHECKPOINTS / "nemotron_fp8_kv", device).logits(ids)
    for name in ("k_proj.k_scale", "v_proj.v_scale"):
        key = f"model.layers.0.self_attn.{name}"
        folder = copy_checkpoint(
            "nemotron_fp8_kv", tmp_path / name, tensors=lambda t, key=key: t[key].div_(50)
        )
        assert error(LLM(folder, device).logits(ids), original) > 0.2


def test_an_older_export(device, tmp_path):
    """The old config dialect, quantization in its own file only, and cache scales raised to 1."""

    def config(values):
        del values["quantization_config"]
        values["rope_theta"] = values.pop("rope_parameters")["rope_theta"]
        values.update(torch_dtype=values.pop("dtype"), kv_channels=values.pop("head_dim"), rope_scaling=None)

    def tensors(weights):
        weights.update({name: torch.ones(1) for name in weights if name.endswith(("k_scale", "v_scale"))})

    llm = LLM(copy_checkpoint("nemotron_fp8_kv", tmp_path / "old", config=config, tensors=tensors), device)
    want = expected("nemotron_fp8_kv")
    assert error(llm.logits(want["input_ids"]), want["logits_quantized_kv"]) < 0.12


def test_q_k_and_v_with_scales_far_apart_fuse_exactly(device, tmp_path):
    skip_unless_supported(Feature.FP8, device)
    prefix, weights = "model.layers.0.self_attn.", {}

    def spread(tensors):
        tensors[f"{prefix}k_proj.weight_scale"] *= 100
        tensors[f"{prefix}v_proj.weight_scale"] /= 100
        weights.update(tensors)

    llm = LLM(copy_checkpoint("nemotron_fp8_kv", tmp_path / "spread", tensors=spread), device, "float32")
    codes = torch.randn(5, 128, generator=torch.Generator().manual_seed(0)).mul(50).to(torch.float8_e4m3fn)
    x = codes.float() * weights[f"{prefix}q_proj.input_scale"]
    fused = decoder_of(llm).blocks[0].attention.qkv(x.to(device))
    for name, got in zip("qkv", fused.split([384, 128, 128], 1), strict=True):
        weight = weights[f"{prefix}{name}_proj.weight"].float() * weights[f"{prefix}{name}_proj.weight_scale"]
        assert error(got, x @ weight.T) < 1e-4


def test_only_q_proj_is_left_unquantized(device, tmp_path):
    skip_unless_supported(Feature.FP8, device)

    def widen_q(tensors):
        for name in [name.removesuffix("weight") for name in tensors if name.endswith("q_proj.weight")]:
            tensors[f"{name}weight"] = tensors[f"{name}weight"].float() * tensors.pop(f"{name}weight_scale")
            del tensors[f"{name}input_scale"]

    def exclude_q(values):
        values["quantization_config"]["ignore"].append("*.self_attn.q_proj")

    folder = copy_checkpoint(
        "nemotron_fp8_kv",
        tmp_path / "mixed",
        tensors=widen_q,
        config=exclude_q,
        without=["hf_quant_config.json"],
    )
    want = expected("nemotron_fp8_kv")
    weight_only = LLM(folder, device, "float32", quantize_activations=False, fp8_kv_cache=False)
    assert error(weight_only.logits(want["input_ids"]), want["logits_weight_only"]) < 1e-5
    assert (
        error(decoded_logits(LLM(folder, device), want["input_ids"], 34), want["logits_quantized_kv"][:, 33:])
        < 0.12
    )


@pytest.mark.slow
@pytest.mark.interpreter
def test_the_kernels_together_in_the_interpreter(monkeypatch):
    monkeypatch.setattr("engine.runtime.llm.sm_of", lambda device: 90)
    llm, want = LLM(CHECKPOINTS / "nemotron_fp8_kv", "cpu", "float32"), expected("nemotron_fp8_kv")
    assert error(decoded_logits(llm, want["input_ids"][:, :4], 3), want["logits_quantized_kv"][:, 2:4]) < 0.03


@pytest.mark.gpu
def test_decode_replays_a_graph(monkeypatch):
    check_decode_is_a_graph("nemotron_fp8_kv", monkeypatch)
