"""The supervisor's request to a pytest process, and the events that it sends back as JSON lines."""

import json
import re
from dataclasses import dataclass, field
from typing import get_args

from .codec import from_plain, to_json
from .outcomes import Attempt
from .spec_and_report import EntrySpec

# The sender of an event is an xdist worker, numbered from 0, or else the pytest process itself.
MAIN = -1
_XDIST_OPTION = re.compile(r"-n.*|-d|--(numprocesses|dist|tx)(=.*)?")


@dataclass(frozen=True, kw_only=True)
class EntryToRun:
    # The entry's index in the job's spec.
    index: int
    entry: EntrySpec
    # The tests still to run, if an earlier process has planned the entry.
    remaining: tuple[str, ...] | None = None


@dataclass(frozen=True, kw_only=True)
class PytestRequest:
    tests_root: str
    # The working tree that the job was started in. An editable install may point at it.
    working_tree: str | None
    # When the stage's set-up began, by the file system's clock; None if it has none.
    set_up_at: float | None
    # The folder in which the process logs what it reads.
    observations: str
    arguments: tuple[str, ...]
    assignments: tuple[EntryToRun, ...]
    # The tests that earlier processes ran.
    done: tuple[str, ...] = ()
    # The files and folders whose collection killed an earlier process.
    fatal: tuple[Attempt, ...] = ()
    # Whether an entry may be left for another process if the other entries disturb its collection.
    may_defer: bool = False
    # If set, no test runs after the last of these tests, classes and files.
    stop_after: tuple[str, ...] | None = None
    detailed_log: bool = False
    # pytest's tracebacks take about 70 ms each, so failures after the first 20 get Python's plain ones.
    full_tracebacks: int = 20
    # Under xdist, the schedule to repeat, if any.
    schedule: str = ""
    # The tests are tried apart from their predecessors: in the order given, and by a single xdist worker.
    alone: bool = False

    @property
    def asks_for_xdist(self) -> bool:
        return any(map(_XDIST_OPTION.fullmatch, self.arguments))


@dataclass(frozen=True, kw_only=True)
class Started:
    """pytest has read its options, plugins and first conftest files."""

    python: str
    packages: dict[str, str] = field(default_factory=dict)


@dataclass(frozen=True, kw_only=True)
class Collecting:
    """pytest has started importing a file or folder. None means that the import has finished."""

    path: str | None


@dataclass(frozen=True, kw_only=True)
class Planned:
    """An entry's tests are known. A deferred entry gets no such event."""

    index: int
    tests: tuple[str, ...] = ()
    # The tests that `run_only` or `stop_after` leaves out.
    deselected: tuple[str, ...] = ()
    # Its files that failed to import, or skipped themselves.
    uncollected: tuple[Attempt, ...] = ()
    error: str | None = None


@dataclass(frozen=True, kw_only=True)
class Running:
    index: int
    test: str


@dataclass(frozen=True, kw_only=True)
class Ran:
    attempt: Attempt
    # The process ends after this test, and the remaining tests need a new one.
    last: bool = False


@dataclass(frozen=True, kw_only=True)
class Finished:
    """pytest has returned, and only the interpreter's exit is left."""

    # Why a plugin or a fixture told pytest to stop, if one did.
    reason: str = ""


@dataclass(frozen=True, kw_only=True)
class WorkerStarted:
    pid: int


@dataclass(frozen=True, kw_only=True)
class TimerSet:
    """pytest-timeout will end the xdist worker's test after this time."""

    seconds: float


@dataclass(frozen=True, kw_only=True)
class WorkerDied:
    # Its exit status, or the signal's number.
    code: int
    by_signal: bool

    @property
    def exit_status(self) -> int:
        """As `subprocess` gives it: negative for a signal."""
        return -self.code if self.by_signal else self.code


Event = Started | Collecting | Planned | Running | Ran | Finished | WorkerStarted | TimerSet | WorkerDied

_KINDS: dict[str, type[Event]] = {kind.__name__: kind for kind in get_args(Event)}


def encode_event(event: Event, worker: int) -> bytes:
    return f"{to_json([type(event).__name__, event, worker])}\n".encode()


def decode_event(line: str) -> tuple[Event, int]:
    kind, fields, worker = json.loads(line)
    return from_plain(_KINDS[kind], fields), worker
