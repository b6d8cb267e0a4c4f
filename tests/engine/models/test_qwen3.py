"""Qwen3's dense models."""

import pytest

from tests.engine.references import DTYPES, check_logits, probe_error


@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize(
    ("name", "reference"),
    [("qwen3_bf16", "unquantized"), ("qwen3_ct_nvfp4", "weight_only"), ("qwen3_ct_nvfp4", "quantized")],
)
def test_logits(device, name, reference, dtype):
    check_logits(name, reference, device, dtype)


def test_probe(device):
    assert probe_error("qwen3_ct_nvfp4", device) < 1e-4
