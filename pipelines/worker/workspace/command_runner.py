"""Runs a job's commands, logs their output, and enforces the job's time limit and stop signals."""

import contextlib
import os
import select
import signal
import subprocess
import time
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import IO

from ..errors import JobTimeoutError, StoppedError
from ..one_line_errors import describe_seconds
from ..protocol.spec_and_report import STOPPED
from .log import JobLog
from .processes import adopt_orphans, descendants, kill_all, send_signal

_TICK_SECONDS = 0.2
_KILL_SECONDS = 60
_READ_BYTES = 2**16
# The largest pipe size. Reading stops there, so a child that never stops writing cannot block the worker.
_PIPE_BYTES = 2**20
_STOP_SIGNALS = (signal.SIGTERM, signal.SIGINT, signal.SIGHUP)


class Pipe:
    """A pipe from child processes, which is read without blocking."""

    def __init__(self) -> None:
        self.reading, self.writing = os.pipe()
        os.set_blocking(self.reading, False)

    def read(self) -> bytes:
        """Return all that has been written so far."""
        data = b""
        with contextlib.suppress(BlockingIOError):
            while len(data) < _PIPE_BYTES:
                data += os.read(self.reading, _READ_BYTES)
        return data

    def close(self) -> None:
        os.close(self.reading)
        os.close(self.writing)


class CommandRunner:
    """Handles this process's signals and children, so create only one. It calls `tick` while waiting."""

    def __init__(self, log: JobLog, *, timeout_seconds: float, tick: Callable[[], None]):
        self.log = log
        self._timeout_seconds = timeout_seconds
        self._deadline = time.monotonic() + timeout_seconds
        self._tick = tick
        self._stopped = False
        self._current: subprocess.Popen[bytes] | None = None
        # One pipe serves the whole job, so a server that the set-up starts can go on writing to the log.
        self._output = Pipe()
        self._signals = Pipe()
        os.set_blocking(self._signals.writing, False)
        signal.set_wakeup_fd(self._signals.writing, warn_on_full_buffer=False)
        for number in (*_STOP_SIGNALS, signal.SIGCHLD):
            signal.signal(number, self._note_signal)
        adopt_orphans()

    def start(
        self,
        command: Sequence[str],
        *,
        cwd: Path,
        env: Mapping[str, str],
        stdout: IO[bytes] | None = None,
        pass_fds: Sequence[int] = (),
    ) -> "subprocess.Popen[bytes]":
        """Start a command. Its `returncode` is set by `wait`."""
        self._check()
        # Start a new session, so that a test that signals its process group cannot kill the worker.
        self._current = subprocess.Popen(
            command,
            cwd=cwd,
            env=env,
            stdin=subprocess.DEVNULL,
            stdout=stdout or self._output.writing,
            stderr=self._output.writing,
            pass_fds=pass_fds,
            start_new_session=True,
        )
        return self._current

    def run(
        self, command: Sequence[str], *, cwd: Path, env: Mapping[str, str], stdout: IO[bytes] | None = None
    ) -> tuple[int, str]:
        """Run a command to its end, and return its exit status and the end of what it logged."""
        position = self.log.position
        process = self.start(command, cwd=cwd, env=env, stdout=stdout)
        while process.returncode is None:
            self.wait()
        return process.returncode, self.log.since(position)

    def wait(self, *pipes: Pipe) -> None:
        """Wait up to 0.2 seconds for output, an exit or data on `pipes`. Raise if the job must end."""
        self._check()
        select.select([pipe.reading for pipe in (self._output, self._signals, *pipes)], [], [], _TICK_SECONDS)
        self._signals.read()
        self._collect()
        self._tick()

    def kill(self, *, sparing: frozenset[int] = frozenset()) -> None:
        """Kill all of the job's processes but those in `sparing` and their children."""

        def survivors() -> set[int]:
            return descendants(os.getpid(), sparing=sparing)

        if self._current and self._current.returncode is None:
            send_signal(-self._current.pid, signal.SIGKILL)
        if not kill_all(survivors, seconds=_KILL_SECONDS):
            self.log.say(f"these processes cannot be killed: {sorted(survivors())}")
        self._collect()

    def _collect(self) -> None:
        """Reap the children that have ended, adopted ones too, and then log what they wrote."""
        with contextlib.suppress(ChildProcessError):
            while (ended := os.waitpid(-1, os.WNOHANG))[0]:
                if self._current and ended[0] == self._current.pid:
                    self._current.returncode = os.waitstatus_to_exitcode(ended[1])
        self.log.write(self._output.read())

    def _check(self) -> None:
        if self._stopped:
            raise StoppedError(STOPPED)
        if time.monotonic() > self._deadline:
            raise JobTimeoutError(f"the job ran past its limit of {describe_seconds(self._timeout_seconds)}")

    def _note_signal(self, number: int, _frame: object) -> None:
        self._stopped |= number in _STOP_SIGNALS
