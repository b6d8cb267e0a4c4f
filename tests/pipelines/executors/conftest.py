from tests.pipelines.executors.slurm.fixtures import shared_slurm_conf, slurm
from tests.pipelines.worker.conftest import bench, gpus

__all__ = ["bench", "gpus", "shared_slurm_conf", "slurm"]
