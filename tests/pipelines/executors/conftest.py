from tests.pipelines.executors.jenkins.fixtures import controller, groovy, jenkins
from tests.pipelines.executors.slurm.fixtures import shared_slurm_conf, slurm
from tests.pipelines.worker.conftest import bench, gpus

__all__ = ["bench", "controller", "gpus", "groovy", "jenkins", "shared_slurm_conf", "slurm"]
