"""Dense and FP8 linear layers on their kernels, against float64."""

import pytest
import torch

from engine.config.model import Activation
from engine.kernels.support import Feature, Kernel
from engine.layers.activation import reference_activation
from engine.layers.linear_formats import DenseLinear, Fp8Linear
from engine.quant.fp8 import FP8_DTYPE, to_fp8
from engine.quant.rowwise import quantize_rows
from tests.engine.kernels.inputs import FP8_CODE_LIMIT, LIMITS, RandomTensors, every_dtype, sm_for
from tests.engine.references import error, skip_unless_supported

BF16 = torch.bfloat16


def dense_error(device, m, n, k, activation=Activation.NONE, dtype=BF16, kernel=Kernel.SKINNY):
    draw = RandomTensors(device)
    x, weight = draw.normal(m, k, dtype=dtype), draw.normal(n, k, dtype=dtype, spread=4 * k**-0.5)
    bias = draw.normal(n, dtype=dtype)
    layer = DenseLinear({"weight": weight, "bias": bias}, dtype, kernel, sm_for(device))
    # In pieces, since an output layer in float64 is 6 GB.
    product = torch.cat([x.double() @ rows.double().T for rows in weight.split(16384)], 1)
    return error(layer(x, activation), reference_activation(product + bias, activation))


def fp8_layer(draw, n, k, static, dtype, kernel=Kernel.SKINNY):
    skip_unless_supported(Feature.FP8, draw.device)
    weight, scale = quantize_rows(draw.normal(n, k, spread=k**-0.5) * draw.normal(n, 1).exp())
    tensors = {"weight": weight, "weight_scale": scale, "bias": draw.normal(n, dtype=dtype)}
    if static:
        tensors["input_scale"] = draw.scalar(3 / 448)
    return Fp8Linear(tensors, dtype, kernel, sm_for(draw.device))


def in_float64(layer, x):
    scale = layer.tensors.get("input_scale")
    codes, scale = quantize_rows(x) if scale is None else (to_fp8(x, scale), scale)
    return (codes.double() * scale[..., None]) @ layer.weight.double().T * layer.tensors[
        "weight_scale"
    ] + layer.bias


@pytest.mark.parametrize(("m", "n", "k"), [(1, 40, 64), (1, 10, 2880), (5, 70, 576), (33, 36, 100)])
def test_dense_at_awkward_shapes(kernel_device, m, n, k):
    assert dense_error(kernel_device, m, n, k) < LIMITS[BF16]


@pytest.mark.parametrize("m", [1, 3])
@pytest.mark.parametrize("activation", [Activation.RELU2, Activation.SWIGLU, Activation.CLAMPED_SWIGLU])
def test_fused_activation(kernel_device, m, activation):
    assert dense_error(kernel_device, m, 72, 64, activation, torch.float16) < LIMITS[torch.float16]


@every_dtype
@pytest.mark.parametrize(
    ("m", "n", "k", "static"), [(1, 24, 2880, True), (7, 40, 576, True), (40, 48, 64, False)]
)
def test_fp8(kernel_device, m, n, k, static, dtype):
    draw = RandomTensors(kernel_device)
    layer, x = fp8_layer(draw, n, k, static, dtype), draw.normal(m, k, dtype=dtype)
    assert error(layer(x), in_float64(layer, x)) < LIMITS[dtype]


def test_one_token_of_the_largest_fp8_values_does_not_overflow(kernel_device):
    """Its products are summed in float16."""
    from engine.kernels.skinny_matmul import skinny_matmul

    skip_unless_supported(Feature.FP8, kernel_device)
    x = torch.full((1, 2048), 448.0, device=kernel_device).to(FP8_DTYPE)
    got = skinny_matmul(x, x.repeat(2, 1), None, sm=sm_for(kernel_device), dtype=BF16)
    assert got.tolist() == [[2048 * 448**2] * 2]


@pytest.mark.parametrize("m", [1, 9, 70])
def test_a_matmul_quantizes_its_output_for_the_next(kernel_device, m):
    draw = RandomTensors(kernel_device)
    layer, x, scale = fp8_layer(draw, 96, 64, True, BF16), draw.normal(m, 64, dtype=BF16), draw.scalar(0.02)
    want = to_fp8(reference_activation(in_float64(layer, x), Activation.RELU2), scale)
    assert want.float().max() == 448
    assert error(layer(x, Activation.RELU2, scale.item()), want) < FP8_CODE_LIMIT


@pytest.mark.parametrize("static", [True, False])
def test_rows_of_zeros_give_exactly_the_bias(kernel_device, static):
    draw = RandomTensors(kernel_device)
    layer, x = fp8_layer(draw, 48, 64, static, BF16), draw.normal(4, 64, dtype=BF16)
    x[1:3] = 0
    assert torch.equal(layer(x)[1:3], layer.bias.expand(2, -1))


def test_inputs_of_three_dimensions_and_any_stride(kernel_device):
    draw = RandomTensors(kernel_device)
    layer, x = (
        fp8_layer(draw, 48, 64, True, BF16),
        draw.normal(3, 2, 128, dtype=BF16).transpose(0, 1)[..., ::2],
    )
    assert error(layer(x), in_float64(layer, x)) < LIMITS[BF16]
    assert error(layer(x[0]), in_float64(layer, x[0])) < LIMITS[BF16]


@pytest.mark.gpu
@every_dtype
@pytest.mark.parametrize("m", [1, 32, 64, 256])
def test_a_long_fp8_sum_keeps_its_precision(m, dtype):
    draw = RandomTensors("cuda")
    layer = fp8_layer(draw, 256, 24576, True, dtype)
    # Terms of one sign are the worst case for an accumulator that drops low bits.
    layer.weight.copy_(layer.weight.float().abs())
    x = draw.normal(m, 24576, dtype=dtype).abs()
    assert error(layer(x), in_float64(layer, x)) < max(LIMITS[dtype], 1e-3)


@pytest.mark.gpu
@pytest.mark.parametrize("kernel", [Kernel.SKINNY, Kernel.CUBLAS])
@pytest.mark.parametrize("m", [1, 32, 65, 4096])
@pytest.mark.parametrize(("n", "k"), [(5120, 3072), (3072, 3072), (9216, 3072), (3072, 9216)])
def test_fp8_at_full_size(m, n, k, kernel):
    draw = RandomTensors("cuda")
    layer, x = fp8_layer(draw, n, k, True, BF16, kernel), draw.normal(m, k, dtype=BF16)
    assert error(layer(x), in_float64(layer, x)) < LIMITS[BF16]


@pytest.mark.gpu
@pytest.mark.parametrize("m", [1, 32])
@pytest.mark.parametrize(
    ("n", "k"), [(5120, 2880), (2880, 4096), (128, 2880), (201088, 2880), (256000, 3072)]
)
def test_dense_at_full_size(m, n, k):
    assert dense_error("cuda", m, n, k) < LIMITS[BF16]
