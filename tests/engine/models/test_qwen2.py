"""Qwen2. The tiny model has tied embeddings, and a window of 8 on its second layer."""

import pytest

from tests.engine.references import DTYPES, check_logits, probe_error


@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize(
    ("name", "reference"),
    [
        ("qwen2_bf16", "unquantized"),
        ("qwen2_ct_fp8_kv", "weight_only"),
        ("qwen2_ct_fp8_kv", "quantized"),
        ("qwen2_ct_fp8_kv", "quantized_kv"),
    ],
)
def test_logits(device, name, reference, dtype):
    check_logits(name, reference, device, dtype)


def test_probe(device):
    assert probe_error("qwen2_ct_fp8_kv", device) < 1e-4
