"""The rules for what a confined job sees. Nothing here starts a sandbox."""

import venv
from pathlib import Path

import pytest

from pipelines.worker.sandbox import system_files
from pipelines.worker.sandbox.launcher import confinement_problem
from pipelines.worker.sandbox.system_files import (
    gpu_devices,
    interpreter_files,
    links_to,
    private_system_files,
)
from tests.pipelines.worker.job_harness import write

HIDDEN = (Path("/shared/ci/home"), Path("/keys/app.pem"))


@pytest.mark.parametrize(
    ("image", "mount", "said"),
    [
        (None, "/shared", None),
        (None, "/shared/ci/home/mirrors", "which is stagebot's own"),
        (None, "/tmp", "a job has its own"),
        ("/images/a.sif", "/shared/models", None),
        ("/images/a.sif", "/shared", "holds stagebot's own files"),
        ("registry.example/team/image:1", "/models", None),
        ("oras://registry.example/image.sif", "/models", None),
        ("/", "/models", "overlaps"),
        ("/shared/ci/home/workspaces/job", "/models", "overlaps"),
        *((name, "/models", "neither") for name in ("a.sif", "../root", "--bind=/", "instance://other")),
    ],
)
def test_which_images_and_mounts_are_refused(image, mount, said):
    problem = confinement_problem(image, (Path(mount),), HIDDEN)

    assert said in problem if said else problem is None


def test_an_interpreter_brings_its_search_path_but_no_working_tree(tmp_path):
    venv.create(tmp_path / "env", symlinks=True)
    write(tmp_path, {"clone/.git/HEAD": ""})
    places = [tmp_path / name for name in ("libraries", "clone/.venv/lib/site-packages", "clone/src")]
    write(next(tmp_path.glob("env/lib/*/site-packages")), {"a.pth": "\n".join(map(str, places))})
    files = interpreter_files(tmp_path / "env/bin/python", {"PYTHONPATH": "/more"}, homes=[])

    assert {tmp_path / "env", *places[:2], Path("/more")} <= set(files) and places[2] not in files


def test_an_environment_that_is_also_a_home_shows_only_pythons_folders(tmp_path):
    venv.create(tmp_path, symlinks=True)
    files = interpreter_files(tmp_path / "bin/python", {}, homes=[tmp_path / "state"])

    assert tmp_path / "lib" in files and tmp_path not in files


def test_the_systems_private_files_and_the_bots_settings_are_found(tmp_path, monkeypatch):
    write(tmp_path, dict.fromkeys(["hosts", "default/stagebot", "slurm/slurm.key", "private/open"], ""))
    for name, mode in {
        "hosts": 0o644,
        "default": 0o755,
        "slurm": 0o755,
        "slurm/slurm.key": 0o640,
        "private": 0o700,
    }.items():
        (tmp_path / name).chmod(mode)
    monkeypatch.setattr(system_files, "_SEARCHED", {str(tmp_path): 2})
    found = {str(path.relative_to(tmp_path)) for path in private_system_files() if tmp_path in path.parents}

    assert found == {"default/stagebot", "slurm/slurm.key", "private"}


@pytest.mark.parametrize(("visible", "numbers"), [("GPU-bb", "3"), ("GPU-aa,GPU-bb", "03"), ("1", "03")])
def test_a_job_gets_the_devices_of_its_own_gpus(tmp_path, monkeypatch, visible, numbers):
    for uuid, minor in (("GPU-aa", 0), ("GPU-bb", 3)):
        facts = f"Model: \t\t NVIDIA H100\nGPU UUID: \t {uuid}\nBus Type: \t PCIe\nDevice Minor: \t {minor}\n"
        write(tmp_path, {f"gpus/{minor}/information": facts, f"dev/nvidia{minor}": ""})
    write(tmp_path, {"dev/nvidiactl": "", "dev/sda": ""})
    monkeypatch.setattr(system_files, "_DRIVERS_GPUS", tmp_path / "gpus")
    monkeypatch.setattr(system_files, "_DEVICES", tmp_path / "dev")
    names = [device.name for device in gpu_devices({"CUDA_VISIBLE_DEVICES": visible})]

    assert names == [*(f"nvidia{number}" for number in numbers), "nvidiactl"]


def test_every_link_on_the_way_to_a_file_is_listed(tmp_path):
    write(tmp_path, {"3.12.1/bin/python": "", "env/file": ""})
    (tmp_path / "3.12").symlink_to(tmp_path / "3.12.1")
    (tmp_path / "env/python").symlink_to("../3.12/bin/python")

    assert list(links_to(tmp_path / "env/python")) == [tmp_path / "env/python", tmp_path / "3.12"]
