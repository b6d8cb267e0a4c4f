"""ModelOpt's pre-quantized FP8 Nemotron, with static scales and an FP8 cache, from its folder to text."""

import pytest
import torch

from engine import LLM
from engine.cli import main
from engine.kernels.support import Feature
from tests.engine.references import (
    CHECKPOINTS,
    DTYPES,
    check_logits,
    error,
    expected,
    probe_error,
    skip_unless_supported,
)

NAME = "nemotron_fp8_kv"


@pytest.fixture(autouse=True)
def fp8_hardware(device):
    skip_unless_supported(Feature.FP8, device)


@pytest.mark.parametrize("dtype", DTYPES)
def test_logits(device, dtype):
    check_logits(NAME, "quantized_kv", device, dtype)


@pytest.mark.parametrize("dtype", DTYPES)
def test_the_default_export_has_an_fp8_cache_with_no_scales(device, dtype):
    check_logits("nemotron_fp8_default", "quantized_kv", device, dtype)


def test_probe(device):
    assert probe_error(NAME, device) < 1e-4


def test_convert_build_run(device, tmp_path, capsys):
    source, converted, built = str(CHECKPOINTS / NAME), str(tmp_path / "converted"), str(tmp_path / "engine")
    assert main(["convert", "--model_dir", source, "--output_dir", converted, "--dtype", "bfloat16"]) == 0
    assert main(["build", "--checkpoint_dir", converted, "--output_dir", built]) == 0
    run = ["run", "--engine_dir", built, "--tokenizer_dir", source, "--device", device]
    assert main([*run, "--max_output_len", "20", "--input_text", "Hello"]) == 0

    published = LLM(source, device=device)
    completion = published.generate("Hello", max_new_tokens=20)
    assert len(completion.token_ids) == 20
    assert f'Output [Text 0]: "{completion.text}"' in capsys.readouterr().out
    ids = expected(NAME)["input_ids"]
    assert error(published.logits(ids), expected(NAME)["logits_quantized_kv"]) < 0.12
    for folder in (converted, built):
        assert torch.equal(LLM(folder, device=device).logits(ids), published.logits(ids))
