"""What a job's output folder says of it. This is the executor's only lasting state."""

import contextlib
import json
import os
import time
from dataclasses import dataclass
from pathlib import Path
from typing import Literal, TypeVar

from pipelines.executors.base import PolledState
from pipelines.executors.slurm.launcher import CLAIM_FILE, ENDED_FILE, EXIT_FILE, STOP_FILE
from pipelines.worker.atomic_write import write_atomically
from pipelines.worker.protocol.codec import from_plain, to_json

_TICKET_FILE = ".ticket.json"
_MAX_RECORD_BYTES = 2**20

T = TypeVar("T")


@dataclass(frozen=True, kw_only=True)
class Ticket:
    """Written before sbatch is called, so that the job can be found even if the answer is lost."""

    version: int = 1
    # Slurm's ids are unknown after a lost answer, and reused by a controller that loses its state.
    name: str
    commit: str
    # `sent` leaves open whether Slurm has the job; `unsent` is known to have come to nothing.
    status: Literal["sent", "accepted", "unsent"] = "sent"
    # When it was sent, or when its wait was last excused.
    since: float
    shell_arguments: tuple[str, ...] = ()


@dataclass(frozen=True, kw_only=True)
class Stop:
    """Why the job must end. The first reason stands."""

    version: int = 1
    reason: str
    infrastructure: bool
    at: float


@dataclass(frozen=True, kw_only=True)
class Claim:
    """The Slurm job that runs the worker."""

    id: int
    node: str


@dataclass(frozen=True, kw_only=True)
class Exit:
    # Slurm signals all of a job's processes at once, so tests may have died of it.
    signalled: bool


@dataclass(frozen=True, kw_only=True)
class Look:
    """A job's folder at one moment."""

    ticket: Ticket | None = None
    claimed: bool = False
    stopped: bool = False
    exited: bool = False
    ended: bool = False

    @property
    def state(self) -> PolledState:
        if self.ended:
            return "ended"
        if self.ticket is None:
            return "unknown"
        if self.claimed:
            return "running"
        return "unknown" if self.ticket.status == "unsent" else "queued"


class JobFolder:
    def __init__(self, path: Path, workspace: Path):
        self.path = path
        self.workspace = workspace

    def look(self, earlier: Look | None = None) -> Look:
        """List the folder, which also makes NFS drop what it remembers of it."""
        try:
            names = set(os.listdir(self.path))  # noqa: PTH208 - a Path for each name triples the cost.
        except (FileNotFoundError, NotADirectoryError):
            return Look()
        ticket = earlier.ticket if earlier and _TICKET_FILE in names else None
        return Look(
            ticket=ticket if ticket and ticket.status == "accepted" else self._read(Ticket, _TICKET_FILE),
            claimed=CLAIM_FILE in names,
            stopped=STOP_FILE in names,
            exited=EXIT_FILE in names,
            ended=ENDED_FILE in names,
        )

    def create_ticket(self, ticket: Ticket) -> bool:
        """Say whether this was the first. A link settles that on file systems that have no locks."""
        draft = self.path / f"{_TICKET_FILE}.{os.urandom(6).hex()}"
        try:
            draft.write_text(to_json(ticket), encoding="utf-8")
            (self.path / _TICKET_FILE).hardlink_to(draft)
        except FileExistsError:
            return False
        finally:
            draft.unlink(missing_ok=True)
        return True

    def write_ticket(self, ticket: Ticket) -> None:
        write_atomically(self.path / _TICKET_FILE, to_json(ticket))

    def stop(self, reason: str, *, infrastructure: bool) -> Stop:
        """Have the launcher stop the worker, or never start it. Give the reason that stands."""
        stop = self.read_stop()
        if stop is None:
            stop = Stop(reason=reason, infrastructure=infrastructure, at=time.time())
            write_atomically(self.path / STOP_FILE, to_json(stop))
        return stop

    def mark_ended(self) -> None:
        write_atomically(self.path / ENDED_FILE, "")

    def read_stop(self) -> Stop | None:
        return self._read(Stop, STOP_FILE)

    def read_claim(self) -> Claim | None:
        return self._read(Claim, CLAIM_FILE)

    def read_exit(self) -> Exit | None:
        return self._read(Exit, EXIT_FILE)

    def _read(self, kind: type[T], name: str) -> T | None:
        """Give None for a record that is missing, or that the job's own code has spoiled."""
        path = self.path / name
        with contextlib.suppress(FileNotFoundError, ValueError, RecursionError):
            if path.is_file() and not path.is_symlink():
                with path.open("rb") as file:
                    return from_plain(kind, json.loads(file.read(_MAX_RECORD_BYTES)), storable=True)
        return None
