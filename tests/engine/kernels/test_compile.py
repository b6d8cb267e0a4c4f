"""Every kernel that the engine would choose compiles for each SM, and fits its shared memory."""

import json
import os
import subprocess
import sys
from pathlib import Path

import pytest

from engine.kernels.support import SHARED_MEMORY_KB, SMS, Feature, Kernel, kernel_for

pytestmark = pytest.mark.slow

EVERYWHERE = {
    "_activate",
    "_add_and_norm",
    "_decode_attention",
    "_fp4_matmul",
    "_grouped_matmul",
    "_fp4_matvec",
    "_merge_splits",
    "_prefill_attention",
    "_rotate_and_cache",
    "_round_to_nvfp4",
    "_route",
    "_skinny_matmul",
}


@pytest.mark.parametrize("sm", SMS, ids="sm{}".format)
def test_chosen_kernels_compile_and_fit(sm):
    pytest.importorskip("triton")
    process = subprocess.run(
        [sys.executable, "-m", "tests.engine.kernels.compiling", str(sm)],
        cwd=Path(__file__).parents[3],
        env={name: value for name, value in os.environ.items() if name != "TRITON_INTERPRET"},
        capture_output=True,
        text=True,
    )
    assert process.returncode == 0, process.stderr[-4000:]
    kernels = json.loads(process.stdout)

    rowwise = {"_quantize_tokens", "_rowwise_matmul"} if kernel_for(Feature.FP8_ROWWISE, sm) else set()
    assert {kernel["name"] for kernel in kernels} == EVERYWHERE | rowwise
    assert all(kernel["binary_bytes"] > 0 for kernel in kernels)
    assert [kernel for kernel in kernels if kernel["shared_bytes"] > SHARED_MEMORY_KB[sm] * 1024] == []
    # It would decode the next weights into those registers, which gives wrong sums only now and then.
    assert not any(kernel["leaves_dot_running"] for kernel in kernels if kernel["name"] == "_fp4_matmul")
    if kernel_for(Feature.FP8, sm) is Kernel.SKINNY:
        in_fp8 = {
            kernel["name"] for kernel in kernels if any("e4m3" in name for name in kernel["mma_instructions"])
        }
        assert in_fp8 >= {"_skinny_matmul", "_fp4_matmul"}
