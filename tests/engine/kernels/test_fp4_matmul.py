"""MXFP4 experts, their routing, and NVFP4 linears on their kernels, against the plain paths."""

from dataclasses import replace

import pytest
import torch

from engine.checkpoints.repack import repack
from engine.config.model import Activation
from engine.kernels.support import Feature, Kernel
from engine.layers.activation import reference_activation
from engine.layers.experts import Experts, reference_routing
from engine.layers.linear_formats import DenseLinear, Nvfp4Linear
from engine.quant.algo_names import QuantAlgo
from engine.quant.fp4 import round_to_nvfp4, unpack_fp4
from engine.quant.fp8 import FP8_DTYPE
from tests.engine.kernels.inputs import FP8_CODE_LIMIT, LIMITS, RandomTensors, every_dtype, sm_for
from tests.engine.references import error, skip_unless_supported

BF16 = torch.bfloat16


def mxfp4_weights(draw, experts, n, k, dtype, exponents=(119, 124)):
    scales = draw.bytes(experts, n, k // 32, low=exponents[0], high=exponents[1])
    published = {"blocks": draw.bytes(experts, n, k // 32, 16), "scales": scales}
    return repack(QuantAlgo.W4A16_MXFP4, published | {"bias": draw.normal(experts, n, dtype=dtype)})


def experts_error(device, tokens, experts, hidden, mlp, dtype, fp8_inputs=False):
    skip_unless_supported(Feature.MXFP4_W4A8 if fp8_inputs else Feature.MXFP4_W4A16, device)
    draw = RandomTensors(device)
    router = DenseLinear(
        {"weight": draw.normal(experts, hidden, dtype=dtype, spread=hidden**-0.5)},
        dtype,
        Kernel.REFERENCE,
        None,
    )
    weights = (
        mxfp4_weights(draw, experts, 2 * mlp, hidden, dtype),
        mxfp4_weights(draw, experts, hidden, mlp, dtype),
    )
    plain = Experts(router, *weights, min(4, experts - 1), Activation.CLAMPED_SWIGLU, fp8_inputs, None)
    x = draw.normal(tokens, hidden, dtype=dtype)
    return error(replace(plain, sm=sm_for(device))(x), plain(x))


def nvfp4_error(device, m, n, k, dtype, quantize_inputs):
    draw = RandomTensors(device)
    published = {
        "weight": draw.bytes(n, k // 2),
        # Every finite scale, the subnormal ones too.
        "weight_scale": draw.bytes(n, k // 16, high=127).view(FP8_DTYPE),
        "weight_scale_2": draw.scalar(1e-4),
        "bias": draw.normal(n, dtype=dtype),
    }
    tensors = repack(
        QuantAlgo.NVFP4, published | ({"input_scale": draw.scalar(2e-3)} if quantize_inputs else {})
    )
    x = draw.normal(m, k, dtype=dtype)
    got = Nvfp4Linear(tensors, dtype, Kernel.FP4, sm_for(device))(x)
    return error(got, Nvfp4Linear(tensors, torch.float32, Kernel.REFERENCE, None)(x))


@pytest.mark.parametrize("exponents", [(120, 134), (60, 190)])
def test_every_code_decodes_exactly(kernel_device, exponents):
    from engine.kernels.fp4_matmul import fp4_matmul

    weights = mxfp4_weights(RandomTensors(kernel_device), 1, 64, 64, BF16, exponents)
    del weights["bias"]
    want = unpack_fp4(weights["weight"], weights["group_scales"])[0].T * weights["weight_scale"]
    identity = torch.eye(64, dtype=BF16, device=kernel_device)
    got = fp4_matmul(identity, weights, sm=sm_for(kernel_device), dtype=torch.float32)
    # What is under 2^-100 of its row's largest weight may be flushed to zero.
    assert ((got - want).abs() <= weights["weight_scale"] * 2.0**-100).all()
    assert (got == want).float().mean() > 0.9


@pytest.mark.parametrize("dtype", [BF16, torch.float16], ids=str)
def test_a_single_token_is_routed_as_a_batch_is(kernel_device, dtype):
    """With ties, both zeros and negative logits. The matrices' height is no multiple of a tile's."""
    from engine.kernels.fp4_matvec import fp4_matvec_experts

    draw, activation = RandomTensors(kernel_device), Activation.CLAMPED_SWIGLU
    logits = torch.tensor(
        [[-0.0, -2, 0, 1.5, -1, 1.5], [-3, -1, -7, -1, -2, -3]], dtype=dtype, device=kernel_device
    )
    weights = mxfp4_weights(draw, 6, 64, 1056, dtype), mxfp4_weights(draw, 6, 24, 32, dtype)
    x, (experts, shares) = draw.normal(2, 1056, dtype=dtype), reference_routing(logits, 4)
    plain = Experts(None, *weights, 4, activation, False, None)
    got = fp4_matvec_experts(x, logits, *weights, 4, activation, sm_for(kernel_device))
    for pair, (expert, share) in enumerate(zip(experts.flatten(), shares.flatten(), strict=True)):
        inner = reference_activation(plain._project(x[None, pair // 4], weights[0], expert), activation)
        assert (
            error(got[pair], plain._project(inner.to(dtype), weights[1], expert)[0] * share) < LIMITS[dtype]
        )


@every_dtype
@pytest.mark.parametrize(("tokens", "experts", "hidden", "mlp"), [(1, 6, 64, 96), (37, 3, 96, 32)])
def test_w4a16_experts(kernel_device, tokens, experts, hidden, mlp, dtype):
    assert experts_error(kernel_device, tokens, experts, hidden, mlp, dtype) < LIMITS[dtype]


@pytest.mark.parametrize("dtype", [BF16, torch.float16], ids=str)
@pytest.mark.parametrize(
    ("counts", "n"),
    [((128 + 32, 0, 128 + 33, 64, 128 + 65, 128), 72), ((64 + 1, 32, 33), 70)],
    ids=["128", "64"],
)
def test_an_experts_last_rows_fit_their_smaller_tile(kernel_device, counts, n, dtype):
    from engine.kernels.fp4_matmul import fp4_matmul
    from engine.kernels.routing import route

    draw, sm = RandomTensors(kernel_device), sm_for(kernel_device)
    chosen = torch.repeat_interleave(torch.tensor(counts, device=kernel_device))
    weights, x = mxfp4_weights(draw, len(counts), n, 96, dtype), draw.normal(len(chosen), 96, dtype=dtype)
    routes = route(torch.nn.functional.one_hot(chosen).float(), 1, sm)
    plain = Experts(None, weights, weights, 1, Activation.NONE, False, None)
    want = torch.cat([plain._project(x[chosen == each], weights, each) for each in range(len(counts))])
    assert error(fp4_matmul(x, weights, sm=sm, dtype=dtype, routes=routes), want) < LIMITS[dtype]


@pytest.mark.parametrize(("tokens", "experts", "hidden", "mlp"), [(1, 6, 576, 32), (37, 3, 96, 64)])
def test_w4a8_experts(kernel_device, tokens, experts, hidden, mlp):
    assert experts_error(kernel_device, tokens, experts, hidden, mlp, BF16, fp8_inputs=True) < FP8_CODE_LIMIT


@pytest.mark.parametrize(("tokens", "experts"), [(1, 32), (19, 5), (600, 8)])
def test_routing_lists_each_pair_once_under_its_expert(kernel_device, tokens, experts):
    from engine.kernels.routing import route

    # Coarse logits, so that there are ties.
    logits = (RandomTensors(kernel_device).normal(tokens, experts) * 2).round().to(BF16)
    routes = route(logits, 4, sm_for(kernel_device))
    chosen, shares = reference_routing(logits, 4)
    for expert, count in enumerate(routes.counts.tolist()):
        assert (
            routes.members[expert, :count].tolist() == (chosen.flatten() == expert).nonzero()[:, 0].tolist()
        )
    assert error(routes.shares, shares) < 1e-5


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
def test_a_token_with_nan_logits_takes_no_other_tokens_place(kernel_device):
    from engine.kernels.routing import route

    logits = RandomTensors(kernel_device).normal(5, 6)
    logits[0], logits[1, 2], logits[2] = torch.nan, -torch.nan, -torch.inf
    routes = route(logits, 3, sm_for(kernel_device))
    pairs = torch.cat([each[:count] for each, count in zip(routes.members, routes.counts, strict=True)])
    assert sorted(pairs.tolist()) == list(range(15))
    assert error(routes.shares[3:], reference_routing(logits, 3)[1][3:]) < 1e-5


@every_dtype
@pytest.mark.parametrize(("m", "n", "k", "quantize_inputs"), [(1, 40, 576, True), (70, 24, 80, False)])
def test_nvfp4(kernel_device, m, n, k, quantize_inputs, dtype):
    assert nvfp4_error(kernel_device, m, n, k, dtype, quantize_inputs) < LIMITS[dtype]


def test_nvfp4_rounding_is_exact_with_ties_zeros_and_saturation(kernel_device):
    from engine.kernels import nvfp4_round

    draw = RandomTensors(kernel_device)
    x, scale = draw.normal(9, 64, dtype=BF16) * draw.normal(9, 1, spread=3).exp(), draw.scalar(2.0**-7)
    x[0], x[1] = 0, 1e4
    x[2, :16] = torch.tensor([6, 0.25, 0.75, 1.25, 1.75, 2.5, 3.5, 5] * 2)
    got = nvfp4_round.round_to_nvfp4(x, scale, sm_for(kernel_device))
    assert torch.equal(got, round_to_nvfp4(x, scale))
    assert (got[2, :8] * scale).tolist() == [6, 0, 1, 1, 2, 2, 4, 4]


@pytest.mark.gpu
@pytest.mark.parametrize("fp8_inputs", [False, True], ids=["w4a16", "w4a8"])
@pytest.mark.parametrize(
    ("tokens", "experts"),
    [(1, 32), (2, 32), (32, 32), (160, 32), (200, 32), (1024, 32), (4096, 32), (1, 128), (4096, 128)],
)
def test_experts_at_full_size(tokens, experts, fp8_inputs):
    limit = FP8_CODE_LIMIT if fp8_inputs else LIMITS[BF16]
    assert experts_error("cuda", tokens, experts, 2880, 2880, BF16, fp8_inputs) < limit


@pytest.mark.gpu
@pytest.mark.parametrize("m", [1, 4096])
@pytest.mark.parametrize(("n", "k"), [(9216, 3072), (3072, 9216)])
def test_nvfp4_at_full_size(m, n, k):
    assert nvfp4_error("cuda", m, n, k, BF16, quantize_inputs=True) < LIMITS[BF16]
