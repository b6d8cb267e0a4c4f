"""The fused norm, rotary and activation kernels, against the plain paths. Large sizes are the models'."""

from dataclasses import replace

import pytest
import torch

from engine.config.model import Activation
from engine.config.rope import Rope
from engine.kernels.forward_batch import ForwardBatch, Span
from engine.kernels.head_norms import HeadNorms
from engine.kernels.kv_cache import LayerKVCache
from engine.kernels.support import Feature
from engine.layers.activation import apply_activation, reference_activation
from engine.layers.norm import Norm
from engine.layers.rotary import reference_rotate_and_cache, rotation_table
from engine.quant.fp8 import FP8_DTYPE, to_fp8
from tests.engine.kernels.inputs import FP8_CODE_LIMIT, LIMITS, RandomTensors, every_dtype, sm_for
from tests.engine.references import error, skip_unless_supported


def tokens_for(device):
    return 4096 if device == "cuda" else 2


@every_dtype
@pytest.mark.parametrize(("n", "centered", "parts"), [(3072, True, 1), (2880, False, 4), (100, True, 0)])
def test_norm(kernel_device, n, centered, parts, dtype):
    draw, m = RandomTensors(kernel_device), tokens_for(kernel_device)
    plain = Norm(draw.normal(n) + 1, draw.normal(n) if centered else None, 1e-5, None)
    residual, update = (
        draw.normal(m, n, dtype=dtype) + 2,
        draw.normal(m, parts, n, dtype=dtype) if parts else None,
    )
    got = replace(plain, sm=sm_for(kernel_device))(residual, update, None)
    for mine, want in zip(got, plain(residual, update, None), strict=True):
        assert error(mine, want) < LIMITS[dtype]


def test_norm_as_fp8_codes(kernel_device):
    skip_unless_supported(Feature.FP8, kernel_device)
    draw = RandomTensors(kernel_device)
    plain, x, scale = (
        Norm(draw.normal(3072), draw.normal(3072), 1e-5, None),
        draw.normal(3, 3072),
        draw.scalar(0.01),
    )
    _, codes = replace(plain, sm=sm_for(kernel_device))(x, None, scale.item())
    assert error(codes, to_fp8(plain(x, None, None)[1], scale)) < FP8_CODE_LIMIT


@pytest.mark.parametrize(
    ("heads", "kv_heads", "size", "pairs", "fp8"),
    [(24, 8, 128, 32, True), (64, 8, 64, 32, False), (3, 1, 24, 6, False)],
)
@pytest.mark.parametrize("normed", [False, True])
def test_rotary_and_cache_writing(kernel_device, heads, kv_heads, size, pairs, fp8, normed):
    from engine.kernels.rotary import rotate_and_cache

    if fp8:
        skip_unless_supported(Feature.FP8_KV_CACHE, kernel_device)
    draw, m, device = RandomTensors(kernel_device), tokens_for(kernel_device), torch.device(kernel_device)
    batch = ForwardBatch.from_spans([Span(2, 1, 7), Span(0, m, 3)], [0] * (m + 1), device)
    rotation = rotation_table(Rope(tuple(0.8**pair for pair in range(pairs)), 1.3), size, m + 8, device)
    qkv = draw.normal(m + 1, (heads + 2 * kv_heads) * size, dtype=torch.bfloat16)
    table = torch.arange(3 * (m // 4 + 2), dtype=torch.int32, device=device).flip(0).view(3, -1)
    memory = torch.zeros(
        (2, 2, table.numel(), kv_heads, 4, size), dtype=FP8_DTYPE if fp8 else qkv.dtype, device=device
    )
    mine, plain = (LayerKVCache(*pair, table, 0.01, 0.02) for pair in memory)
    norms = HeadNorms(draw.normal(size), draw.normal(size), 0.1) if normed else HeadNorms()

    queries = rotate_and_cache(qkv, rotation, pairs, batch, mine, norms, sm_for(kernel_device))
    want = reference_rotate_and_cache(qkv, rotation, pairs, batch, plain, norms)
    assert error(queries, want) < LIMITS[qkv.dtype]
    assert error(mine.keys, plain.keys) < LIMITS[qkv.dtype]
    assert torch.equal(mine.values.float(), plain.values.float())


@pytest.mark.parametrize("activation", [Activation.RELU2, Activation.SWIGLU, Activation.CLAMPED_SWIGLU])
@pytest.mark.parametrize("n", [9216, 102])
def test_activation(kernel_device, activation, n):
    x = RandomTensors(kernel_device).normal(tokens_for(kernel_device), n, spread=5)
    got = apply_activation(x, activation, None, sm_for(kernel_device))
    assert error(got, reference_activation(x.double(), activation)) < LIMITS[torch.float32]


def test_static_quantization_gives_the_reference_codes_for_every_bfloat16(kernel_device):
    skip_unless_supported(Feature.FP8, kernel_device)
    values = torch.arange(-(2**15), 2**15, device=kernel_device).to(torch.int16).view(torch.bfloat16)
    x, scale = values[values.abs() < 1e30][None], torch.tensor(0.037, device=kernel_device)
    codes = apply_activation(x, Activation.NONE, scale.item(), sm_for(kernel_device))
    assert torch.equal(codes.float(), to_fp8(x, scale).float())
