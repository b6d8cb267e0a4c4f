"""One pytest process, watched from outside: a hang or a crash in it cannot stop the watch."""

import math
import os
import re
import signal
import time

from ..error_lines import describe_exit, describe_seconds, telling_line
from ..errors import JobTimeoutError, StoppedError
from ..protocol.codec import to_json
from ..protocol.model import Cause
from ..protocol.outcomes import Attempt, failure
from ..protocol.pytest_messages import (
    Collecting,
    Event,
    Finished,
    Planned,
    Request,
    Running,
    Started,
    decode_event,
)
from ..workspace.commands import Commands, Pipe
from ..workspace.folder import START_SCRIPT, Workspace
from ..workspace.processes import descendants, send_signal
from .ledger import Ledger
from .reporter import Reporter

# Start-up belongs to no entry, so a short TIMEOUT does not cut it off.
_MIN_IDLE_SECONDS = 60
_EXIT_SECONDS = 120
_STACK_DUMP_SECONDS = 2
# Waking for every line of thousands of quick tests would cost as much as the tests.
_LONGEST_GATHER_SECONDS = 0.025
_SHORTEST_GATHER_SECONDS = 0.001
# A quarter of a pipe. A process that writes much is read more often, so that it never waits on a full one.
_GATHER_BYTES = 2**14
# What pytest-timeout's `thread` method prints last, before it ends the process with status 1.
_PYTEST_TIMEOUT = re.compile(r"^\++ Timeout \++\s*\Z", re.MULTILINE)


