from types import SimpleNamespace

import pytest
import torch

from engine.kernels import rowwise
from engine.kernels.rowwise import (
    MAX_FAST_SUM,
    needs_exact_sum,
    quantize_tokens,
    reference_matmul,
    rowwise_matmul,
)
from engine.kernels.support import Feature
from engine.quant.fp8 import FP8_DTYPE, to_fp8
from engine.quant.rowwise import quantize_rows
from tests.engine.references import error, skip_unless_supported


@pytest.fixture(autouse=True)
def seed():
    torch.manual_seed(0)


@pytest.fixture
def quantize_kernel(kernel_device):
    skip_unless_supported(Feature.FP8_ROWWISE, kernel_device)
    from engine.kernels.rowwise_quantize import triton_quantize_tokens

    return triton_quantize_tokens


def operands(m, k, n, device, values=torch.randn):
    x, weight = values(m, k, device=device), values(n, k, device=device)
    return (*quantize_rows(x * torch.rand(m, 1, device=device)), *quantize_rows(weight / k**0.5))


def error_to_float64(got, codes, scales, weight, weight_scale, bias):
    want = (codes.double() * scales[:, None]) @ (weight.double() * weight_scale[:, None]).t()
    return error(got, want if bias is None else want + bias)


def assert_same(got, want):
    assert got[0].dtype == FP8_DTYPE and got[0].is_contiguous()
    assert torch.equal(got[0].float(), want[0].float())
    assert torch.equal(got[1], want[1])


@pytest.mark.parametrize("k", [1, 64, 576, 2880, 40000])
@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float32], ids=["bfloat16", "float32"])
def test_token_codes_equal_the_reference(quantize_kernel, kernel_device, k, dtype):
    x = (torch.randn(5, k) * torch.tensor([1, 0, 1e-20, 1e20, 1])[:, None]).to(kernel_device, dtype)
    x[4, -1] = -100

    # The second call finds its kernel by a shorter way.
    for tokens in (x, -x[2:].clone()):
        assert_same(quantize_kernel(tokens), quantize_rows(tokens))


def test_tokens_are_read_through_their_strides(quantize_kernel, kernel_device):
    x = torch.randn(12, 200).to(kernel_device, torch.float16)

    unaligned = x.flatten()[1:401].view(2, 200)

    batch = x.view(3, 4, 200)
    matrices = (x, unaligned, x[::2, 3:99], x[:, ::2], x.t()[:8], x[:1].expand(3, -1), x[::2][:1])

    for view in (*matrices, x[0], x[0, ::2], batch, batch[:, 1:], batch[..., :96], batch.transpose(0, 1)):
        assert_same(quantize_kernel(view), quantize_rows(view.reshape(-1, view.shape[-1])))


def test_the_short_launch_tells_tritons_launcher_what_triton_does(monkeypatch):
    """This fails if a new Triton calls its launcher in another way."""
    triton = pytest.importorskip("triton")
    from engine.kernels.rowwise_quantize import _launch

    class Kernel(triton.compiler.CompiledKernel):
        module, name, src, function, packed_metadata = 1, "name", None, "function", "metadata"
        __init__ = __del__ = lambda self: None

        def run(self, *arguments):
            calls.append(arguments)

    kernel, calls = Kernel(), []
    driver = SimpleNamespace(get_current_device=lambda: 1, get_current_stream=lambda index: f"stream {index}")
    monkeypatch.setattr(triton.runtime.driver, "_active", driver)

    kernel[5, 1, 1]("x", 64)
    _launch(kernel, 1, 5, "x", 64)
    monkeypatch.setattr(triton.knobs.runtime.launch_enter_hook, "calls", [print])
    _launch(kernel, 1, 5, "x", 64)

    tritons, short, profiled = calls
    # The three in the middle are the hooks, and what they are told.
    assert short == (*tritons[:6], None, None, None, *tritons[9:])
    assert profiled[7:] == tritons[7:]


def test_a_given_scale_serves_every_token_and_saturates(quantize_kernel, kernel_device):
    x, scale = torch.randn(3, 96).to(kernel_device), torch.tensor(1 / 448, device=kernel_device)

    for given in (scale, scale * 3):
        assert_same(quantize_kernel(x, given), (to_fp8(x, given), given.repeat(3)))


