from tests.pipelines.executors.jenkins.fixtures import controller, groovy, jenkins
from tests.pipelines.executors.slurm.fixtures import shared_slurm_conf, slurm
from tests.pipelines.worker.conftest import gpus, harness

__all__ = ["controller", "gpus", "groovy", "harness", "jenkins", "shared_slurm_conf", "slurm"]
