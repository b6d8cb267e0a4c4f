"""GPT-OSS with MXFP4 or unquantized experts. The tiny models' window is 8, which their 40 tokens cross."""

import pytest
import torch

from engine import LLM, EngineError
from engine.checkpoints.checkpoint import Checkpoint
from engine.cli import main
from engine.kernels.support import Feature
from tests.engine.references import (
    CHECKPOINTS,
    DTYPES,
    check_decode_is_a_graph,
    check_logits,
    copy_checkpoint,
    decoded_logits,
    error,
    expected,
    skip_unless_supported,
)

NAME = "gpt_oss_mxfp4"


@pytest.mark.parametrize("dtype", DTYPES)
def test_w4a16_logits(device, dtype):
    check_logits(NAME, "weight_only", device, dtype)


@pytest.mark.parametrize("dtype", DTYPES)
def test_unquantized_logits(device, dtype):
    check_logits("gpt_oss_bf16", "unquantized", device, dtype)


@pytest.mark.parametrize("dtype", DTYPES)
def test_w4a8_logits(device, dtype):
    """There is no outside reference for W4A8; rounding the experts' inputs moves logits by 0.03."""
    skip_unless_supported(Feature.MXFP4_W4A8, device)
    llm, want = LLM(CHECKPOINTS / NAME, device, dtype, quantize_activations=True), expected(NAME)
    assert 0.015 < error(llm.logits(want["input_ids"]), want["logits_weight_only"]) < 0.05
    assert (
        0.015 < error(decoded_logits(llm, want["input_ids"], 24), want["logits_weight_only"][:, 23:]) < 0.05
    )


@pytest.mark.gpu
def test_use_custom_cublas_mm(monkeypatch):
    monkeypatch.delattr("engine.kernels.skinny_matmul.skinny_matmul")
    check_logits(NAME, "weight_only", "cuda", "bfloat16", use_custom_cublas_mm=True)


def test_an_fp8_cache_without_scales(device):
    skip_unless_supported(Feature.FP8_KV_CACHE, device)
    llm, want = LLM(CHECKPOINTS / NAME, device, fp8_kv_cache=True), expected(NAME)
    assert (
        0.015 < error(decoded_logits(llm, want["input_ids"], 24), want["logits_weight_only"][:, 23:]) < 0.12
    )


def test_yarn_frequencies():
    frequencies = Checkpoint.open(CHECKPOINTS / NAME).config.rope.frequencies
    assert frequencies == pytest.approx(expected(NAME)["rope_inv_freq"].tolist(), rel=1e-5)


def test_the_newer_config_dialect(tmp_path):
    def modernise(values):
        values["rope_parameters"] = values.pop("rope_scaling") | {"rope_theta": values.pop("rope_theta")}
        del values["layer_types"], values["num_experts_per_tok"]

    folder = copy_checkpoint(NAME, tmp_path / "newer", config=modernise)
    assert Checkpoint.open(folder).config == Checkpoint.open(CHECKPOINTS / NAME).config


def test_experts_per_token_is_not_dropped_for_transformers_default(tmp_path):
    def only_openais_name(values):
        values.update(num_experts_per_tok=None, experts_per_token=2)

    with pytest.raises(EngineError, match="experts_per_token must also be given as num_experts_per_tok"):
        Checkpoint.open(copy_checkpoint(NAME, tmp_path / "model", config=only_openais_name))


def test_an_engine_keeps_its_experts_packed_and_its_options(device, tmp_path):
    skip_unless_supported(Feature.MXFP4_W4A8, device)
    source, built = CHECKPOINTS / NAME, tmp_path / "engine"
    assert (
        main(["build", "--checkpoint_dir", str(source), "--output_dir", str(built), "--quantize_activations"])
        == 0
    )

    assert (
        sum(path.stat().st_size for path in built.glob("*.safetensors"))
        < 1.05 * (source / "model.safetensors").stat().st_size
    )
    ids = expected(NAME)["input_ids"]
    assert torch.equal(
        LLM(built, device).logits(ids), LLM(source, device, quantize_activations=True).logits(ids)
    )


@pytest.mark.slow
@pytest.mark.interpreter
def test_the_kernels_together_in_the_interpreter(monkeypatch):
    monkeypatch.setattr("engine.runtime.llm.sm_of", lambda device: 90)
    llm, want = LLM(CHECKPOINTS / NAME, "cpu", "float32"), expected(NAME)
    assert (
        error(decoded_logits(llm, want["input_ids"][:1, :10], 9), want["logits_weight_only"][:1, 8:10]) < 1e-5
    )


@pytest.mark.gpu
def test_decode_replays_a_graph(monkeypatch):
    check_decode_is_a_graph(NAME, monkeypatch)
