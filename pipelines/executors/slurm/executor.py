"""The Slurm executor. All its state is in files under its home, which processes and nodes share."""

import contextlib
import hashlib
import os
import re
import shutil
import time
from collections import deque
from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace
from pathlib import Path

from pipelines.catalog.model import Stage
from pipelines.executors.base import ExecutorError, PolledState, StageSupport
from pipelines.executors.helpers import Backoff, as_executor_error
from pipelines.executors.job_environment import holds_secret
from pipelines.executors.sandbox import Sandbox
from pipelines.executors.shared_home import SharedHomeExecutor
from pipelines.executors.slurm import launcher, sbatch_options
from pipelines.executors.slurm.client import NoRoomError, RefusedError, SlurmClient
from pipelines.executors.slurm.final_report import finalize
from pipelines.executors.slurm.job_folder import JobFolder, Submission
from pipelines.executors.slurm.monitor import NAME_PREFIX, RETRY_SECONDS, JobMonitor
from pipelines.executors.slurm.partitions import ClusterLayout, Partition, parse_layout
from pipelines.worker.atomic_write import write_atomically
from pipelines.worker.errors import InfrastructureError
from pipelines.worker.protocol.codec import to_json
from pipelines.worker.protocol.spec_and_report import LOG_FILE, JobSpec
from pipelines.worker.protocol.variables import variable_digests
from pipelines.worker.workspace.interpreters import InterpreterError

SUBMITS_PER_SECOND = 20
LAYOUT_SECONDS = 30.0

_NO_SRUN = "it needs `srun` to reach its other nodes, which no job in the sandbox or in an `image` has"
# Every value reaches the node as an argument, so this text never changes.
_BATCH_SCRIPT = '#!/bin/sh\nexec "$@"\n'
# Variables that change how Slurm's commands behave, or describe an allocation that stagebot runs in.
_SLURMS_OWN = re.compile(
    r"(SBATCH|SQUEUE|SCANCEL|SCONTROL|SLURMD?)_(?!CONF(_SERVER)?$).*|CUDA_VISIBLE_DEVICES"
)