@pytest.mark.parametrize(
    ("m", "k", "n", "biased"),
    [(1, 64, 16, False), (130, 576, 136, True), (1100, 50, 7, True), (3, 2880, 32, False)],
)
def test_the_triton_matmul_equals_the_reference(kernel_device, m, k, n, biased):
    skip_unless_supported(Feature.FP8_ROWWISE, kernel_device)
    from engine.kernels.rowwise_matmul import triton_rowwise_matmul

    arguments = (*operands(m, k, n, kernel_device), torch.randn(n, device=kernel_device) if biased else None)

    got, want = (
        triton_rowwise_matmul(*arguments, torch.float32),
        reference_matmul(*arguments, torch.float32),
    )

    # Hopper sums each 128 products with about 14 bits.
    assert error(got, want) < (5e-4 if kernel_device == "cuda" else 1e-6)
    assert error_to_float64(want, *arguments) < 1e-5


@pytest.mark.parametrize("values", [torch.randn, torch.rand], ids=["signed", "positive"])
def test_a_long_sum_stays_close_to_float64(device, values):
    arguments = (*operands(32, 24576, 32, device, values), None)

    assert error_to_float64(rowwise_matmul(*arguments, torch.bfloat16), *arguments) < 4e-3


@pytest.mark.parametrize("k", [256, 3072, MAX_FAST_SUM])
def test_only_a_weight_with_a_row_of_mostly_one_sign_needs_the_exact_sum(device, k):
    weight = torch.randn(64, k, generator=torch.Generator().manual_seed(0)).to(device)

    def with_last_row(row):
        return needs_exact_sum(quantize_rows(torch.cat([weight, row[None]]))[0])

    assert not any(map(with_last_row, (weight[0], weight[0].abs() * 0, weight[0].abs() * -0.0)))
    assert all(map(with_last_row, (weight[0].abs(), -weight[0].abs(), weight[0] + 1.5)))


class TestAgainstAFakeCublas:
    @pytest.fixture
    def refusals(self, monkeypatch):
        """Stand in for a cuBLAS that refuses few long rows, and fails once with each message in the list."""
        messages = []

        def scaled_mm(codes, weight, rows, columns, bias, _, dtype, fast):
            if messages or (len(codes) <= 32 and len(weight) >= 9216):
                raise RuntimeError(messages.pop() if messages else "too few rows")
            return reference_matmul(codes, rows[:, 0], weight.t(), columns[0], bias, dtype)

        monkeypatch.setattr(torch, "_scaled_mm", scaled_mm)
        monkeypatch.setattr(rowwise, "_has_fp8_cores", lambda x: True)
        monkeypatch.setattr(rowwise, "_runs_triton", lambda x: False)
        return messages

    def test_few_long_rows_are_padded(self, refusals):
        arguments = (*operands(3, 9216, 16, "cpu"), torch.randn(16))

        assert error_to_float64(rowwise_matmul(*arguments, torch.bfloat16), *arguments) < 4e-3

    def test_only_a_refused_shape_falls_back(self, refusals):
        arguments = (*operands(3, 64, 16, "cpu"), None, torch.bfloat16)
        refusals += ["CUDA out of memory", "CUDA error: CUBLAS_STATUS_NOT_SUPPORTED when calling"]

        assert torch.equal(rowwise_matmul(*arguments), reference_matmul(*arguments))
        with pytest.raises(RuntimeError, match="out of memory"):
            rowwise_matmul(*arguments)


@pytest.mark.gpu
@pytest.mark.parametrize(
    ("m", "k", "n"),
    [
        (4608, 3072, 3072),
        (4608, 3072, 12288),
        (4608, 15360, 3072),
        (4608, 6144, 18432),
        (32760, 1536, 8960),
        (4608, MAX_FAST_SUM, 4096),
        (1, 3072, 18432),
        (1, 9216, 3072),
        (20, 12288, 3072),
        (126, 8192, 2048),
    ],
)
def test_full_size_shapes(m, k, n):
    x = torch.randn(m, k, device="cuda", dtype=torch.bfloat16)
    arguments = (*operands(m, k, n, "cuda"), torch.randn(n, device="cuda", dtype=torch.bfloat16) / 8)

    assert_same(quantize_tokens(x), quantize_rows(x))
    # Rounding the operands to FP8 costs 0.037 by itself.
    assert error_to_float64(rowwise_matmul(*arguments, torch.bfloat16), *arguments) < 0.005
