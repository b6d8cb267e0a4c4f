"""The Slurm executor. All its state is in files under its home, which processes and nodes share."""

import contextlib
import hashlib
import os
import re
import shutil
import sys
import time
from collections import deque
from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace
from pathlib import Path

from pipelines.catalog.model import Stage
from pipelines.executors.base import ExecutorError, PolledState, StageSupport
from pipelines.executors.jobs import as_executor_error, job_folder, without_credentials
from pipelines.executors.shipping import WorkerSource
from pipelines.executors.slurm import launcher
from pipelines.executors.slurm.commands import Commands, NoRoomError, RefusedError
from pipelines.executors.slurm.endings import conclude
from pipelines.executors.slurm.folder import JobFolder, Ticket
from pipelines.executors.slurm.layout import Layout, Partition, parse_layout
from pipelines.executors.slurm.requests import batch_arguments, gpus_per_node, make_request, parse_options
from pipelines.executors.slurm.watch import NAME_PREFIX, RETRY_SECONDS, Watch
from pipelines.executors.software import Software
from pipelines.executors.variables import holds_secret, job_variables
from pipelines.worker.atomic_write import write_atomically
from pipelines.worker.protocol.codec import spec_to_json
from pipelines.worker.protocol.model import LOG_FILE, JobSpec
from pipelines.worker.workspace.folder import remove, seconds_left
from pipelines.worker.workspace.interpreters import InterpreterError
from pipelines.worker.workspace.processes import hide_memory

SUBMITS_PER_SECOND = 20
LAYOUT_SECONDS = 30.0

# Every value reaches the node as an argument, so this text never changes.
_BATCH_SCRIPT = '#!/bin/sh\nexec "$@"\n'
# What would change the commands' meaning, or belongs to an allocation in which stagebot itself runs.
_SLURMS_OWN = re.compile(
    r"(SBATCH|SQUEUE|SCANCEL|SCONTROL|SLURMD?)_(?!CONF(_SERVER)?$).*|CUDA_VISIBLE_DEVICES"
)


