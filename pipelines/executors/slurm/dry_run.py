"""For `stagebot doctor`: asks Slurm whether it would accept stagebot's jobs, without submitting any."""

from pipelines.catalog.model import Stage
from pipelines.executors.slurm.client import RefusedError
from pipelines.executors.slurm.executor import SlurmExecutor
from pipelines.executors.slurm.partitions import ClusterLayout
from pipelines.executors.slurm.sbatch_options import make_request
from pipelines.worker.protocol.spec_and_report import JobSpec


class SlurmDryRun(SlurmExecutor):
    """Uses the same options and variables as the executor. Raises ExecutorError if Slurm does not answer."""

    def layout(self) -> ClusterLayout:
        """Return the partitions, after checking that squeue works too."""
        self._client.queue()
        return self._layout()

    def refusal(self, stage: Stage) -> str | None:
        """Return why `sbatch --test-only` refuses a job of this stage, or None."""
        platform = stage.platform
        gpus = stage.real_gpus
        partition = self._find_partition(platform.label, nodes=stage.nodes, gpus=gpus, cpu=platform.cpu)
        if isinstance(partition, str):
            return partition
        spec = JobSpec(
            id="survey",
            stage=stage.name,
            local_repository="",
            clone_url="",
            commit="",
            platform=platform.name,
            label=platform.label,
            gpus=gpus,
            nodes=stage.nodes,
            timeout_seconds=stage.timeout_minutes * 60,
        )
        request = make_request(spec, self._options, partition, avoid=())
        try:
            self._client.submit(["--test-only", *request.arguments, "--wrap=true"])
        except RefusedError as error:
            return str(error)
        return None
