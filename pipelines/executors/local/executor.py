"""The local executor. Its state is all in files and locks in the home, which several processes may share."""

import contextlib
import hashlib
import os
import sys
from collections.abc import Collection, Mapping, Sequence
from pathlib import Path
from typing import BinaryIO

from filelock import FileLock

from pipelines.catalog.model import Stage
from pipelines.executors.base import PolledState, StageSupport
from pipelines.executors.helpers import JOB_ID, as_executor_error, without_credentials
from pipelines.executors.local.hardware import GpuInventory, usable_cores
from pipelines.executors.local.job_process import LocalJob
from pipelines.executors.shared_home import SharedHomeExecutor
from pipelines.inherited_locks import try_acquire
from pipelines.worker.errors import InfrastructureError
from pipelines.worker.protocol.spec_and_report import JobSpec
from pipelines.worker.workspace.interpreters import InterpreterError


class LocalExecutor(SharedHomeExecutor):
    """Runs each job in a detached worker process, as the same user as the bot.

    `max_jobs` limits the CPU jobs; GPU jobs are limited by the GPUs.
    """

    def __init__(
        self,
        home: Path,
        *,
        secrets: Collection[str] = (),
        pass_env: Collection[str] | None = None,
        max_jobs: int | None = None,
    ):
        super().__init__(home, secrets=secrets, pass_env=pass_env)
        self._cores = usable_cores()
        # One job per 4 cores, since tensor code uses threads. At least 2, since start-up uses only one core.
        self._max_jobs = max_jobs or min(self._cores, max(2, self._cores // 4))
        self._gpus = GpuInventory()

    def support(self, stage: Stage) -> StageSupport:
        if stage.nodes > 1:
            return StageSupport(obstacle=f"it needs {stage.nodes} nodes, and the local executor has one")
        variables = self._variables()
        try:
            facts = self._describe_gpus(stage, variables) + self._describe_software(stage, variables)
        except (InfrastructureError, InterpreterError) as error:
            return StageSupport(obstacle=str(error))
        return StageSupport(environment=hashlib.sha256(repr(facts).encode()).hexdigest())

    def submit(self, spec: JobSpec) -> bool:
        job = self._job(spec.id)
        variables = self._variables()
        with as_executor_error(f"start job {spec.id}"), contextlib.ExitStack() as held:
            slots = self._slots(spec, variables)
            (self._home / "locks").mkdir(parents=True, exist_ok=True)
            # Two submitters at once could each take half of the GPUs that both need, or start one job twice.
            held.enter_context(FileLock(self._home / "locks" / "submit"))
            if job.exists:
                return True
            # If this machine has too few GPUs, start without any. The worker then reports the error.
            needed = (spec.gpus or 1) if len(slots) >= spec.gpus else 0
            taken = self._take(slots, needed, held)
            if len(taken) < needed:
                return False
            for lock in taken.values():
                lock.truncate(0)
                lock.write(os.fsencode(spec.id))
            variables["CUDA_VISIBLE_DEVICES"] = ",".join(taken) if spec.gpus else ""
            variables.setdefault("OMP_NUM_THREADS", str(max(1, self._cores * needed // max(1, len(slots)))))
            job.start(
                without_credentials(spec, self._secrets),
                script=self._worker.ship(self._home / "workers"),
                workspace=self._home / "workspaces" / spec.id,
                variables=variables,
                locks=list(taken.values()),
            )
        return True

    def poll(self, jobs: Collection[str]) -> Mapping[str, PolledState]:
        with as_executor_error("look at the jobs"):
            return {job: self._job(job).poll() for job in jobs}

    def cancel(self, job: str) -> None:
        with as_executor_error(f"stop job {job}"):
            self._job(job).cancel()

    def _is_live(self, job: str) -> bool:
        return self._job(job).poll() == "running"

    def _job(self, job: str) -> LocalJob:
        return LocalJob(self.output(job))

    def _describe_gpus(self, stage: Stage, variables: Mapping[str, str]) -> list[str]:
        platform = stage.platform
        if platform.gpu is None and platform.sm is None:
            return []
        gpus = self._gpus.matching(platform.sm, variables)
        kind = "GPU" if platform.sm is None else f"SM {platform.sm} GPU"
        if not gpus:
            raise InfrastructureError(f"this machine has no {kind}")
        # Without `sm`, a job may get any GPU, so every GPU must be of the platform's model.
        if platform.sm is None and any((platform.gpu or "").lower() not in gpu.name.lower() for gpu in gpus):
            raise InfrastructureError(
                f"this machine's GPUs are not all {platform.gpu}, whose `sm` is not given"
            )
        if len(gpus) < stage.gpus:
            raise InfrastructureError(f"it needs {stage.gpus} {kind}s, and this machine has {len(gpus)}")
        return sorted({f"{gpu.name} {gpu.driver}" for gpu in gpus})

    def _describe_software(self, stage: Stage, variables: Mapping[str, str]) -> list[str]:
        # An interpreter inside the checkout, or one that the set-up makes, does not exist before the job.
        python = Path(stage.python or sys.executable)
        if not python.is_absolute() or (stage.setup and not python.exists()):
            python = Path(sys.executable)
        return [stage.python or "", *self._software.describe(python, variables)]

    def _slots(self, spec: JobSpec, variables: Mapping[str, str]) -> list[str]:
        """Return the names of the locks that the job could take: GPU UUIDs, or CPU slots."""
        if not spec.gpus:
            return [f"cpu-{number}" for number in range(self._max_jobs)]
        try:
            return [gpu.uuid for gpu in self._gpus.matching(spec.sm, variables)]
        except InfrastructureError:
            return []

    def _take(self, slots: Sequence[str], needed: int, held: contextlib.ExitStack) -> dict[str, BinaryIO]:
        taken: dict[str, BinaryIO] = {}
        for slot in slots:
            if len(taken) < needed and (lock := try_acquire(self._home / "locks" / slot)):
                held.enter_context(lock).seek(0)
                # If the previous job's worker was killed, its tests may still run. Polling it kills them.
                last = os.fsdecode(lock.read())
                if not JOB_ID.fullmatch(last) or not self._is_live(last):
                    taken[slot] = lock
        return taken
