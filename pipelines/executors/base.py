"""The interface that every executor implements."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Literal, Protocol

from pipelines.worker.protocol.spec_and_report import JobSpec

# This module is shipped to Jenkins agents, and the catalog is not.
if TYPE_CHECKING:
    from pipelines.catalog.model import Stage

# `unknown` means that the executor never received the job, or has lost it.
PolledState = Literal["unknown", "queued", "running", "ended"]


class ExecutorError(Exception):
    """The executor could not be reached or could not act. The same call may work later."""


@dataclass(frozen=True, kw_only=True)
class StageSupport:
    """Whether an executor can run a stage, and with which software."""

    # Why it cannot, as a clause such as "this machine has no SM 90 GPU"; None when it can.
    obstacle: str | None = None
    # A digest of the software that the stage's tests would run with. It is part of the fingerprint.
    environment: str = ""
    # The digests of the variables that its jobs would get; None if only the jobs know them.
    variables: Mapping[str, str] | None = None


class Executor(Protocol):
    """Every method is idempotent, also across a restart of the bot."""

    def support(self, stage: "Stage") -> StageSupport:
        """Return whether the stage could ever run here, however busy the executor is now."""

    def submit(self, spec: JobSpec) -> bool:
        """Start or queue the job, unless its id exists. Return False if there is no room yet."""

    def poll(self, jobs: Collection[str]) -> Mapping[str, PolledState]:
        """Return each job's state. Once it is `ended`, its processes are gone and its output is final."""

    def cancel(self, job: str) -> None:
        """Start stopping the job, without waiting. Do nothing if it is unknown or has ended."""

    def output(self, job: str) -> Path:
        """Return the local folder with the job's report, JUnit file, log and artifacts."""

    def fetch_log(self, job: str) -> None:
        """Bring the log in the job's output folder up to date while the job runs."""

    def sweep(self) -> None:
        """Remove expired workspaces."""
