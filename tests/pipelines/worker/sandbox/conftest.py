from tests.pipelines.executors.slurm.fixtures import shared_slurm_conf, slurm
from tests.pipelines.worker.sandbox.fixtures import image

__all__ = ["image", "shared_slurm_conf", "slurm"]
