import pytest

from pipelines.worker.workspace.visible_gpus import Gpu, parse_gpus, restrict
from tests.fakes.gpus import B200, H100

ROWS = (
    "0, GPU-aa11, 9.0, 580.65.06, NVIDIA H100 80GB HBM3\r\n"
    "Unable to determine the device handle for GPU0000:3B:00.0: Unknown Error\n"
    "2, GPU-aa22, 12.1, 580.65.06, NVIDIA GB10, Rev 2\n"
    "3, GPU-bb33, [N/A], 580.65.06, [Unknown Error]\n"
    "4, GPU-cc44, 10.0, 580.65.06, NVIDIA B200\n\n"
)


def test_rows_that_describe_no_gpu_are_passed_over():
    gpus = parse_gpus(ROWS)

    assert [gpu.sm for gpu in gpus] == [90, 121, 100]
    assert gpus[1] == Gpu(index=2, uuid="GPU-aa22", sm=121, driver="580.65.06", name="NVIDIA GB10, Rev 2")


@pytest.mark.parametrize(
    ("devices", "indexes"),
    [
        ("4, 0", [4, 0]),
        ("GPU-cc,GPU-aa11", [4, 0]),
        ("0,-1,2", [0]),
        ("GPU-aa", []),
        ("0,0", [0]),
        ("none", []),
    ],
)
def test_cuda_visible_devices_ends_at_the_first_word_that_names_no_gpu(devices, indexes):
    assert [gpu.index for gpu in restrict(parse_gpus(ROWS), devices)] == indexes


def test_a_job_reports_the_gpu_that_it_got(harness, gpus):
    gpus.install(B200, H100, driver="590.1")
    machine = harness.run(run="true", sm=90, gpus=1).report.machine

    assert (machine.gpu, machine.sm, machine.driver) == (H100[0], 90, "590.1")


def test_a_job_that_lacks_its_gpus_is_the_machines_error_and_runs_nothing(harness, gpus):
    gpus.install(H100)
    report = harness.run(run="true", sm=90, gpus=2).report

    assert (report.error, report.infrastructure) == ("the job needs 2 SM 90 GPUs and got none", True)
    assert report.entries == ()


def test_the_worker_does_not_take_the_executors_word_for_the_sm(harness, gpus, monkeypatch):
    gpus.install(H100)
    claimed = [Gpu(index=0, uuid=gpus.uuids[0], sm=100, driver="1", name=B200[0])]
    monkeypatch.setattr("pipelines.executors.local.hardware.visible_gpus", lambda _: claimed)
    report = harness.run(run="true", sm=100, gpus=1).report

    assert report.error == "the job needs 1 SM 100 GPU and got NVIDIA H100 80GB HBM3 (SM 90)"
    assert report.infrastructure


def test_without_an_sm_the_gpu_must_be_the_platforms_model(harness, gpus):
    gpus.install(H100)
    report = harness.run(run="true", gpus=1, gpu="X900").report

    assert report.error.startswith("the job needs 1 X900 GPU and got NVIDIA H100") and report.infrastructure
