"""Reruns tests in a clean checkout: alone, with their files, or after all the tests that preceded them."""

import time
from collections import defaultdict
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, replace

from ..errors import JobError, JobTimeoutError, StoppedError, WorkspaceTooLargeError
from ..protocol.entry_options import with_parents
from ..protocol.matching import containers, path_of
from ..protocol.pytest_messages import EntryToRun, PytestRequest
from ..protocol.spec_and_report import Scope, TestReport
from ..workspace.clean_checkout import CleanCheckout
from ..workspace.log import JobLog
from .batch_state import BatchState

_SCOPE_WORDS: dict[Scope, str] = {
    "test": "alone",
    "file": "after the earlier tests of their files",
    "job": "after all the tests that preceded them",
}


@dataclass(frozen=True, eq=False)
class RecordedProcess:
    """What one pytest process of the first run did."""

    request: PytestRequest
    state: BatchState
    # The files that failed or skipped on import, and then the tests, in the order in which they ran.
    tests: Sequence[str]
    # The files and folders that it collected.
    collected: Collection[str]
    # Earlier processes had changed the checkout, so a full retry reruns them too.
    checkout_was_dirty: bool

    def report(self, test: str) -> TestReport:
        return self.state.attempts[test].report

    def ran_one_file(self) -> bool:
        """Return whether rerunning a test with its file would be the same as a full retry."""
        others = set(self.collected).difference(with_parents(path_of(self.tests[0])))
        # pytest also collects the folders above the tests root.
        return not self.checkout_was_dirty and all(path.endswith("..") for path in others)

    def is_first_in_file(self, test: str) -> bool:
        return next(other for other in self.tests if path_of(other) == path_of(test)) == test


class RetryRunner:
    """`run_process` runs a request and records it in a `BatchState`. `deadline` is by `time.monotonic`."""

    def __init__(
        self,
        processes: Sequence[RecordedProcess],
        checkout: CleanCheckout,
        log: JobLog,
        run_process: Callable[[PytestRequest, BatchState, float], object],
        deadline: float,
    ):
        self.processes = processes
        self._checkout = checkout
        self._log = log
        self._run_process = run_process
        self._deadline = deadline
        self._set_up_failed = False

    def with_later_tests(self, process: RecordedProcess) -> RecordedProcess:
        """Return a copy of a crashed process that also has the tests that later processes took over."""
        later = self.processes[self.processes.index(process) + 1 :]
        entries = {assignment.index for assignment in process.request.assignments}
        rest = (test for other in later if other.state is process.state for test in other.tests)
        taken_over = [test for test in rest if process.state.owners[test] in entries]
        return replace(process, tests=[*process.tests, *taken_over])

    def run(self, process: RecordedProcess, tests: Collection[str], scope: Scope) -> dict[str, TestReport]:
        """Run these tests once more, and return the reports of those that were reached in time."""
        place = next(n for n, other in enumerate(self.processes) if other.request is process.request)
        earlier = self.processes[:place] if scope == "job" and process.checkout_was_dirty else []
        earlier_seconds = sum(other.report(test).seconds for other in earlier for test in other.tests)
        seconds = self._deadline - time.monotonic() - earlier_seconds
        order = _within_time(process, _tests_to_rerun(process, tests, scope), tests, seconds)
        reached = [test for test in order if test in tests]
        for test in sorted(set(tests).difference(reached)):
            self._log.say(f"{test}: no time is left to retry it")
        if not reached or not self._clean():
            return {}
        self._log.say(f"Running {len(reached)} again {_SCOPE_WORDS[scope]}, from {reached[0]}")
        for other in earlier:
            self._start(other, other.tests, "job")
        attempts = self._start(process, order, scope).attempts
        # A retry that crashed is not resumed: a pass without the earlier tests would prove nothing. If a file
        # fails to import, that failure is the result of its tests.
        return {
            test: attempts[name].report for test in reached for name in containers(test) if name in attempts
        }

    def _clean(self) -> bool:
        try:
            if not self._set_up_failed:
                self._checkout.restore()
        except (StoppedError, JobTimeoutError, WorkspaceTooLargeError):
            raise
        except (JobError, OSError) as error:
            self._log.say(f"No test is retried, because the checkout cannot be set up again: {error}")
            self._set_up_failed = True
        return not self._set_up_failed

    def _start(self, process: RecordedProcess, tests: Sequence[str], scope: Scope) -> BatchState:
        shares: dict[int, list[str]] = defaultdict(list)
        for test in tests:
            shares[process.state.owners[test]].append(test)
        # A full retry collects everything that the first process did, since imports have side effects.
        indexes = [a.index for a in process.request.assignments] if scope == "job" else list(shares)
        assignments = []
        for index in indexes:
            run_only = tuple(test for test in shares[index] if "::" in test)
            entry = replace(process.state.entries[index], run_only=run_only)
            if scope != "job":
                entry = replace(entry, targets=tuple(dict.fromkeys(map(path_of, shares[index]))))
            assignments.append(EntryToRun(index=index, entry=entry))
        # Skip files whose import killed a process, unless they are what is being retried.
        fatal = tuple(a for a in process.request.fatal if scope == "job" or a.report.id not in tests)
        request = replace(
            process.request,
            assignments=tuple(assignments),
            done=(),
            fatal=fatal,
            may_defer=False,
            stop_after=None,
            full_tracebacks=0,
        )
        state = BatchState(process.state.entries, indexes)
        self._run_process(request, state, self._deadline)
        state.attempts.update({attempt.report.id: attempt for attempt in state.fatal})
        return state


def _tests_to_rerun(process: RecordedProcess, tests: Collection[str], scope: Scope) -> list[str]:
    """List the tests that a retry in this scope runs, in order."""
    if scope == "test":
        # They share one process, in reverse order, so that none follows a test that it followed before.
        return [test for test in reversed(process.tests) if test in tests]
    if scope == "job":
        return list(process.tests)
    last = {path_of(test): place for place, test in enumerate(process.tests) if test in tests}
    return [test for place, test in enumerate(process.tests) if place <= last.get(path_of(test), -1)]


def _within_time(
    process: RecordedProcess, order: Sequence[str], tests: Collection[str], seconds: float
) -> Sequence[str]:
    """Cut `order` after the last of `tests` that fits in `seconds`, going by the first run's durations."""
    end = 0
    for count, test in enumerate(order, 1):
        seconds -= process.report(test).seconds
        if test in tests and seconds > 0:
            end = count
    return order[:end]
