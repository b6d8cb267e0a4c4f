import pytest
import torch
from torch import nn

from engine import EngineError
from engine.quant import QuantAlgo, quantize_fp8_rowwise
from engine.quant.fp8 import FP8_DTYPE, to_fp8
from engine.visual.quantization import quantized_layer
from engine.visual.rowwise_linear import RowwiseLinear, share_input
from tests.engine.references import error


@pytest.fixture(autouse=True)
def seed():
    torch.manual_seed(0)


@pytest.fixture(params=[QuantAlgo.FP8_PER_CHANNEL_PER_TOKEN, QuantAlgo.FP8], ids=["rowwise", "per_tensor"])
def algo(request):
    return request.param


def pair(k, n, device="cpu", algo=QuantAlgo.FP8_PER_CHANNEL_PER_TOKEN, dtype=torch.bfloat16):
    linear = nn.Linear(k, n, dtype=dtype).to(device).requires_grad_(False)
    return linear, quantized_layer(algo, linear.weight, linear.bias)


def test_a_weight_gets_codes_and_a_scale_for_each_output(device):
    weight = torch.randn(48, 64) * torch.logspace(-4, 4, 48)[:, None]
    weight[5] = 0

    codes, scales = quantize_fp8_rowwise(weight.to(device))

    assert (codes.dtype, codes.shape, scales.dtype, scales.shape) == (
        FP8_DTYPE,
        (48, 64),
        torch.float32,
        (48,),
    )
    restored = (codes.float() * scales[:, None]).cpu()
    assert ((restored - weight).norm(dim=1) <= 0.04 * weight.norm(dim=1)).all()
    assert torch.equal(codes.cpu().float(), quantize_fp8_rowwise(weight)[0].float())


def test_a_large_weight_is_quantized_as_if_at_once(algo):
    weight = torch.randn(1000, 300).t()
    amax = weight.abs().amax() if algo is QuantAlgo.FP8 else weight.abs().amax(dim=1)

    layer = quantized_layer(algo, weight, None)

    assert torch.equal(layer.weight_scale, amax / 448)
    assert torch.equal(layer.weight.float(), to_fp8(weight, (amax / 448).reshape(-1, 1)).float())


@pytest.mark.parametrize(
    "weight",
    [torch.ones(4), torch.ones(4, 0), torch.ones(4, 4, dtype=torch.int32), torch.ones(4, 4).to(FP8_DTYPE)],
    ids=["vector", "empty", "integers", "codes"],
)
def test_what_is_no_weight_is_refused(weight):
    with pytest.raises(EngineError, match="a weight"):
        quantize_fp8_rowwise(weight)


@pytest.mark.parametrize(("k", "n"), [(64, 32), (576, 48), (2880, 64), (100, 24)])
def test_inputs_of_any_rank_and_stride(device, algo, k, n):
    linear, layer = pair(k, n, device, algo)
    x = torch.randn(3, 5, 2 * k).to(device, torch.bfloat16)
    views = [
        x[..., :k],
        x[..., 1::2],
        x[0, 0, :k],
        x[..., k:].transpose(0, 1),
        x.view(3, 5, 2, k),
        x[0, :, :k].t().contiguous().t(),
        x[0, :1, :k].expand(4, k),
    ]

    for view in views:
        got = layer(view)
        assert (got.shape, got.dtype) == ((*view.shape[:-1], n), torch.bfloat16)
        assert error(got, linear(view)) < 0.06
        assert torch.equal(got, layer(view.clone(memory_format=torch.contiguous_format)))
    assert layer(x[:, :0, :k]).shape == (3, 0, n)


@pytest.mark.parametrize("dtype", [torch.float32, torch.float16], ids=["float32", "float16"])
def test_the_output_has_the_inputs_type(device, dtype):
    linear, layer = pair(256, 32, device, dtype=dtype)
    x = torch.randn(7, 256).to(device, dtype)

    with torch.autocast(device, torch.float16):
        got = layer(x)

    assert got.dtype == dtype
    assert error(got, linear(x)) < 0.05


def test_an_outlier_spoils_no_other_token(device):
    _, layer = pair(64, 32, device)
    x = torch.randn(4, 64).to(device, torch.bfloat16)
    want = layer(x)
    x[0, 0], x[1, 0] = 1e30, float("nan")

    got = layer(x)

    assert torch.equal(got[2:], want[2:])
    assert got[0].isfinite().all() and got[1].isnan().all()


