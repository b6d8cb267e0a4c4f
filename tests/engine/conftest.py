"""Where the engine's tests run.

`device` runs a test on the CPU and on the GPU. `kernel_device` runs a Triton kernel in the interpreter and
on the GPU. The test lists pick among these with the marks `gpu` and `interpreter`.
"""

import importlib.util
import os

import pytest
import torch

pytest.register_assert_rewrite("tests.engine.references")

HAS_GPU = torch.cuda.is_available()
HAS_TRITON = importlib.util.find_spec("triton") is not None

# Triton reads this when a kernel is defined, so it is set before any test imports one.
if not HAS_GPU:
    os.environ["TRITON_INTERPRET"] = "1"

# The test models are tiny, and a pool of threads costs them more than it gives.
torch.set_num_threads(1)


def pytest_configure(config):
    # The interpreter's own code, with the numpy that it still works with.
    config.addinivalue_line(
        "filterwarnings", "ignore:Conversion of an array with ndim > 0:DeprecationWarning"
    )


def pytest_runtest_setup(item):
    if item.get_closest_marker("gpu") and not HAS_GPU:
        pytest.skip("needs an NVIDIA GPU")
    if item.get_closest_marker("interpreter"):
        if not HAS_TRITON:
            pytest.skip("needs Triton")
        if HAS_GPU:
            pytest.skip("the kernels are compiled here, not interpreted")


@pytest.fixture(params=["cpu", pytest.param("cuda", marks=pytest.mark.gpu)])
def device(request):
    return request.param


@pytest.fixture(
    params=[
        pytest.param("cpu", marks=pytest.mark.interpreter, id="interpreter"),
        pytest.param("cuda", marks=pytest.mark.gpu),
    ]
)
def kernel_device(request):
    return request.param