class SlurmExecutor(SharedHomeExecutor):
    """Runs each job as one batch job of this user. Raises ValueError for unusable `options`.

    The nodes must see `home` and `python` at the same paths. A job fails if it is queued for `queue_seconds`,
    not counting time behind stagebot's own jobs. Call `submit`, `poll` and `cancel` from one thread.
    """

    def __init__(
        self,
        home: Path,
        *,
        secrets: Collection[str] = (),
        pass_env: Collection[str] | None = None,
        options: Sequence[str] = (),
        python: str | None = None,
        queue_seconds: float = 3600,
        sandbox: Sandbox | None = None,
    ):
        if any(holds_secret(word, secrets) for word in options):
            raise ValueError("the Slurm options hold one of stagebot's secrets, which jobs could read")
        self._options = sbatch_options.parse_options(options)
        super().__init__(home, secrets=secrets, pass_env=pass_env, sandbox=sandbox, python=python)
        self._client = SlurmClient(self._variables)
        self._monitor = JobMonitor(self._client, self._folder, queue_seconds=queue_seconds)
        self._launcher = Path(launcher.__file__).read_text(encoding="utf-8")
        self._cached_layout: tuple[ClusterLayout, float] | None = None
        self._layout_backoff = Backoff(RETRY_SECONDS)
        self._submitted: deque[float] = deque(maxlen=SUBMITS_PER_SECOND)
        self._queue_seconds = queue_seconds
        # For each partition that takes no more jobs: when to ask again, and when to give up.
        self._full: dict[str | None, tuple[float, float]] = {}

    def support(self, stage: Stage) -> StageSupport:
        if not shutil.which("sbatch"):
            return StageSupport(obstacle="this machine has no sbatch")
        platform = stage.platform
        if stage.nodes > 1 and (self._sandbox or platform.image):
            return StageSupport(obstacle=_NO_SRUN)
        if problem := self._confinement_problem(platform.image, platform.mounts):
            return StageSupport(obstacle=problem)
        # If the controller is down, assume that the stage can run.
        with contextlib.suppress(ExecutorError):
            found = self._find_partition(
                platform.label, nodes=stage.nodes, gpus=stage.real_gpus, cpu=platform.cpu
            )
            if isinstance(found, str):
                return StageSupport(obstacle=found)
        variables = self._variables()
        if self._sandbox and not platform.image and (problem := self._sandbox.problem(variables)):
            return StageSupport(obstacle=problem)
        facts = [self._python, str(bool(self._sandbox))]
        # The nodes' software is described as far as this machine can see it.
        with contextlib.suppress(InterpreterError, InfrastructureError):
            facts += self._describe_software(stage.python, platform.image, platform.mounts, variables)
        return StageSupport(
            environment=hashlib.sha256(repr(facts).encode()).hexdigest(),
            variables=variable_digests(variables),
        )

    def submit(self, spec: JobSpec) -> bool:
        with as_executor_error(f"submit job {spec.id}"):
            seen = self._monitor.read_state(spec.id)
            if seen.state == "queued" and seen.submission and seen.submission.status == "sent":
                self._monitor.poll_if_due()
                seen = self._monitor.read_state(spec.id)
            if seen.started or seen.ended or (seen.submission and seen.submission.status == "accepted"):
                return True
            if seen.state == "queued" or not self._has_room(spec.label):
                return False
            try:
                with self._monitor.backoff.attempt():
                    return self._send(spec, seen.submission)
            finally:
                self._monitor.read_state(spec.id)

    def poll(self, jobs: Collection[str]) -> Mapping[str, PolledState]:
        with as_executor_error("look at the jobs"):
            return self._monitor.states(jobs)

    def cancel(self, job: str) -> None:
        with as_executor_error(f"stop job {job}"):
            self._monitor.stop(job)

    def _has_ended(self, job: str) -> bool:
        return self._folder(job).read_state().ended

    def _folder(self, job: str) -> JobFolder:
        return JobFolder(self.output(job), self._home / "workspaces" / job, self._records(job))

    def _variables(self) -> dict[str, str]:
        variables = super()._variables()
        return {name: value for name, value in variables.items() if not _SLURMS_OWN.fullmatch(name)}

    def _layout(self) -> ClusterLayout:
        if self._cached_layout is None or time.monotonic() > self._cached_layout[1]:
            with self._layout_backoff.attempt():
                layout = parse_layout(self._client.show("partition"), self._client.show("node"))
            self._cached_layout = (layout, time.monotonic() + LAYOUT_SECONDS)
        return self._cached_layout[0]

    def _find_partition(
        self, label: str | None, *, nodes: int, gpus: int, cpu: str | None
    ) -> Partition | str:
        """Return the partition for a job, or the reason why it has none."""
        label = label or self._options.partition
        partition = self._layout().partition(label)
        if partition is None:
            return f"Slurm has no partition {label}" if label else "Slurm has no default partition"
        per_node = sbatch_options.gpus_per_node(gpus, nodes)
        return partition.obstacle(nodes=nodes, gpus=per_node, cpu=cpu) or partition

    def _has_room(self, label: str | None) -> bool:
        now = time.monotonic()
        rate_limited = len(self._submitted) == self._submitted.maxlen and now < self._submitted[0] + 1
        return not rate_limited and (label not in self._full or now >= self._full[label][0])

    def _send(self, spec: JobSpec, earlier: Submission | None) -> bool:
        partition = self._find_partition(spec.label, nodes=spec.nodes, gpus=spec.gpus, cpu=spec.cpu)
        self._make_folders(spec)
        folder = self._folder(spec.id)
        submission = Submission(
            name=earlier.name if earlier else _new_name(spec), commit=spec.commit, since=time.time()
        )
        if isinstance(partition, str):
            return _refuse(folder, submission, f"the job cannot run: {partition}")

        gpus = sbatch_options.gpus_per_node(spec.gpus, spec.nodes)
        excluded = [
            node.name
            for node in partition.nodes
            if node.name in spec.excluded_nodes or not node.has_cpu(spec.cpu)
        ]
        partition = partition.without(excluded)
        if obstacle := partition.obstacle(nodes=spec.nodes, gpus=gpus):
            reason = f"the job cannot run: {obstacle} besides the excluded {', '.join(excluded)}"
            return _refuse(folder, submission, reason)
        avoid = partition.avoidable(spec.avoid_nodes, nodes=spec.nodes, gpus=gpus)
        request = sbatch_options.make_request(spec, self._options, partition, avoid=[*excluded, *avoid])
        submission = replace(submission, shell_arguments=request.shell_arguments)
        launch = self._prepare(folder, replace(spec, timeout_seconds=request.timeout_seconds))
        if earlier:
            folder.write_submission(submission)
        elif not folder.create_submission(submission):
            return False
        self._submitted.append(time.monotonic())
        try:
            batch = sbatch_options.batch_arguments(submission.name, folder.path / LOG_FILE)
            self._client.submit([*request.arguments, *batch, *launch])
        except NoRoomError as error:
            folder.write_submission(replace(submission, status="unsent"))
            return self._full_for_too_long(spec.label) and _refuse(folder, submission, str(error))
        except RefusedError as error:
            # A site's sbatch wrapper can fail after submitting. A refused job can be listed as FAILED.
            if not any(row.name == submission.name and row.live for row in self._client.queue()):
                if folder.read_state().started:
                    return True
                # The operator's constraints may match only the avoided nodes, so allow those.
                if avoid:
                    return self._send(replace(spec, avoid_nodes=()), submission)
                return _refuse(folder, submission, str(error))
        except ExecutorError:
            folder.write_submission(replace(submission, since=time.time()))
            raise
        self._full.pop(spec.label, None)
        folder.write_submission(replace(submission, status="accepted"))
        return True

    def _full_for_too_long(self, label: str | None) -> bool:
        """Record a full partition. Return whether it has been full for `queue_seconds` without our jobs."""
        now = time.monotonic()
        still_full = label in self._full and self._monitor.idle
        deadline = self._full[label][1] if still_full else now + self._queue_seconds
        self._full[label] = (now + RETRY_SECONDS, deadline)
        return now > deadline

    def _prepare(self, folder: JobFolder, spec: JobSpec) -> list[str]:
        """Write the files that the node needs, and return the batch script with its arguments."""
        script, program = folder.records / ".batch.sh", folder.records / ".launcher.py"
        write_atomically(script, _BATCH_SCRIPT)
        write_atomically(program, self._launcher)
        write_atomically(
            folder.records / launcher.SPEC_FILE, to_json(self._for_worker(spec, self._variables()))
        )
        worker = self._worker.ship(self._home / "workers")
        words = (
            script,
            self._python,
            "-I",
            "-S",
            program,
            worker,
            folder.path,
            folder.workspace,
            folder.records,
        )
        return list(map(str, words))


def _new_name(spec: JobSpec) -> str:
    """Return a unique Slurm job name that shows the stage."""
    return NAME_PREFIX + re.sub(r"[^A-Za-z0-9_.-]", "_", f"{spec.stage[:60]}-{os.urandom(6).hex()}")


def _refuse(folder: JobFolder, submission: Submission, reason: str) -> bool:
    folder.stop(reason, infrastructure=True)
    finalize(folder, submission)
    return True
