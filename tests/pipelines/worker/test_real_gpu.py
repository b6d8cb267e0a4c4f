"""What only a real GPU can show."""

import importlib.util
import os

import pytest

from pipelines.worker.workspace.visible_gpus import visible_gpus

POISON = """
    import torch

    def test_asserts_on_the_device():
        torch.ones(4, device="cuda")[torch.tensor([99], device="cuda")].item()

    def test_uses_the_gpu_afterwards():
        assert torch.ones(4, device="cuda").sum().item() == 4
"""


@pytest.mark.slow
def test_a_device_side_assert_costs_only_its_test(harness):
    if not (gpus := visible_gpus(os.environ)) or not importlib.util.find_spec("torch"):
        pytest.skip("needs a GPU and torch")
    harness.commit({"tests/test_a.py": POISON})
    job = harness.run("test_a.py", platform="gpu", gpus=1, sm=gpus[0].sm)

    assert job.report.complete, job.log
    poisoner, later = job.tests.values()
    assert (poisoner.outcome, poisoner.cause) == ("failed", "crash"), job.log
    assert "device-side assert" in poisoner.message
    assert "left the CUDA context unusable" in poisoner.details
    assert later.outcome == "passed", job.log
