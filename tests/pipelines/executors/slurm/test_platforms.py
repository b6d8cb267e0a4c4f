"""A platform is honoured, or its stage does not run. Scripts stand in for Slurm's commands."""

import pytest

from pipelines.catalog.model import Platform, Stage
from pipelines.executors.sandbox import Sandbox
from pipelines.executors.slurm import SlurmExecutor
from pipelines.worker.protocol.spec_and_report import JobSpec


@pytest.fixture(autouse=True)
def two_architectures(tap, tmp_path):
    nodes = (f"echo NodeName={arch}-1 Arch={arch} Partitions=main" for arch in ("x86_64", "aarch64"))
    tap.set("scontrol", "; ".join(["echo PartitionName=main Default=YES", *nodes]))
    tap.set("sbatch", f"echo \"$@\" > '{tmp_path}/request'")


def test_a_job_gets_only_nodes_of_its_cpu_architecture(tmp_path):
    executor = SlurmExecutor(tmp_path)
    fields = {"local_repository": "", "clone_url": "", "commit": "c", "platform": "arm"}
    executor.submit(JobSpec(id="job", stage="A", cpu="aarch64", **fields))
    power = Stage(name="A", platform=Platform(name="power", facts={"cpu": "ppc64le"}))

    assert "--exclude=x86_64-1 " in (tmp_path / "request").read_text()
    assert executor.support(power).obstacle.startswith("it needs 1 ppc64le node")


@pytest.mark.parametrize("image", [None, "name"])
def test_a_confined_job_cannot_have_several_nodes(tmp_path, image):
    executor = SlurmExecutor(tmp_path, sandbox=None if image else Sandbox(tmp_path))
    stage = Stage(name="A", platform=Platform(name="cpu", image=image), nodes=2)

    assert "needs `srun`" in executor.support(stage).obstacle
