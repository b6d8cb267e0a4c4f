"""Asks Slurm what it would do with stagebot's jobs, and submits none."""

from pipelines.catalog.model import Stage
from pipelines.executors.slurm.commands import RefusedError
from pipelines.executors.slurm.executor import SlurmExecutor
from pipelines.executors.slurm.layout import Layout
from pipelines.executors.slurm.requests import make_request
from pipelines.worker.protocol.model import JobSpec


class SlurmSurvey(SlurmExecutor):
    """Sees the cluster with the executor's own options and variables. Raises ExecutorError as it does."""

    def layout(self) -> Layout:
        self._commands.queue()
        return self._layout()

    def refusal(self, stage: Stage) -> str | None:
        """Say why a job of this stage would not be accepted, by `sbatch --test-only`."""
        platform = stage.platform
        gpus = stage.real_gpus
        partition = self._place(platform.label, nodes=stage.nodes, gpus=gpus)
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
            self._commands.submit(["--test-only", *request.arguments, "--wrap=true"])
        except RefusedError as error:
            return str(error)
        return None
