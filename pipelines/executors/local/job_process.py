"""One local job. Its state is all in files, so any process can poll or stop it."""

import contextlib
import dataclasses
import hashlib
import json
import os
import signal
import subprocess
import sys
import threading
import time
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import BinaryIO

from pipelines.executors.base import PolledState
from pipelines.inherited_locks import acquire, is_held
from pipelines.worker.atomic_write import write_atomically
from pipelines.worker.protocol.codec import ReportError, from_plain, read_report, to_json, write_report
from pipelines.worker.protocol.spec_and_report import LOG_FILE, REPORT_FILE, STOPPED, JobReport, JobSpec
from pipelines.worker.workspace.processes import MARK_PREFIX, descendants, kill_all, marked, send_signal

# How long a worker has to end by itself, once it is stopped or its time is up.
GRACE_SECONDS = 15


@dataclasses.dataclass(frozen=True, kw_only=True)
class _Launch:
    version: int = 1
    pid: int
    commit: str
    started: float
    timeout_seconds: float


class LocalJob:
    """The job is alive while its lock is held. The worker inherits the lock and holds it until it dies.

    A job whose `records` are apart from its output `folder` is confined: it runs in a sandbox or an image.
    """

    def __init__(self, folder: Path, records: Path | None = None):
        self._folder = folder
        self._records = records = records or folder
        self._lock = records / ".lock"
        self._launch = records / ".launch.json"
        self._cancelled = records / ".cancelled"
        self._ended = records / ".ended"
        self._mark = MARK_PREFIX + hashlib.sha256(os.fsencode(folder)).hexdigest()[:16].upper()

    @property
    def alive(self) -> bool:
        return is_held(self._lock)

    @property
    def is_local(self) -> bool:
        """Return whether it was started on this executor, and not on another that shares the home."""
        return self._lock.exists()

    @property
    def exists(self) -> bool:
        """A folder alone does not count: the submitter may have died before it started the worker."""
        return self.alive or self._launch.exists() or (self._folder / REPORT_FILE).exists()

    def start(
        self,
        spec: JobSpec,
        *,
        script: Path,
        workspace: Path,
        variables: Mapping[str, str],
        locks: Sequence[BinaryIO],
    ) -> None:
        """Start the worker, detached from this process and its terminal, and hand it `locks`."""
        self._folder.mkdir(parents=True, exist_ok=True)
        spec_file = self._records / "spec.json"
        write_atomically(spec_file, to_json(spec))
        role = "job" if self._records == self._folder else "confine"
        with acquire(self._lock) as own, (self._folder / LOG_FILE).open("ab") as log:
            worker = subprocess.Popen(
                [sys.executable, "-I", "-S", script, role, spec_file, self._folder, workspace],
                cwd=self._folder,
                env={**variables, self._mark: "1"},
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                pass_fds=[lock.fileno() for lock in (own, *locks)],
                start_new_session=True,
            )
            # Reap the worker when it ends, so that it does not stay a zombie.
            threading.Thread(target=worker.wait, daemon=True).start()
            launch = _Launch(
                pid=worker.pid,
                commit=spec.commit,
                started=time.time(),
                timeout_seconds=spec.timeout_seconds,
            )
            write_atomically(self._launch, to_json(launch))

    def cancel(self) -> None:
        if not self.alive:
            return
        with contextlib.suppress(FileExistsError):
            self._cancelled.touch(exist_ok=False)
        if launch := self._read_launch():
            send_signal(launch.pid, signal.SIGTERM)

    def poll(self) -> PolledState:
        """Return the job's state. Kill an overdue worker, and clean up after a dead one."""
        if self.alive:
            if self._overdue():
                self._kill()
            return "running"
        if self._ended.exists():
            return "ended"
        if not self.exists:
            return "unknown"
        # Check again: another process may have started the job since the check above.
        if self.alive or not self._kill():
            return "running"
        self._report_dead_worker()
        self._ended.touch()
        return "ended"

    def _overdue(self) -> bool:
        limit = time.time() - GRACE_SECONDS
        if self._cancelled.exists() and self._cancelled.stat().st_mtime < limit:
            return True
        launch = self._read_launch()
        return launch is not None and launch.started + launch.timeout_seconds < limit

    def _kill(self) -> bool:
        def processes() -> set[int]:
            found = marked(self._mark)
            return found.union(*map(descendants, found))

        return kill_all(processes, seconds=0.5)

    def _report_dead_worker(self) -> None:
        """Add an error to the report if the worker died before finishing it."""
        try:
            report = read_report(self._folder)
        except ReportError:
            # Leave a damaged report as it is. Its reader gets the same error.
            return
        if report is None:
            launch = self._read_launch()
            report = JobReport(job=self._folder.name, commit=launch.commit if launch else "")
        if not report.complete and report.error is None:
            stopped = self._cancelled.exists()
            error = STOPPED if stopped else "the job's worker died"
            write_report(self._folder, dataclasses.replace(report, error=error, infrastructure=not stopped))

    def _read_launch(self) -> _Launch | None:
        try:
            launch = from_plain(_Launch, json.loads(self._launch.read_text(encoding="utf-8")))
        except (FileNotFoundError, ValueError):
            return None
        # Signalling 0 would hit this process's own group.
        return launch if launch.pid > 1 else None
