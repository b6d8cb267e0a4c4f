"""Runs one pytest process and watches it from outside, so that hangs and crashes are detected.

Under xdist, a hang or a crash ends only its worker. The others finish the tests that they were given, and the
remaining tests are left for a new process.
"""

import math
import os
import re
import signal
import subprocess
import time
from collections.abc import Callable
from pathlib import Path

from ..errors import JobTimeoutError, StoppedError
from ..failure_location import add_location, with_location
from ..one_line_errors import describe_exit, describe_seconds, find_error_line
from ..protocol import pytest_messages as messages
from ..protocol.codec import to_json
from ..protocol.outcomes import Attempt, failure
from ..protocol.pytest_messages import MAIN
from ..protocol.spec_and_report import Cause
from ..workspace.command_runner import CommandRunner, Pipe
from ..workspace.folder import START_SCRIPT, Workspace
from ..workspace.processes import descendants, send_signal
from .activities import Activities, Activity
from .batch_state import BatchState
from .reporter import Reporter

# pytest gets at least 60 seconds to start, however short the entries' TIMEOUT is.
_MIN_IDLE_SECONDS = 60
_EXIT_SECONDS = 120
_STACK_DUMP_SECONDS = 2
# What pytest-timeout's `thread` method prints last, before it ends the process with status 1.
_PYTEST_TIMEOUT = re.compile(r"^\++ Timeout \++\s*\Z", re.MULTILINE)
_ENDED_BY_PYTEST_TIMEOUT = "Timeout: pytest-timeout ended the process"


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
        self._activities = Activities(state, self._idle_limit)
        self._last_event = time.monotonic()
        self._position = self._log.position
        # Output before this position has been used to explain the loss of a worker, or is another process's.
        self._explained_until = self._log.position
        self._failures: list[Attempt] = []
        # The process ids of the xdist workers that have not ended.
        self._live_workers: dict[int, int] = {}
        self._lost_a_worker = False
        # The process ended early, and the tests or files that caused it have been blamed.
        self._cut_short = False
        # A worker's failure that no test or file can be blamed for.
        self._unexplained: Attempt | None = None
        # Whether pytest got past its options, plugins and first conftest files.
        self.started = False
        # The files and folders that it collected.
        self.collected: set[str] = set()
        # Under xdist, each test's worker, in the order in which the tests started.
        self.workers: dict[str, int] = {}
        self._finished: messages.Finished | None = None

    @property
    def reached_all_entries(self) -> bool:
        """Whether an unexplained failure concerns all its entries, and not only those that it ended."""
        return self._finished is not None or self._unexplained is not None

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
            process = self._commands.start(
                command, cwd=workspace.checkout, env=workspace.environment(), pass_fds=[events.writing]
            )
            status = self._watch(process, events, deadline)
        except JobTimeoutError as error:
            self._fail_all(f"Timeout: {error}", "timeout", final=True)
            self._log_failures()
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
            return None
        # After the loss of a worker, the controller's exit status adds nothing.
        explained = self._cut_short or (self._lost_a_worker and not self._activities.current)
        unexplained = None if explained else self._explain(status)
        if self._cut_short or not self._finished:
            self._log_failures()
        return self._unexplained or unexplained

    def _explain(self, status: int | None) -> Attempt | None:
        """Blame the way in which the process ended on its current tests, or else return it as a failure."""
        current = list(self._activities.current.values())
        output = self._log.since(self._position)
        if status is None:
            return self._fail_all(self._timeout_message(next(iter(current), None)), "timeout")
        if current and status == 1 and _PYTEST_TIMEOUT.search(output):
            return self._fail_all(_ENDED_BY_PYTEST_TIMEOUT, "timeout")
        if current or status < 0:
            return self._fail_all(_crash_message(status), "crash")
        if not status:
            return None
        line = (self._finished and self._finished.reason) or find_error_line(output)
        # pytest's closing count of its tests explains nothing.
        line = "a hook or a plugin failed the session" if line.startswith("==") else line
        message = line if line and not self.started else f"pytest {describe_exit(status)}: {line}"
        # Before pytest has started, its output is the traceback of a conftest file or a plugin.
        message = message if self.started else add_location(message, output, self._checkout)
        return failure("", message.rstrip(": "), details=output)

    def _watch(self, process: "subprocess.Popen[bytes]", events: Pipe, deadline: float) -> int | None:
        """Return the exit status, or None if the process must be killed."""
        while process.returncode is None:
            if time.monotonic() > deadline:
                return None
            worker = self._overdue()
            if worker == MAIN:
                self._dump_stacks(process.pid, lambda: process.returncode is None)
                return None
            if worker is not None:
                self._end_hung_worker(worker)
            # xdist may wait forever for a worker that has died.
            if self._lost_a_worker and not self._live_workers:
                return None
            position = self._log.position
            self._commands.wait(events)
            # Read events before checking the limit, so that a finished test is not taken for a hang.
            self._read(events, position)
        return process.returncode

    def _overdue(self) -> int | None:
        if self._activities.current and not self._finished:
            return self._activities.overdue()
        return MAIN if time.monotonic() - self._last_event > self._limit_between_tests else None

    @property
    def _limit_between_tests(self) -> float:
        return _EXIT_SECONDS if self._finished else self._idle_limit

    def _dump_stacks(self, pid: int, is_alive: Callable[[], bool]) -> None:
        """SIGUSR2 makes a process print its stacks, which show where it hangs, and then exit."""
        send_signal(pid, signal.SIGUSR2)
        dumped = time.monotonic() + _STACK_DUMP_SECONDS
        while is_alive() and time.monotonic() < dumped:
            self._commands.wait()
        # Waiting also copies output to the log, and the dump may be newer than the last wait.
        self._commands.wait()

    def _end_hung_worker(self, worker: int) -> None:
        pid, activity = self._live_workers.pop(worker), self._activities.end(worker)
        children = descendants(pid)
        self._dump_stacks(pid, lambda: pid in descendants(os.getpid()))
        for other in (pid, *children):
            send_signal(other, signal.SIGKILL)
        self._lost_a_worker, self._last_event = True, time.monotonic()
        self._fail(activity, self._timeout_message(activity), "timeout")

    def _read(self, events: Pipe, position: int = 0) -> None:
        """Handle the new events. Their output starts at `position` in the log, or later."""
        *lines, self._unread = (self._unread + events.read()).split(b"\n")
        for line in lines:
            event, worker = messages.decode_event(line.decode())
            if isinstance(event, messages.WorkerStarted):
                self._live_workers[worker] = event.pid
            elif worker == MAIN or worker in self._live_workers:
                self._handle(event, worker, position)
            self._last_event = time.monotonic()

    def _handle(self, event: messages.Event, worker: int, position: int) -> None:
        if isinstance(event, messages.Finished) and worker == MAIN:
            # Keep the activity and `_position`: a test that ended the session is blamed, with its output.
            self._finished = event
            return
        self._position = max(self._position, position)
        if isinstance(event, messages.Started):
            self.started = True
            self._reporter.describe_machine(python=event.python, packages=event.packages)
        elif isinstance(event, messages.Collecting) and event.path is None:
            self._activities.end(worker)
        elif isinstance(event, messages.Collecting):
            self.collected.add(str(event.path))
            self._activities.begin(worker, event, self._position)
        elif isinstance(event, messages.Planned):
            self._state.plan(event)
        elif isinstance(event, messages.Running):
            self._activities.begin(worker, event, self._position)
            if worker != MAIN:
                self.workers.setdefault(event.test, worker)
        elif isinstance(event, messages.TimerSet):
            if activity := self._activities.current.get(worker):
                activity.timer_ends = activity.since + event.seconds
        elif isinstance(event, messages.Ran):
            self._record(event, worker)
        elif isinstance(event, messages.Finished | messages.WorkerDied):
            self._note_end(event, worker)

    def _record(self, event: messages.Ran, worker: int) -> None:
        activity = self._activities.end(worker)
        assert activity is not None and isinstance(activity.event, messages.Running)
        attempt = with_location(event.attempt, self._checkout, self._request.tests_root)
        self._state.record(activity.event.index, attempt)
        if attempt.errors:
            self._failures.append(attempt)
        if worker == MAIN:
            self._cut_short = event.last
        elif event.last:
            self._lost_a_worker = True
            del self._live_workers[worker]

    def _note_end(self, event: messages.Finished | messages.WorkerDied, worker: int) -> None:
        del self._live_workers[worker]
        activity = self._activities.end(worker)
        if isinstance(event, messages.Finished) and activity is None:
            return
        self._lost_a_worker = True
        if activity:
            # A worker's events go through the controller, so its stack dump can precede its test's start.
            activity.position = min(activity.position, self._explained_until)
        if isinstance(event, messages.Finished):
            self._fail(
                activity, f"Crash: its xdist worker's session ended: {event.reason}".rstrip(": "), "crash"
            )
        elif activity and event.exit_status == 1 and time.monotonic() > activity.timer_ends:
            self._fail(activity, _ENDED_BY_PYTEST_TIMEOUT, "timeout")
        else:
            unexplained = self._fail(activity, _crash_message(event.exit_status), "crash")
            self._unexplained = self._unexplained or unexplained

    def _timeout_message(self, activity: Activity | None) -> str:
        if activity is None:
            return f"Timeout: pytest hung for {describe_seconds(self._limit_between_tests)}"
        limit = describe_seconds(self._activities.limit(activity))
        if isinstance(activity.event, messages.Running):
            return f"Timeout: the entry ran past its limit of {limit}"
        return f"Timeout: its import hung for {limit}"

    def _fail_all(self, message: str, cause: Cause, *, final: bool = False) -> Attempt | None:
        """Fail the current tests and files. If there is none, return the failure instead."""
        if not self._activities.current:
            return self._fail(None, message, cause)
        self._cut_short = True
        for worker in list(self._activities.current):
            self._fail(self._activities.end(worker), message, cause, final=final)
        return None

    def _fail(
        self, activity: Activity | None, message: str, cause: Cause, *, final: bool = False
    ) -> Attempt | None:
        """Fail a test or a file. Without one, return the failure instead."""
        name, seconds = (activity.name, activity.seconds) if activity else ("", 0)
        details = _without_runner_frames(self._log.since(activity.position if activity else self._position))
        attempt = failure(name, message, details=details, cause=cause, seconds=seconds)
        attempt = with_location(attempt, self._checkout, self._request.tests_root)
        self._log.say(f"{name}: {message}" if name else message)
        self._explained_until = self._log.position
        if activity is None:
            return attempt
        if isinstance(activity.event, messages.Running):
            self._state.record(activity.event.index, attempt)
            if cause == "timeout":
                self._state.note_timeout(activity.event.index, final=final)
        else:
            self._state.fatal.append(attempt)
        return None

    def _log_failures(self) -> None:
        """Log the tracebacks, since pytest died before it could print its summary."""
        for attempt in self._failures:
            self._log.say(f"{attempt.report.id} failed:\n{attempt.report.details}")


def _crash_message(status: int) -> str:
    hint = ", as when memory runs out" if status == -signal.SIGKILL else ""
    return f"Crash: pytest {describe_exit(status)}{hint}"


def _without_runner_frames(output: str) -> str:
    """Drop the lines of a stack dump that would push the test's own frames out of the report."""
    noise = ("/_pytest/", "/pluggy/", "/xdist/", "/execnet/", str(START_SCRIPT.parent), "Extension modules: ")
    return "\n".join(line for line in output.splitlines() if not any(text in line for text in noise))
