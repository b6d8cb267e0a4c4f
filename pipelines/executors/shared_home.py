"""The base class of the local and Slurm executors, whose jobs run on machines that see the bot's home."""

import contextlib
import json
import os
import sys
from abc import abstractmethod
from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace
from pathlib import Path

from pipelines.executors.base import Executor
from pipelines.executors.helpers import as_executor_error, job_folder, without_credentials
from pipelines.executors.job_environment import job_variables
from pipelines.executors.sandbox import Sandbox
from pipelines.executors.worker_copy import WorkerSource
from pipelines.worker.atomic_write import write_atomically
from pipelines.worker.errors import InfrastructureError
from pipelines.worker.protocol.spec_and_report import JobSpec
from pipelines.worker.protocol.variables import variable_digests
from pipelines.worker.sandbox.launcher import HIDDEN_FILE, confinement_problem
from pipelines.worker.workspace.borrowed_files import borrowed_python
from pipelines.worker.workspace.compile_cache import cache_folder, prune_caches
from pipelines.worker.workspace.folder import remove, seconds_left
from pipelines.worker.workspace.installed_software import SoftwareInventory
from pipelines.worker.workspace.interpreters import InterpreterError
from pipelines.worker.workspace.processes import hide_memory


class SharedHomeExecutor(Executor):
    """`secrets` and `pass_env` decide which variables reach a job, as in `job_variables`.

    With a `sandbox`, all jobs are confined. Without one, only those that have an image are.
    """

    def __init__(
        self,
        home: Path,
        *,
        secrets: Collection[str],
        pass_env: Collection[str] | None,
        sandbox: Sandbox | None,
        python: str | None = None,
    ):
        self._home = home.resolve()
        self._secrets = secrets
        self._pass_env = pass_env
        self._sandbox = sandbox
        self._hidden = sandbox.hidden if sandbox else (self._home,)
        # The worker's interpreter.
        self._python = python or sys.executable
        self._software = SoftwareInventory(sandbox.around if sandbox else None)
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
                is_over = not self.output(workspace.name).exists() or self._has_ended(workspace.name)
                if is_over and not seconds_left(workspace):
                    remove(workspace)
            for records in (self._home / "records").glob("[!.]*"):
                if not self.output(records.name).exists():
                    remove(records)
            prune_caches(self._home / "compile-caches")

    @abstractmethod
    def _has_ended(self, job: str) -> bool:
        """Return whether the job has ended. It may be another executor's, which shares the home."""

    def _variables(self) -> dict[str, str]:
        return job_variables(os.environ, secrets=self._secrets, pass_env=self._pass_env)

    def _records(self, job: str) -> Path:
        """Return the folder that says how to start, poll and stop a job. A confined job cannot reach it."""
        output = self.output(job)
        apart = self._home / "records" / job
        return apart if apart.is_dir() else output

    def _make_folders(self, spec: JobSpec) -> None:
        self.output(spec.id).mkdir(parents=True, exist_ok=True)
        if self._sandbox or spec.image:
            records = self._home / "records" / spec.id
            records.mkdir(parents=True, exist_ok=True)
            write_atomically(records / HIDDEN_FILE, json.dumps(list(map(str, self._hidden))))

    def _confinement_problem(self, image: str | None, mounts: Sequence[str]) -> str | None:
        if not (self._sandbox or image):
            return None
        return confinement_problem(image, tuple(map(Path, mounts)), self._hidden)

    def _for_worker(self, spec: JobSpec, variables: Mapping[str, str]) -> JobSpec:
        """Return the spec as the worker gets it: without credentials, and with its compile cache."""
        spec = replace(
            without_credentials(spec, self._secrets),
            sandboxed=self._sandbox is not None,
            variables=variable_digests(self._variables()),
        )
        python = borrowed_python(Path(spec.local_repository), spec.python) or spec.python
        # If the packages are unknown, the job shares no cache.
        with contextlib.suppress(InterpreterError, InfrastructureError):
            if not spec.python_from_change:
                software = self._describe_software(python, spec.image, spec.mounts, variables)
                return replace(
                    spec, compile_cache=cache_folder(self._home / "compile-caches", spec, software)
                )
        return spec

    def _describe_software(
        self, python: str | None, image: str | None, mounts: Sequence[str], variables: Mapping[str, str]
    ) -> list[str]:
        """Describe a stage's image, or else its interpreter. Raise InterpreterError if that does not run."""
        if image:
            return self._software.describe_image(image)
        # An interpreter inside the checkout, or one that the set-up makes, does not exist before the job.
        exists = python and python.startswith("/") and Path(python).exists()
        return self._software.describe(Path(python if python and exists else self._python), variables, mounts)