class SlurmExecutor:
    """Runs each job as one batch job of this user. Raises ValueError for `options` that it cannot work with.

    The nodes must see `home` and `python` at the same paths. `secrets` and `pass_env` are as in the local
    executor. A job that waits `queue_seconds`, other than behind stagebot's own, ends in an error. `submit`,
    `poll` and `cancel` belong to one thread.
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
    ):
        if not queue_seconds > 0:
            raise ValueError(f"queue_seconds must be more than 0, not {queue_seconds}")
        if any(holds_secret(word, secrets) for word in options):
            raise ValueError("the Slurm options hold one of stagebot's secrets, which jobs could read")
        self._home = home.resolve()
        self._secrets = tuple(secrets)
        self._pass_env = pass_env
        self._options = parse_options(options)
        self._python = python or sys.executable
        self._commands = Commands(self._variables)
        self._watch = Watch(self._commands, self._folder, queue_seconds=queue_seconds)
        self._software = Software()
        self._worker = WorkerSource()
        self._launcher = Path(launcher.__file__).read_text(encoding="utf-8")
        self._known_layout: tuple[Layout | ExecutorError, float] | None = None
        self._submitted: deque[float] = deque(maxlen=SUBMITS_PER_SECOND)
        self._queue_seconds = queue_seconds
        # For each partition that takes no more jobs: when to ask again, and when to give up.
        self._full: dict[str | None, tuple[float, float]] = {}
        if any(self._secrets):
            hide_memory()

    def support(self, stage: Stage) -> StageSupport:
        if not shutil.which("sbatch"):
            return StageSupport(obstacle="this machine has no sbatch")
        label, gpus = stage.platform.label, stage.real_gpus
        # A controller that is down for now says nothing about what the cluster can run.
        with contextlib.suppress(ExecutorError):
            if isinstance(obstacle := self._place(label, nodes=stage.nodes, gpus=gpus), str):
                return StageSupport(obstacle=obstacle)
        return StageSupport(
            environment=hashlib.sha256(repr(self._describe_software(stage)).encode()).hexdigest()
        )

    def submit(self, spec: JobSpec) -> bool:
        with as_executor_error(f"submit job {spec.id}"):
            look = self._watch.look(spec.id)
            if look.state == "queued" and look.ticket and look.ticket.status == "sent":
                self._watch.survey_if_due()
                look = self._watch.look(spec.id)
            if look.claimed or look.ended or (look.ticket and look.ticket.status == "accepted"):
                return True
            if look.state == "queued" or not self._has_room(spec.label):
                return False
            self._watch.raise_recent_failure()
            try:
                return self._send(spec, look.ticket)
            except ExecutorError as error:
                self._watch.note_failure(error)
                raise
            finally:
                self._watch.look(spec.id)

    def poll(self, jobs: Collection[str]) -> Mapping[str, PolledState]:
        with as_executor_error("look at the jobs"):
            return self._watch.states(jobs)

    def cancel(self, job: str) -> None:
        with as_executor_error(f"stop job {job}"):
            self._watch.stop(job)

    def output(self, job: str) -> Path:
        return job_folder(self._home, job)

    def fetch_log(self, job: str) -> None:
        """Do nothing: the worker writes the log in place."""

    def sweep(self) -> None:
        with as_executor_error("remove old workspaces"):
            for workspace in (self._home / "workspaces").glob("[!.]*"):
                live = self._folder(workspace.name).look().state in ("queued", "running")
                if not live and not seconds_left(workspace):
                    remove(workspace)

    def _folder(self, job: str) -> JobFolder:
        return JobFolder(self.output(job), self._home / "workspaces" / job)

    def _variables(self) -> dict[str, str]:
        variables = job_variables(os.environ, secrets=self._secrets, pass_env=self._pass_env)
        return {name: value for name, value in variables.items() if not _SLURMS_OWN.fullmatch(name)}

    def _describe_software(self, stage: Stage) -> list[str]:
        """Describe the nodes' interpreter as far as this machine can see it."""
        python = stage.python if stage.python and Path(stage.python).is_absolute() else self._python
        with contextlib.suppress(InterpreterError):
            return [self._python, *self._software.describe(Path(python), self._variables())]
        return [self._python]

    def _layout(self) -> Layout:
        known = self._known_layout
        if known is None or time.monotonic() > known[1]:
            try:
                layout = parse_layout(self._commands.show("partition"), self._commands.show("node"))
                known = (layout, time.monotonic() + LAYOUT_SECONDS)
            except ExecutorError as error:
                known = (error, time.monotonic() + RETRY_SECONDS)
            self._known_layout = known
        if isinstance(known[0], ExecutorError):
            raise ExecutorError(str(known[0]))
        return known[0]

    def _place(self, label: str | None, *, nodes: int, gpus: int) -> Partition | str:
        """Give the partition for a job, or the reason why it has none."""
        label = label or self._options.partition
        partition = self._layout().partition(label)
        if partition is None:
            return f"Slurm has no partition {label}" if label else "Slurm has no default partition"
        return partition.obstacle(nodes=nodes, gpus=gpus_per_node(gpus, nodes)) or partition

    def _has_room(self, label: str | None) -> bool:
        now = time.monotonic()
        hurried = len(self._submitted) == self._submitted.maxlen and now < self._submitted[0] + 1
        return not hurried and (label not in self._full or now >= self._full[label][0])

    def _send(self, spec: JobSpec, earlier: Ticket | None) -> bool:
        folder = self._folder(spec.id)
        partition = self._place(spec.label, nodes=spec.nodes, gpus=spec.gpus)
        folder.path.mkdir(parents=True, exist_ok=True)
        ticket = Ticket(
            name=earlier.name if earlier else _new_name(spec), commit=spec.commit, since=time.time()
        )
        if isinstance(partition, str):
            return _refuse(folder, ticket, f"the job cannot run: {partition}")

        gpus = gpus_per_node(spec.gpus, spec.nodes)
        excluded = [node.name for node in partition.nodes if node.name in spec.excluded_nodes]
        partition = partition.without(excluded)
        if obstacle := partition.obstacle(nodes=spec.nodes, gpus=gpus):
            reason = f"the job cannot run: {obstacle} besides the excluded {', '.join(excluded)}"
            return _refuse(folder, ticket, reason)
        avoid = partition.avoidable(spec.avoid_nodes, nodes=spec.nodes, gpus=gpus)
        request = make_request(spec, self._options, partition, avoid=[*excluded, *avoid])
        ticket = replace(ticket, shell_arguments=request.shell_arguments)
        launch = self._prepare(folder, replace(spec, timeout_seconds=request.timeout_seconds))
        if earlier:
            folder.write_ticket(ticket)
        elif not folder.create_ticket(ticket):
            return False
        self._submitted.append(time.monotonic())
        try:
            batch = batch_arguments(ticket.name, folder.path / LOG_FILE)
            self._commands.submit([*request.arguments, *batch, *launch])
        except NoRoomError as error:
            folder.write_ticket(replace(ticket, status="unsent"))
            return self._waited_in_vain(spec.label) and _refuse(folder, ticket, str(error))
        except RefusedError as error:
            # A site's wrapper can fail after the job went in, and a refused job may linger as FAILED.
            if not any(row.name == ticket.name and row.live for row in self._commands.queue()):
                if folder.look().claimed:
                    return True
                # The operator's own constraints may leave no node but an avoided one.
                if avoid:
                    return self._send(replace(spec, avoid_nodes=()), ticket)
                return _refuse(folder, ticket, str(error))
        except ExecutorError:
            folder.write_ticket(replace(ticket, since=time.time()))
            raise
        self._full.pop(spec.label, None)
        folder.write_ticket(replace(ticket, status="accepted"))
        return True

    def _waited_in_vain(self, label: str | None) -> bool:
        """Note that a partition is full, and say whether it has long been so with no job of ours to blame."""
        now = time.monotonic()
        deadline = (
            self._full[label][1] if label in self._full and self._watch.idle else now + self._queue_seconds
        )
        self._full[label] = (now + RETRY_SECONDS, deadline)
        return now > deadline

    def _prepare(self, folder: JobFolder, spec: JobSpec) -> list[str]:
        """Write what the node needs, and give sbatch's script with its arguments."""
        script, program = folder.path / ".batch.sh", folder.path / ".launcher.py"
        write_atomically(script, _BATCH_SCRIPT)
        write_atomically(program, self._launcher)
        write_atomically(
            folder.path / launcher.SPEC_FILE, spec_to_json(without_credentials(spec, self._secrets))
        )
        worker = self._worker.ship(self._home / "workers")
        return list(
            map(str, (script, self._python, "-I", "-S", program, worker, folder.path, folder.workspace))
        )


def _new_name(spec: JobSpec) -> str:
    """Make a name that people can read in squeue, and that no job of another home has."""
    return NAME_PREFIX + re.sub(r"[^A-Za-z0-9_.-]", "_", f"{spec.stage[:60]}-{os.urandom(6).hex()}")


def _refuse(folder: JobFolder, ticket: Ticket, reason: str) -> bool:
    folder.stop(reason, infrastructure=True)
    conclude(folder, ticket)
    return True
