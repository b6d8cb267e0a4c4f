"""The local executor's share of the machine, and what it does when a worker dies."""

import os
import signal
import subprocess
import sys
import venv
from concurrent.futures import ThreadPoolExecutor

import pytest

from pipelines.catalog.model import Platform, Stage
from pipelines.executors.base import ExecutorError
from pipelines.executors.local import LocalExecutor
from pipelines.executors.local.hardware import usable_cores
from pipelines.worker.protocol.codec import to_json
from tests.fakes.gpus import B200, H100, H200
from tests.pipelines.worker.job_harness import is_running, wait_for, write

CPU = Platform(name="cpu")
HOPPER = Platform(name="h100", gpu="H100", sm=90)
# The command's parent is the worker.
NOTE_PIDS = 'sleep 600 & echo $PPID $! > "$NOTES/pids"; wait'


def support(executor, platform=CPU, **fields):
    return executor.support(Stage(name="Stage", platform=platform, **fields))


def start_noting_devices(harness, name, **fields):
    script = (
        f'echo "[$CUDA_VISIBLE_DEVICES]" $OMP_NUM_THREADS > "$NOTES/{name}"; {harness.hold(name + "-gate")}'
    )
    return harness.start(run=script, **fields)


def test_a_gpu_hosts_the_platforms_of_its_sm(harness, gpus, monkeypatch):
    executor = harness.executor
    assert support(executor, HOPPER, gpus=1).obstacle.endswith("No devices were found")
    gpus.install(H200, B200, H200)
    assert support(executor, HOPPER, gpus=2).obstacle is None
    assert support(executor, HOPPER, gpus=4).obstacle == "it needs 4 SM 90 GPUs, and this machine has 2"
    assert "2 nodes" in support(executor, HOPPER, gpus=2, nodes=2).obstacle
    by_name = Platform(name="new", gpu="b200")
    assert "not all b200" in support(executor, by_name, gpus=1).obstacle
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "1")
    assert support(executor, by_name, gpus=1).obstacle is None
    assert support(executor, HOPPER, gpus=1).obstacle == "this machine has no SM 90 GPU"
    gpus.break_driver()
    assert "version mismatch" in support(executor, HOPPER, gpus=1).obstacle
    assert support(executor, CPU, gpus=4).obstacle is None


@pytest.mark.parametrize(
    ("fields", "said"),
    [
        ({"facts": {"cpu": "s390x"}}, "it needs the CPU architecture s390x, and this machine's is"),
        ({"image": "/absent.sif"}, "this machine lacks the image /absent.sif"),
        (
            {"image": "registry.example/image", "mounts": ("/absent",)},
            "lacks /absent, which is in the platform's",
        ),
    ],
)
def test_a_platform_is_honoured_or_its_stage_does_not_run(harness, monkeypatch, fields, said):
    monkeypatch.setenv("PATH", str(harness.notes))
    assert "no apptainer" in support(harness.executor, Platform(name="cpu", image="name")).obstacle
    (harness.notes / "apptainer").touch(0o755)

    assert said in support(harness.executor, Platform(name="cpu", **fields)).obstacle


@pytest.mark.parametrize("file", ["image", "image/usr/lib/libx.so"])
def test_the_environment_follows_an_images_files(harness, monkeypatch, file):
    monkeypatch.setenv("PATH", str(harness.notes))
    (harness.notes / "apptainer").touch(0o755)
    platform, seen = Platform(name="cpu", image=str(harness.notes / "image")), set()
    for content in ("old", "rebuilt"):
        write(harness.notes, {file: content})
        seen |= {support(LocalExecutor(harness.home), platform).environment for _ in range(2)}

    assert len(seen) == 2


def test_a_machine_without_nvidia_smi_has_no_gpu(harness, monkeypatch):
    monkeypatch.setenv("PATH", str(harness.notes))

    assert support(harness.executor, HOPPER, gpus=1).obstacle == "this machine has no SM 90 GPU"


def test_the_environment_follows_the_driver_and_gpu_only_on_gpu_platforms(harness, gpus):
    seen = []
    for model, driver in [(H100, "1"), (H100, "2"), (H200, "2"), (H100, "1")]:
        gpus.install(model, driver=driver)
        seen.append(
            (support(harness.executor, HOPPER, gpus=1).environment, support(harness.executor).environment)
        )

    assert seen[0] == seen[3]
    assert [len(set(column)) for column in zip(*seen, strict=True)] == [3, 1]


def test_the_environment_notices_an_upgrade_in_the_stages_interpreter(harness, tmp_path):
    venv.create(tmp_path / "env", symlinks=True)
    python, site = str(tmp_path / "env/bin/python"), next(tmp_path.glob("env/lib/*/site-packages"))
    changes = [
        lambda: None,
        lambda: (site / "torch-2.11.dist-info").mkdir(),
        lambda: (site / "torch-2.11.dist-info").rename(site / "torch-2.12.dist-info"),
        lambda: write(site, {"more.pth": "more", "more/old.egg-info/PKG-INFO": "Version: 1"}),
        lambda: write(site, {"more/old.egg-info/PKG-INFO": "Version: 2"}),
    ]
    seen = []
    for change in changes:
        change()
        seen.append(support(harness.executor, python=python).environment)

    assert len(set(seen)) == len(changes)
    assert support(LocalExecutor(tmp_path / "other"), python=python).environment == seen[-1]
    assert "does not run" in support(harness.executor, python=str(tmp_path / "absent")).obstacle
    assert support(harness.executor, python="made/by/setup").obstacle is None


