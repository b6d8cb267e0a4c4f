"""Runs one pytest process and watches it from outside, so that hangs and crashes are detected."""

import math
import os
import re
import signal
import time
from pathlib import Path

from ..errors import JobTimeoutError, StoppedError
from ..failure_location import add_location, with_location
from ..one_line_errors import describe_exit, describe_seconds, find_error_line
from ..protocol import pytest_messages as messages
from ..protocol.codec import to_json
from ..protocol.outcomes import Attempt, failure
from ..protocol.spec_and_report import Cause
from ..workspace.command_runner import CommandRunner, Pipe
from ..workspace.folder import START_SCRIPT, Workspace
from ..workspace.processes import descendants, send_signal
from .batch_state import BatchState
from .reporter import Reporter

# pytest gets at least 60 seconds to start, however short the entries' TIMEOUT is.
_MIN_IDLE_SECONDS = 60
_EXIT_SECONDS = 120
_STACK_DUMP_SECONDS = 2
# What pytest-timeout's `thread` method prints last, before it ends the process with status 1.
_PYTEST_TIMEOUT = re.compile(r"^\++ Timeout \++\s*\Z", re.MULTILINE)


class PytestProcess:
    """Records the process's events in the batch's state, and blames a crash on the current test or file."""

    def __init__(
        self, request: messages.PytestRequest, state: BatchState, commands: CommandRunner, reporter: Reporter
    ):
        self._request = request
        self._state = state
        self._commands = commands
        self._log = commands.log
        self._reporter = reporter
        self._unread = b""
        self._checkout = Path()
        self._idle_limit = max(_MIN_IDLE_SECONDS, *(a.entry.timeout_seconds for a in request.assignments))
        self._current: messages.Running | messages.Collecting | None = None
        self._since = time.monotonic()
        self._limit = self._idle_limit
        self._position = self._log.position
        self._failures: list[Attempt] = []
        self._ended_on_purpose = False
        # Whether pytest got past its options, plugins and first conftest files.
        self.started = False
        # The files and folders that it collected.
        self.collected: set[str] = set()
        # Set once pytest has returned by itself.
        self.finished: messages.Finished | None = None

    def run(self, workspace: Workspace, deadline: float = math.inf) -> Attempt | None:
        """Run the process to its end. Return its failure if no test or file can be blamed for it.

        At `deadline`, a `time.monotonic` value, the process is killed and no test is blamed.
        """
        self._checkout = workspace.checkout
        request_file = workspace.folder / "request.json"
        request_file.write_text(to_json(self._request), encoding="utf-8")
        events = Pipe()
        command = [str(workspace.python), str(START_SCRIPT), "pytest", str(request_file), str(events.writing)]
        # Spare processes that the set-up started, such as a server: later tests need them.
        earlier = frozenset(descendants(os.getpid()))
        try:
            status = self._watch(command, workspace, events, deadline)
        except JobTimeoutError as error:
            self._fail_current(f"Timeout: {error}", "timeout", final=True)
            raise
        except StoppedError:
            self._read(events)
            self._log_failures()
            raise
        finally:
            self._commands.kill(sparing=earlier)
            events.close()
        if status is None and time.monotonic() > deadline:
            self._log.say("pytest was stopped: the time for retries has run out")
        elif status is None:
            return self._fail_current(self._timeout_message(), "timeout")
        elif self._ended_on_purpose:
            self._log_failures()
        elif self._current and status == 1 and _PYTEST_TIMEOUT.search(self._log.since(self._position)):
            return self._fail_current("Timeout: pytest-timeout ended the process", "timeout")
        elif self._current or status < 0:
            hint = ", as when memory runs out" if status == -signal.SIGKILL else ""
            return self._fail_current(f"Crash: pytest {describe_exit(status)}{hint}", "crash")
        elif status:
            output = self._log.since(self._position)
            line = (self.finished and self.finished.reason) or find_error_line(output)
            # pytest's closing count of its tests explains nothing.
            line = "a hook or a plugin failed the session" if line.startswith("==") else line
            message = line if line and not self.started else f"pytest {describe_exit(status)}: {line}"
            # Before pytest has started, its output is the traceback of a conftest file or a plugin.
            message = message if self.started else add_location(message, output, self._checkout)
            return failure("", message.rstrip(": "), details=output)
        return None

    def _watch(self, command: list[str], workspace: Workspace, events: Pipe, deadline: float) -> int | None:
        """Return the exit status, or None if time ran out first."""
        process = self._commands.start(
            command, cwd=workspace.checkout, env=workspace.environment(), pass_fds=[events.writing]
        )
        while process.returncode is None:
            if time.monotonic() > deadline:
                return None
            if time.monotonic() - self._since > self._limit:
                # SIGUSR2 makes the process print its stacks, which show where it hangs, and then exit.
                send_signal(process.pid, signal.SIGUSR2)
                dumped = time.monotonic() + _STACK_DUMP_SECONDS
                while process.returncode is None and time.monotonic() < dumped:
                    self._commands.wait()
                return None
            position = self._log.position
            self._commands.wait(events)
            # Read events before checking the limit, so that a finished test is not taken for a hang.
            self._read(events, position)
        return process.returncode

    def _read(self, events: Pipe, position: int = 0) -> None:
        """Handle the new events. Their output starts at `position` in the log, or later."""
        *lines, self._unread = (self._unread + events.read()).split(b"\n")
        for line in lines:
            self._handle(messages.decode_event(line.decode()), position)

    def _handle(self, event: messages.Event, position: int) -> None:
        now = time.monotonic()
        if isinstance(event, messages.Finished):
            # Keep `_current` and `_position`: a test that ended the session is blamed, with its output.
            self._since, self._limit, self.finished = now, _EXIT_SECONDS, event
            return
        self._position = max(self._position, position)
        current, self._current, self._limit = self._current, None, self._idle_limit
        if isinstance(event, messages.Started):
            self.started = True
            self._reporter.describe_machine(python=event.python, packages=event.packages)
        elif isinstance(event, messages.Collecting):
            if event.path is not None:
                self.collected.add(event.path)
                self._current, self._limit = event, self._state.import_limit(event.path) or self._idle_limit
        elif isinstance(event, messages.Planned):
            self._state.plan(event)
        elif isinstance(event, messages.Running):
            self._current, self._limit = event, self._state.seconds_left(event.index)
        else:
            assert isinstance(current, messages.Running)
            attempt = with_location(event.attempt, self._checkout, self._request.tests_root)
            self._state.record(current.index, attempt, now - self._since)
            self._ended_on_purpose = event.last
            if event.attempt.errors:
                self._failures.append(event.attempt)
        self._since = now

    def _timeout_message(self) -> str:
        if isinstance(self._current, messages.Running):
            limit = self._state.open[self._current.index].timeout_seconds
            return f"Timeout: the entry ran past its limit of {describe_seconds(limit)}"
        subject = "its import" if self._current else "pytest"
        return f"Timeout: {subject} hung for {describe_seconds(self._limit)}"

    def _fail_current(self, message: str, cause: Cause, *, final: bool = False) -> Attempt | None:
        """Fail the current test or file. If there is none, return the failure instead."""
        current, seconds = self._current, time.monotonic() - self._since
        name = current.test if isinstance(current, messages.Running) else current.path if current else None
        details = _without_runner_frames(self._log.since(self._position))
        attempt = failure(name or "", message, details=details, cause=cause, seconds=seconds)
        attempt = with_location(attempt, self._checkout, self._request.tests_root)
        self._log.say(f"{name}: {message}" if name else message)
        self._log_failures()
        if current is None:
            return attempt
        if isinstance(current, messages.Running):
            self._state.record(current.index, attempt, seconds)
            if cause == "timeout":
                self._state.note_timeout(current.index, final=final)
        else:
            self._state.fatal.append(attempt)
        return None

    def _log_failures(self) -> None:
        """Log the tracebacks, since pytest died before it could print its summary."""
        for attempt in self._failures:
            self._log.say(f"{attempt.report.id} failed:\n{attempt.report.details}")


def _without_runner_frames(output: str) -> str:
    """Drop the lines of a stack dump that would push the test's own frames out of the report."""
    noise = ("/_pytest/", "/pluggy/", str(START_SCRIPT.parent), "Extension modules: ")
    return "\n".join(line for line in output.splitlines() if not any(text in line for text in noise))
