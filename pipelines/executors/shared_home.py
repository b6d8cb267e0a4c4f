"""The base class of the local and Slurm executors, whose jobs see the bot's home."""

import os
from abc import abstractmethod
from collections.abc import Collection
from pathlib import Path

from pipelines.executors.base import Executor
from pipelines.executors.helpers import as_executor_error, job_folder
from pipelines.executors.installed_software import SoftwareInventory
from pipelines.executors.job_environment import job_variables
from pipelines.executors.worker_copy import WorkerSource
from pipelines.worker.workspace.folder import remove, seconds_left
from pipelines.worker.workspace.processes import hide_memory


class SharedHomeExecutor(Executor):
    """`secrets` and `pass_env` decide which variables reach a job, as in `job_variables`."""

    def __init__(self, home: Path, *, secrets: Collection[str], pass_env: Collection[str] | None):
        self._home = home.resolve()
        self._secrets = secrets
        self._pass_env = pass_env
        self._software = SoftwareInventory()
        self._worker = WorkerSource()
        if any(secrets):
            hide_memory()

    def output(self, job: str) -> Path:
        return job_folder(self._home, job)

    def fetch_log(self, job: str) -> None:
        """Do nothing: the worker writes the log in place."""

    def sweep(self) -> None:
        with as_executor_error("remove old workspaces"):
            for workspace in (self._home / "workspaces").glob("[!.]*"):
                if not self._is_live(workspace.name) and not seconds_left(workspace):
                    remove(workspace)

    @abstractmethod
    def _is_live(self, job: str) -> bool:
        """Return whether the job is queued or running."""

    def _variables(self) -> dict[str, str]:
        return job_variables(os.environ, secrets=self._secrets, pass_env=self._pass_env)
