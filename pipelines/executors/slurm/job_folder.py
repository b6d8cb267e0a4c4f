"""The records of a job. They are the Slurm executor's only persistent state."""

import json
import os
import time
from dataclasses import dataclass
from pathlib import Path
from typing import Literal, TypeVar

from pipelines.executors.base import PolledState
from pipelines.executors.slurm.launcher import ENDED_FILE, EXIT_FILE, START_FILE, STOP_FILE
from pipelines.worker.atomic_write import write_atomically
from pipelines.worker.protocol.codec import from_plain, open_regular_file, to_json

_SUBMISSION_FILE = ".ticket.json"
_MAX_RECORD_BYTES = 2**20

T = TypeVar("T")


@dataclass(frozen=True, kw_only=True)
class Submission:
    """Written before sbatch is called, so that the job can be found even if sbatch's output is lost."""

    version: int = 1
    # The Slurm job name. An id would not do: it may never arrive, and a reset controller reuses ids.
    name: str
    commit: str
    # `sent`: Slurm may have the job. `accepted`: it has. `unsent`: it certainly has not.
    status: Literal["sent", "accepted", "unsent"] = "sent"
    # When the queue time-out started. It restarts while the job waits behind stagebot's own jobs.
    since: float
    shell_arguments: tuple[str, ...] = ()


@dataclass(frozen=True, kw_only=True)
class StopRecord:
    """Why the job must end. Only the first reason is kept."""

    version: int = 1
    reason: str
    infrastructure: bool
    at: float


@dataclass(frozen=True, kw_only=True)
class StartRecord:
    """The Slurm job that runs the worker."""

    id: int
    node: str


@dataclass(frozen=True, kw_only=True)
class ExitRecord:
    # Whether Slurm signalled the job. It signals all processes, so that may have killed tests.
    signalled: bool


@dataclass(frozen=True, kw_only=True)
class FolderState:
    """Which records a job's folder held when it was last read."""

    submission: Submission | None = None
    started: bool = False
    stopped: bool = False
    exited: bool = False
    ended: bool = False

    @property
    def state(self) -> PolledState:
        if self.ended:
            return "ended"
        if self.submission is None:
            return "unknown"
        if self.started:
            return "running"
        return "unknown" if self.submission.status == "unsent" else "queued"


class JobFolder:
    """`path` is the job's output. Its `records` are there too, unless the job is confined."""

    def __init__(self, path: Path, workspace: Path, records: Path):
        self.path = path
        self.records = records
        self.workspace = workspace

    def read_state(self, earlier: FolderState | None = None) -> FolderState:
        """Read the folder by listing it, which also refreshes NFS's cache of it."""
        try:
            names = set(os.listdir(self.records))  # noqa: PTH208 - a Path for each name triples the cost.
        except (FileNotFoundError, NotADirectoryError):
            return FolderState()
        # An accepted job's record is read only once. The job's own code could damage it later.
        submission = earlier.submission if earlier and _SUBMISSION_FILE in names else None
        if submission is None or submission.status != "accepted":
            submission = self._read(Submission, _SUBMISSION_FILE)
        return FolderState(
            submission=submission,
            started=START_FILE in names,
            stopped=STOP_FILE in names,
            exited=EXIT_FILE in names,
            ended=ENDED_FILE in names,
        )

    def create_submission(self, submission: Submission) -> bool:
        """Write the record unless it exists, and return whether it did. A hard link needs no file locks."""
        draft = self.records / f"{_SUBMISSION_FILE}.{os.urandom(6).hex()}"
        try:
            draft.write_text(to_json(submission), encoding="utf-8")
            (self.records / _SUBMISSION_FILE).hardlink_to(draft)
        except FileExistsError:
            return False
        finally:
            draft.unlink(missing_ok=True)
        return True

    def write_submission(self, submission: Submission) -> None:
        write_atomically(self.records / _SUBMISSION_FILE, to_json(submission))

    def stop(self, reason: str, *, infrastructure: bool) -> StopRecord:
        """Tell the launcher to stop the worker, or not to start it. Return the first stop record."""
        stop = self.read_stop()
        if stop is None:
            stop = StopRecord(reason=reason, infrastructure=infrastructure, at=time.time())
            write_atomically(self.records / STOP_FILE, to_json(stop))
        return stop

    def mark_ended(self) -> None:
        write_atomically(self.records / ENDED_FILE, "")

    def read_stop(self) -> StopRecord | None:
        return self._read(StopRecord, STOP_FILE)

    def read_start(self) -> StartRecord | None:
        return self._read(StartRecord, START_FILE)

    def read_exit(self) -> ExitRecord | None:
        return self._read(ExitRecord, EXIT_FILE)

    def _read(self, kind: type[T], name: str) -> T | None:
        """Return None if the record is missing, or the job's own code has damaged it."""
        try:
            with open_regular_file(self.records / name) as file:
                return from_plain(kind, json.loads(file.read(_MAX_RECORD_BYTES)), storable=True)
        except (FileNotFoundError, NotADirectoryError, ValueError, RecursionError):
            return None
