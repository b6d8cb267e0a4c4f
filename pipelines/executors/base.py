"""What the bot needs from a place where jobs run."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Literal, Protocol

from pipelines.catalog.model import Stage
from pipelines.worker.protocol.model import JobSpec

# `unknown` is a job that the executor never got, or has lost.
PolledState = Literal["unknown", "queued", "running", "ended"]


class ExecutorError(Exception):
    """The executor could not be reached or could not act. The same call may work later."""


@dataclass(frozen=True, kw_only=True)
class StageSupport:
    """Whether an executor can run a stage, and in what."""

    # Why it cannot, as a clause such as "this machine has no SM 90 GPU"; None when it can.
    obstacle: str | None = None
    # Changes whenever the software that the stage's tests would meet changes. Fingerprints cover it.
    environment: str = ""


class Executor(Protocol):
    """Every method is safe to repeat, from this process or a later one."""

    def support(self, stage: Stage) -> StageSupport:
        """Say whether the stage could ever run here, however busy the executor is now."""

    def submit(self, spec: JobSpec) -> bool:
        """Start or queue the job unless one with its id exists. False means no room now: ask again."""

    def poll(self, jobs: Collection[str]) -> Mapping[str, PolledState]:
        """Give each job's state. Once it is `ended`, its processes are gone and its output is final."""

    def cancel(self, job: str) -> None:
        """Begin to stop the job, without waiting. An unknown or ended job is left alone."""

    def output(self, job: str) -> Path:
        """Name the folder on this machine that holds the job's report, JUnit file, log and artifacts."""

    def fetch_log(self, job: str) -> None:
        """Bring the log in the job's output folder up to date while the job runs."""

    def sweep(self) -> None:
        """Remove the workspaces whose time is up."""
