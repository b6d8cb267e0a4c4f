"""Unquantized experts on their kernel, against the plain path."""

from dataclasses import replace

import pytest
import torch

from engine.config.model import Activation
from engine.kernels.support import Kernel
from engine.layers.dense_experts import DenseExperts
from engine.layers.linear_formats import DenseLinear
from tests.engine.kernels.inputs import LIMITS, RandomTensors, every_dtype, sm_for
from tests.engine.references import error


def experts_error(device, tokens, experts, hidden, mlp, dtype):
    draw = RandomTensors(device)

    def weights(k, n):
        weight = draw.normal(experts, k, n, dtype=dtype, spread=k**-0.5)
        return {"weight": weight, "bias": draw.normal(experts, n, dtype=dtype)}

    router = DenseLinear(
        {"weight": draw.normal(experts, hidden, dtype=dtype, spread=hidden**-0.5)},
        dtype,
        Kernel.REFERENCE,
        None,
    )
    plain = DenseExperts(
        router,
        weights(hidden, 2 * mlp),
        weights(mlp, hidden),
        min(4, experts - 1),
        Activation.CLAMPED_SWIGLU,
        False,
        None,
    )
    x = draw.normal(tokens, hidden, dtype=dtype)
    return error(replace(plain, sm=sm_for(device))(x), plain(x))


@every_dtype
@pytest.mark.parametrize(("tokens", "experts", "hidden", "mlp"), [(1, 6, 144, 48), (110, 3, 80, 24)])
def test_experts(kernel_device, tokens, experts, hidden, mlp, dtype):
    assert experts_error(kernel_device, tokens, experts, hidden, mlp, dtype) < LIMITS[dtype]


@pytest.mark.gpu
@pytest.mark.parametrize("tokens", [1, 32, 4096])
def test_experts_at_full_size(tokens):
    assert experts_error("cuda", tokens, 32, 2880, 2880, torch.bfloat16) < LIMITS[torch.bfloat16]
