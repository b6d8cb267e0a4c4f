"""The local executor. Its state is all in files and locks in the home, which several processes may share."""

import contextlib
import hashlib
import os
import platform
import shutil
from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import BinaryIO

from filelock import FileLock

from pipelines.catalog.model import Stage
from pipelines.executors.base import PolledState, StageSupport
from pipelines.executors.helpers import JOB_ID, as_executor_error
from pipelines.executors.local.hardware import GpuInventory, usable_cores
from pipelines.executors.local.job_process import LocalJob
from pipelines.executors.sandbox import Sandbox
from pipelines.executors.shared_home import SharedHomeExecutor
from pipelines.inherited_locks import try_acquire
from pipelines.worker.errors import InfrastructureError
from pipelines.worker.protocol.cpu_names import architecture
from pipelines.worker.protocol.spec_and_report import JobSpec
from pipelines.worker.protocol.variables import variable_digests
from pipelines.worker.sandbox.apptainer import NO_APPTAINER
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
        sandbox: Sandbox | None = None,
    ):
        super().__init__(home, secrets=secrets, pass_env=pass_env, sandbox=sandbox)
        self._cores = usable_cores()
        # One job per 4 cores, since tensor code uses threads. At least 2, since start-up uses only one core.
        self._max_jobs = max_jobs or min(self._cores, max(2, self._cores // 4))
        self._gpus = GpuInventory()

    def support(self, stage: Stage) -> StageSupport:
        if stage.nodes > 1:
            return StageSupport(obstacle=f"it needs {stage.nodes} nodes, and the local executor has one")
        variables = self._variables()
        image, mounts = stage.platform.image, stage.platform.mounts
        if obstacle := self._obstacle(stage, variables):
            return StageSupport(obstacle=obstacle)
        try:
            facts = [*self._describe_gpus(stage, variables), stage.python or "", str(bool(self._sandbox))]
            facts += self._describe_software(stage.python, image, mounts, variables)
        except InfrastructureError as error:
            return StageSupport(obstacle=str(error))
        except InterpreterError as error:
            advice = ", or needs a folder that is not in `mounts`" if self._sandbox else ""
            return StageSupport(obstacle=f"{error}{advice}")
        return StageSupport(
            environment=hashlib.sha256(repr(facts).encode()).hexdigest(),
            variables=variable_digests(variables),
        )

    def submit(self, spec: JobSpec) -> bool:
        variables = self._variables()
        with as_executor_error(f"start job {spec.id}"), contextlib.ExitStack() as held:
            slots = self._slots(spec, variables)
            (self._home / "locks").mkdir(parents=True, exist_ok=True)
            # Two submitters at once could each take half of the GPUs that both need, or start one job twice.
            held.enter_context(FileLock(self._home / "locks" / "submit"))
            if self._job(spec.id).exists:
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
            self._make_folders(spec)
            self._job(spec.id).start(
                replace(self._for_worker(spec, variables), watch_outside=True),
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

    def _has_ended(self, job: str) -> bool:
        return self._job(job).is_local and self._job(job).poll() == "ended"

    def _job(self, job: str) -> LocalJob:
        return LocalJob(self.output(job), self._records(job))

    def _obstacle(self, stage: Stage, variables: Mapping[str, str]) -> str | None:
        """Return what this machine lacks for a stage, apart from GPUs."""
        cpu, image, mounts = stage.platform.cpu, stage.platform.image, stage.platform.mounts
        if cpu not in (None, own := architecture(platform.machine())):
            return f"it needs the CPU architecture {cpu}, and this machine's is {own}"
        if problem := self._confinement_problem(image, mounts):
            return problem
        if (self._sandbox or image) and (missing := [m for m in mounts if not os.path.lexists(m)]):
            return f"this machine lacks {missing[0]}, which is in the platform's `mounts`"
        if image:
            if not shutil.which("apptainer", path=variables.get("PATH")):
                return NO_APPTAINER
            return f"this machine lacks the image {image}" if _is_missing(image) else None
        if stage.python and _is_missing(stage.python) and not stage.setup:
            return str(InterpreterError(Path(stage.python)))
        return self._sandbox.problem(variables) if self._sandbox else None

    def _describe_gpus(self, stage: Stage, variables: Mapping[str, str]) -> list[str]:
        model, sm = stage.platform.gpu, stage.platform.sm
        if model is None and sm is None:
            return []
        gpus = self._gpus.matching(sm, variables)
        kind = "GPU" if sm is None else f"SM {sm} GPU"
        if not gpus:
            raise InfrastructureError(f"this machine has no {kind}")
        # Without `sm`, a job may get any GPU, so every GPU must be of the platform's model.
        if not all(gpu.is_of(model, sm) for gpu in gpus):
            raise InfrastructureError(f"this machine's GPUs are not all {model}, whose `sm` is not given")
        if len(gpus) < stage.gpus:
            raise InfrastructureError(f"it needs {stage.gpus} {kind}s, and this machine has {len(gpus)}")
        return sorted({f"{gpu.name} {gpu.driver}" for gpu in gpus})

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
                if not JOB_ID.fullmatch(last) or self._job(last).poll() != "running":
                    taken[slot] = lock
        return taken


def _is_missing(name: str) -> bool:
    """Return whether it is an absolute path with nothing there."""
    return name.startswith("/") and not os.path.exists(name)  # noqa: PTH110, which raises without permission
