"""SM gating: what `build` picks, what falls back, and what is refused before any weight is read."""

import json

import pytest

from engine import LLM, EngineError
from engine.checkpoints.checkpoint import Checkpoint
from engine.checkpoints.quant_config import CheckpointQuant
from engine.cli import main
from engine.kernels.support import SMS, Feature, Kernel, kernel_for
from engine.layers.linear_formats import DenseLinear, Nvfp4Linear
from engine.quant import QuantAlgo
from engine.runtime.kernel_plan import PlanOptions, make_plan, plan_for
from tests.engine.references import CHECKPOINTS, copy_checkpoint, decoder_of

FP8 = CHECKPOINTS / "llama_fp8_kv"


def build(source, output, *options):
    return main(["build", "--checkpoint_dir", str(source), "--output_dir", str(output), *options])


@pytest.mark.parametrize("sm", SMS)
def test_sinks_and_mxfp4_have_a_kernel_on_every_sm(sm):
    plan = make_plan(CheckpointQuant.uniform(QuantAlgo.W4A16_MXFP4), sm, PlanOptions())
    assert (plan.kernels[Feature.ATTENTION], plan.kernels[Feature.MXFP4_W4A16]) == (Kernel.FLASH, Kernel.FP4)
    assert plan.fallbacks == ()


def test_an_engine_records_its_plan_and_refuses_another_sm(tmp_path, capsys):
    assert build(FP8, tmp_path / "engine", "--sm", "120", "--no-fp8_kv_cache") == 0
    assert "Plan for SM 120" in capsys.readouterr().out
    plan = json.loads((tmp_path / "engine/stagebot_engine.json").read_text())["plan"]
    assert (plan["sm"], plan["kernels"]) == (120, {"dense": "cublas", "attention": "flash", "fp8": "cublas"})

    engine = Checkpoint.open(tmp_path / "engine")
    assert plan_for(engine, 120, PlanOptions()).kernels == plan["kernels"]
    assert Feature.FP8_KV_CACHE in plan_for(engine, 120, PlanOptions(fp8_kv_cache=True)).kernels
    assert plan_for(engine, None, PlanOptions()).kernels[Feature.FP8] is Kernel.REFERENCE
    with pytest.raises(EngineError, match="built for SM 120, and this GPU is SM 90"):
        plan_for(engine, 90, PlanOptions())
    assert build(tmp_path / "engine", tmp_path / "again") == 2


@pytest.mark.parametrize("sm", [80, 86])
def test_fp8_falls_back_on_ampere_and_says_why(sm, tmp_path, capsys, monkeypatch):
    assert build(FP8, tmp_path / "engine", "--sm", str(sm)) == 0
    said = capsys.readouterr().out
    assert (
        f"SM {sm} has no FP8 arithmetic" in said
        and "weights are widened" in said
        and "the cache holds" in said
    )

    monkeypatch.setattr("engine.runtime.llm.sm_of", lambda device: sm)
    decoder = decoder_of(LLM(tmp_path / "engine", "cpu"))
    assert isinstance(decoder.blocks[0].mlp.down, DenseLinear)
    assert decoder.cache_dtype == decoder.blocks[0].mlp.down.weight.dtype == decoder.embedding.dtype


def test_only_the_fp8_layers_of_a_mixed_checkpoint_fall_back(monkeypatch):
    monkeypatch.setattr("engine.runtime.llm.sm_of", lambda device: 80)
    llm = LLM(CHECKPOINTS / "llama_mixed_fp8", "cpu")
    block = decoder_of(llm).blocks[0]
    assert (type(block.attention.qkv), type(block.mlp.up)) == (Nvfp4Linear, DenseLinear)
    assert len(llm.plan.fallbacks) == 1


@pytest.mark.parametrize(
    ("name", "options", "complaint"),
    [
        ("gpt_oss_mxfp4", ["--sm", "86", "--quantize_activations"], "mxfp4_w4a8 runs only on SM 89, 90"),
        ("llama_fp8_kv", ["--sm", "80", "--quantize_activations"], "fp8 runs only on SM 89, 90"),
        ("llama_bf16", ["--sm", "80", "--fp8_kv_cache"], "fp8_kv_cache runs only on SM 89, 90"),
        ("llama_bf16", ["--sm", "75"], "no kernels for SM 75"),
        ("llama_bf16", ["--quantize_activations"], "needs a checkpoint with quantized activations"),
        ("llama_w4a16_nvfp4", ["--quantize_activations"], "needs a checkpoint with quantized activations"),
    ],
    ids=["w4a8", "fp8", "cache", "unknown_sm", "not_quantized", "only_weights"],
)
def test_a_refusal_comes_before_the_weights(name, options, complaint, tmp_path, capsys):
    weightless = copy_checkpoint(name, tmp_path / "model", without=["*.safetensors"])
    assert build(weightless, tmp_path / "engine", *options) == 2
    assert complaint in capsys.readouterr().err


@pytest.mark.parametrize(
    ("sm", "choice", "kernel"),
    [(90, None, "skinny"), (90, True, "cublas"), (121, None, "cublas"), (121, False, "skinny")],
)
def test_use_custom_cublas_mm(sm, choice, kernel):
    kernels = make_plan(
        CheckpointQuant.uniform(QuantAlgo.FP8), sm, PlanOptions(use_custom_cublas_mm=choice)
    ).kernels
    assert kernels[Feature.DENSE] == kernels[Feature.FP8] == kernel


def test_an_option_is_true_false_or_none():
    with pytest.raises(EngineError, match="fp8_kv_cache is 'no', but should be a valid boolean"):
        LLM(FP8, "cpu", fp8_kv_cache="no")


def test_info_prints_the_whole_table(capsys):
    assert main(["info"]) == 0
    rows = {line.split()[0]: line.split()[1:] for line in capsys.readouterr().out.splitlines() if line}
    assert rows["feature"] == [f"sm{sm}" for sm in SMS]
    for feature in Feature:
        assert rows[feature] == [kernel_for(feature, sm) or "-" for sm in SMS]