def test_each_job_gets_its_own_gpus_and_a_cpu_job_gets_none(harness, gpus, monkeypatch):
    gpus.install(H100, B200, H100, H100, H100)
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "0,1,2,3")
    one = start_noting_devices(harness, "one", sm=90, gpus=1)
    harness.executor = LocalExecutor(harness.home)
    start_noting_devices(harness, "two", sm=90, gpus=2)
    start_noting_devices(harness, "cpu")
    waiting = harness.spec(run="true", sm=90, gpus=1)

    assert harness.note("one")[0] == f"[{gpus.uuids[0]}]"
    assert harness.note("two")[0] == f"[{gpus.uuids[2]},{gpus.uuids[3]}]"
    assert harness.note("cpu")[0] == "[]"
    assert not harness.executor.submit(waiting)
    assert harness.state(waiting.id) == "unknown"
    harness.release("one-gate")
    harness.finish(one)
    wait_for(lambda: harness.executor.submit(waiting))


def test_cpu_jobs_are_limited_and_share_the_cores(harness, monkeypatch):
    monkeypatch.delenv("OMP_NUM_THREADS", raising=False)
    harness.executor = LocalExecutor(harness.home, max_jobs=2)
    start_noting_devices(harness, "one")
    monkeypatch.setenv("OMP_NUM_THREADS", "7")
    start_noting_devices(harness, "two")

    assert not harness.executor.submit(harness.spec(run="true"))
    assert (harness.note("one")[1], harness.note("two")[1]) == (str(max(1, usable_cores() // 2)), "7")


def test_racing_submitters_start_a_job_once(harness):
    spec = harness.spec(run='echo once >> "$NOTES/runs"')
    with ThreadPoolExecutor(6) as pool:
        assert all(pool.map(lambda _: LocalExecutor(harness.home, max_jobs=6).submit(spec), range(6)))
    harness.finish(spec.id)

    assert harness.note("runs") == ["once"]


def test_a_job_outlives_its_submitter_and_a_ctrl_c_in_that_terminal(harness):
    spec = harness.spec(run=harness.hold("gate"))
    script = (
        "import os, pathlib, signal, sys\n"
        "from pipelines.executors.local import LocalExecutor\n"
        "from pipelines.worker.protocol.codec import spec_from_json\n"
        "LocalExecutor(pathlib.Path(sys.argv[1])).submit(spec_from_json(sys.argv[2]))\n"
        "signal.signal(signal.SIGINT, signal.SIG_DFL)\n"
        "os.killpg(0, signal.SIGINT)"
    )
    command = [sys.executable, "-c", script, harness.home, to_json(spec)]
    assert subprocess.run(command, start_new_session=True, capture_output=True).returncode == -signal.SIGINT
    harness.release("gate")

    assert harness.finish(spec.id).entries["CPU-Build"].outcome == "passed"


def test_a_killed_worker_frees_its_gpu_but_only_once_its_processes_are_gone(harness, gpus):
    gpus.install(H100)
    job = harness.start(run=NOTE_PIDS, sm=90, gpus=1)
    worker, stray = harness.note("pids")
    os.kill(int(worker), signal.SIGKILL)
    following = harness.spec(run="true", sm=90, gpus=1)
    wait_for(lambda: harness.executor.submit(following))

    assert not is_running(stray)
    report = harness.finish(job).report
    assert (report.error, report.infrastructure) == ("the job's worker died", True)
    harness.finish(following.id)
    assert [path.name for path in (harness.home / "workspaces").iterdir()] == [job]
    harness.executor.sweep()
    assert list((harness.home / "workspaces").iterdir()) == []


def test_a_worker_that_ignores_a_cancel_is_killed(harness, monkeypatch):
    job = harness.start(run=NOTE_PIDS)
    pids = harness.note("pids")
    harness.executor.sweep()
    assert (harness.home / "workspaces" / job).is_dir()
    os.kill(int(pids[0]), signal.SIGSTOP)
    monkeypatch.setattr("pipelines.executors.local.job_process.GRACE_SECONDS", 0)
    harness.executor.cancel(job)

    assert harness.finish(job).report.error == "the job was stopped"
    assert not any(map(is_running, pids))


def test_a_submit_that_died_before_starting_the_worker_can_be_repeated(harness):
    spec = harness.spec(run="true")
    write(harness.executor.output(spec.id), {"spec.json": "{", ".lock": ""})
    assert harness.state(spec.id) == "unknown"
    harness.executor.submit(spec)

    assert harness.finish(spec.id).report.complete


def test_a_home_that_cannot_be_written_is_an_executor_error(harness):
    (harness.notes / "file").touch()
    with pytest.raises(ExecutorError, match="cannot start job job-1"):
        LocalExecutor(harness.notes / "file").submit(harness.spec(run="true"))