def test_zero_rows_give_exactly_the_bias(device, algo):
    linear, _ = pair(64, 32, device)
    linear.weight[3] = 0
    layer = quantized_layer(algo, linear.weight, linear.bias)
    x = torch.randn(4, 64).to(device, torch.bfloat16)
    x[1] = 0

    assert torch.equal(layer(x)[1], linear.bias)
    assert (layer(x)[:, 3] == linear.bias[3]).all()
    assert torch.equal(layer(torch.zeros_like(x)), linear.bias.expand(4, -1))


@pytest.mark.parametrize("k", [3072, 16384])
@pytest.mark.parametrize("sign", [1, -1], ids=["positive", "negative"])
def test_weights_and_inputs_of_one_sign_sum_accurately(device, algo, k, sign):
    weight, x = (torch.rand(256, k).to(device, torch.bfloat16) for _ in range(2))

    assert error(quantized_layer(algo, sign * weight, None)(x), sign * x.float() @ weight.float().T) < 0.005


def test_cublas_is_asked_for_the_exact_sum_only_when_the_weight_needs_it(algo, monkeypatch):
    asked_fast = []

    def scaled_mm(codes, weight, *options):
        asked_fast.append(options[-1])
        return torch.zeros(len(codes), weight.shape[1])

    monkeypatch.setattr(torch, "_scaled_mm", scaled_mm)
    monkeypatch.setattr("engine.kernels.rowwise._has_fp8_cores", lambda x: True)
    monkeypatch.setattr("engine.kernels.rowwise._runs_triton", lambda x: False)
    weight, x = torch.randn(16, 4096), torch.rand(2, 4096).bfloat16()
    signed, positive = (quantized_layer(algo, each, None) for each in (weight, weight.abs()))

    signed(x), positive(x)
    signed.load_state_dict(positive.state_dict())
    signed(x)

    assert asked_fast == [True, False, False]


def test_a_wrong_width_is_refused():
    with pytest.raises(EngineError, match=r"takes 64 features, not the shape \(4, 32\)"):
        pair(64, 32)[1](torch.ones(4, 32))


def test_scales_must_match_the_codes():
    codes, scales = quantize_fp8_rowwise(torch.ones(4, 8))

    with pytest.raises(EngineError, match=r"scales of shape \(4,\)"):
        RowwiseLinear(codes, scales[:, None])


def test_casting_changes_only_the_bias(device, algo):
    _, layer = pair(64, 32, algo=algo)
    codes, scales = layer.weight.clone(), layer.weight_scale.clone()

    layer.to(device, torch.float16).type(torch.float32).double().cpu()

    assert (layer.weight.dtype, layer.weight_scale.dtype) == (FP8_DTYPE, torch.float32)
    assert torch.equal(layer.weight.float(), codes.float()) and torch.equal(layer.weight_scale, scales)
    assert layer.bias.dtype == torch.float64


def test_an_unquantized_weight_is_not_loaded_as_codes():
    linear, layer = pair(64, 32)
    other, x = pair(64, 32)[1], torch.randn(3, 64)
    want = layer(x)

    with pytest.raises(EngineError, match=r"weight is torch\.bfloat16, not FP8"):
        layer.load_state_dict(linear.state_dict(), strict=False)
    other.load_state_dict(layer.state_dict())

    assert torch.equal(layer(x), want) and torch.equal(other(x), want)


class TestSharedInput:
    @pytest.fixture
    def layers(self, device):
        """Three layers that share their input, and a function that gives what each would compute alone."""
        layers = [pair(64, 32, device)[1] for _ in range(3)]
        share_input(layers)
        return layers, lambda layer, x: RowwiseLinear(layer.weight, layer.weight_scale, layer.bias)(x)

    @pytest.fixture
    def x(self, device):
        return torch.randn(2, 5, 64).to(device, torch.bfloat16)

    def test_one_input_is_quantized_once_a_step(self, layers, x, quantizations):
        layers, alone = layers
        want = [alone(layer, x) for layer in layers] * 2
        quantizations.clear()

        got = [layer(x) for layer in layers * 2]

        assert len(quantizations) == 2
        assert all(map(torch.equal, got, want))

    @pytest.mark.parametrize("mode", [torch.no_grad, torch.inference_mode], ids=["no_grad", "inference"])
    def test_a_changed_or_different_input_is_quantized_again(self, layers, x, mode):
        (q, k, v), alone = layers
        with mode():
            x = x.clone()
            q(x)
            x.neg_()
            assert torch.equal(k(x), alone(k, x))
            assert torch.equal(v(x + 1), alone(v, x + 1))

    def test_a_layer_never_reuses_its_own_codes(self, layers, x):
        (q, _, _), alone = layers
        q(x)
        # A write that the tensor does not count, as when a CUDA graph is replayed.
        x.data.neg_()

        assert torch.equal(q(x), alone(q, x))