class PytestProcess:
    """Passes what the process proves to the ledger, and charges its death to what it was doing."""

    def __init__(self, request: Request, ledger: Ledger, commands: Commands, reporter: Reporter):
        self._request = request
        self._ledger = ledger
        self._commands = commands
        self._log = commands.log
        self._reporter = reporter
        self._unread = bytearray()
        self._idle_limit = max(_MIN_IDLE_SECONDS, *(a.entry.timeout_seconds for a in request.assignments))
        self._doing: Running | Collecting | None = None
        self._since = time.monotonic()
        self._limit = self._idle_limit
        self._position = self._log.position
        self._failures: list[Attempt] = []
        self._retired = False
        # Whether pytest got past its options, plugins and first conftest files.
        self.started = False
        # The files and folders that it collected.
        self.collected: set[str] = set()
        # Set once pytest has returned by itself.
        self.finished: Finished | None = None

    def run(self, workspace: Workspace, deadline: float = math.inf) -> Attempt | None:
        """Run the process to its end. Give the failure that no test and no file explains, if there is one.

        At `deadline`, by `time.monotonic`, the process is killed and no test is blamed.
        """
        request_file = workspace.folder / "request.json"
        request_file.write_text(to_json(self._request), encoding="utf-8")
        events = Pipe()
        command = [str(workspace.python), str(START_SCRIPT), "pytest", str(request_file), str(events.writing)]
        # What the set-up has left running, such as a server, is for all of the job's tests.
        earlier = frozenset(descendants(os.getpid()))
        try:
            status = self._watch(command, workspace, events, deadline)
        except JobTimeoutError as error:
            self._charge(f"Timeout: {error}", "timeout", final=True)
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
            return self._charge(self._timeout_message(), "timeout")
        elif self._retired:
            self._log_failures()
        elif self._doing and status == 1 and _PYTEST_TIMEOUT.search(self._log.since(self._position)):
            return self._charge("Timeout: pytest-timeout ended the process", "timeout")
        elif self._doing or status < 0:
            hint = ", as when memory runs out" if status == -signal.SIGKILL else ""
            return self._charge(f"Crash: pytest {describe_exit(status)}{hint}", "crash")
        elif status:
            output = self._log.since(self._position)
            line = (self.finished and self.finished.reason) or telling_line(output)
            # pytest's closing count of its tests explains nothing.
            line = "a hook or a plugin failed the session" if line.startswith("==") else line
            message = line if line and not self.started else f"pytest {describe_exit(status)}: {line}"
            return failure("", message.rstrip(": "), details=output)
        return None

    def _watch(self, command: list[str], workspace: Workspace, events: Pipe, deadline: float) -> int | None:
        """Give the exit status, or None if time ran out first."""
        process = self._commands.start(
            command, cwd=workspace.checkout, env=workspace.environment(), pass_fds=[events.writing]
        )
        gather = _LONGEST_GATHER_SECONDS
        while process.returncode is None:
            if time.monotonic() > deadline:
                return None
            if time.monotonic() - self._since > self._limit:
                # The process answers by printing its threads' stacks, which show where it hangs, and dying.
                send_signal(process.pid, signal.SIGUSR2)
                dumped = time.monotonic() + _STACK_DUMP_SECONDS
                while process.returncode is None and time.monotonic() < dumped:
                    self._commands.wait()
                return None
            position = self._log.position
            self._commands.wait(events, gather=gather)
            # The limit is checked next, so a test that has ended in time cannot be taken for a hang.
            written = max(self._read(events, position), self._log.position - position, 1)
            gather *= _GATHER_BYTES / written
            gather = min(max(gather, _SHORTEST_GATHER_SECONDS), _LONGEST_GATHER_SECONDS)
        return process.returncode

    def _read(self, events: Pipe, position: int = 0) -> int:
        """Handle the events that have come, and count their bytes.

        What follows them in the log begins at `position` or later.
        """
        data = events.read()
        self._unread += data
        if b"\n" in data:
            *lines, self._unread = self._unread.split(b"\n")
            for line in lines:
                self._handle(decode_event(line.decode()), position)
        return len(data)

    def _handle(self, event: Event, position: int) -> None:
        now = time.monotonic()
        if isinstance(event, Finished):
            # A test that ended the session is still to blame, and pytest's last words are still wanted.
            self._since, self._limit, self.finished = now, _EXIT_SECONDS, event
            return
        self._position = max(self._position, position)
        doing, self._doing, self._limit = self._doing, None, self._idle_limit
        if isinstance(event, Started):
            self.started = True
            self._reporter.describe_machine(python=event.python, packages=event.packages)
        elif isinstance(event, Collecting):
            if event.path is not None:
                self.collected.add(event.path)
                self._doing, self._limit = event, self._ledger.import_limit(event.path) or self._idle_limit
        elif isinstance(event, Planned):
            self._ledger.plan(event)
        elif isinstance(event, Running):
            self._doing, self._limit = event, self._ledger.seconds_left(event.index)
        else:
            assert isinstance(doing, Running)
            self._ledger.record(doing.index, event.attempt, now - self._since)
            self._retired = event.last
            if event.attempt.errors:
                self._failures.append(event.attempt)
        self._since = now

    def _timeout_message(self) -> str:
        if isinstance(self._doing, Running):
            limit = self._ledger.open[self._doing.index].timeout_seconds
            return f"Timeout: the entry ran past its limit of {describe_seconds(limit)}"
        return (
            f"Timeout: {'its import' if self._doing else 'pytest'} hung for {describe_seconds(self._limit)}"
        )

    def _charge(self, message: str, cause: Cause, *, final: bool = False) -> Attempt | None:
        """Fail the test or file that the process was busy with; if there is none, give the failure back."""
        doing, seconds = self._doing, time.monotonic() - self._since
        name = doing.test if isinstance(doing, Running) else doing.path if doing else None
        details = _without_runner_frames(self._log.since(self._position))
        attempt = failure(name or "", message, details=details, cause=cause, seconds=seconds)
        self._log.say(f"{name}: {message}" if name else message)
        self._log_failures()
        if doing is None:
            return attempt
        if isinstance(doing, Running):
            self._ledger.record(doing.index, attempt, seconds)
            if cause == "timeout":
                self._ledger.note_timeout(doing.index, final=final)
        else:
            self._ledger.fatal.append(attempt)
        return None

    def _log_failures(self) -> None:
        """Stand in for the summary that pytest did not live to print."""
        for attempt in self._failures:
            self._log.say(f"{attempt.report.id} failed:\n{attempt.report.details}")


def _without_runner_frames(output: str) -> str:
    """Drop the lines of a stack dump that would push the test's own frames out of the report."""
    noise = ("/_pytest/", "/pluggy/", str(START_SCRIPT.parent), "Extension modules: ")
    return "\n".join(line for line in output.splitlines() if not any(text in line for text in noise))
