"""Mistral. The tiny model's window is 8, so its 40 tokens cross it several times."""

import pytest

from tests.engine.references import DTYPES, check_logits


@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize(
    ("name", "reference"), [("mistral_bf16", "unquantized"), ("mistral_ct_fp8_weights", "weight_only")]
)
def test_logits(device, name, reference, dtype):
    check_logits(name, reference, device, dtype)
