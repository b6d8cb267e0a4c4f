"""Reruns tests in a clean checkout: alone, with their files, or after all the tests that preceded them."""

import time
from collections import defaultdict
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, replace

from ..errors import JobError, JobTimeoutError, StoppedError, WorkspaceTooLargeError
from ..protocol.entry_options import with_parents
from ..protocol.matching import containers, path_of
from ..protocol.pytest_messages import EntryToRun, PytestRequest
from ..protocol.schedules import started_by_end_of, write_schedule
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
    # The files that failed or skipped on import, and then the tests, in the order in which they started.
    tests: Sequence[str]
    # The files and folders that it collected.
    collected: Collection[str]
    # Earlier processes had changed the checkout, so a full retry reruns them too.
    checkout_was_dirty: bool
    # Under xdist, each test's worker. A retry gives each worker the same tests, and runs them side by side.
    workers: Mapping[str, int]

    def report(self, test: str) -> TestReport:
        return self.state.attempts[test].report

    def ran_one_file(self) -> bool:
        """Return whether rerunning a test with its file would be the same as a full retry."""
        others = set(self.collected).difference(with_parents(path_of(self.tests[0])))
        # pytest also collects the folders above the tests root.
        return not self.checkout_was_dirty and all(path.endswith("..") for path in others)

    def is_first_in_file(self, test: str) -> bool:
        """Return whether no test of its file ran before it or beside it."""
        same_file = [other for other in self.tests if path_of(other) == path_of(test)]
        return list(started_by_end_of(same_file, self.workers, {test})) == [test]

    def ends(self, tests: Sequence[str]) -> dict[str, float]:
        """Return when each would end in a run of only these tests, going by the first run's durations."""
        clocks: dict[int | None, float] = defaultdict(float)
        ends = {}
        for test in tests:
            clocks[self.workers.get(test)] += self.report(test).seconds
            ends[test] = clocks[self.workers.get(test)]
        return ends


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
        later = [other for other in later if other.state is process.state]
        taken_over = [
            test for other in later for test in other.tests if process.state.owners[test] in entries
        ]
        workers = {test: worker for other in (process, *later) for test, worker in other.workers.items()}
        return replace(process, tests=[*process.tests, *taken_over], workers=workers)

    def run(self, process: RecordedProcess, tests: Collection[str], scope: Scope) -> dict[str, TestReport]:
        """Run these tests once more, and return the reports of those that were reached in time."""
        place = next(n for n, other in enumerate(self.processes) if other.request is process.request)
        if scope == "test":
            process = replace(process, workers=dict.fromkeys(process.workers, 0))
        earlier = self.processes[:place] if scope == "job" and process.checkout_was_dirty else []
        earlier_seconds = sum(max(other.ends(other.tests).values()) for other in earlier)
        seconds = self._deadline - time.monotonic() - earlier_seconds
        order = _tests_to_rerun(process, tests, scope)
        reached = [test for test, end in process.ends(order).items() if test in tests and end < seconds]
        order = started_by_end_of(order, process.workers, set(reached))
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
            schedule=write_schedule(
                {test: process.workers[test] for test in tests if test in process.workers}
            ),
            alone=scope == "test",
        )
        state = BatchState(process.state.entries, indexes)
        self._run_process(request, state, self._deadline)
        state.attempts.update({attempt.report.id: attempt for attempt in state.fatal})
        return state


def _tests_to_rerun(process: RecordedProcess, tests: Collection[str], scope: Scope) -> Sequence[str]:
    """List the tests that a retry in this scope runs, in order."""
    if scope == "test":
        # They share one process, in reverse order, so that none follows a test that it followed before.
        return [test for test in reversed(process.tests) if test in tests]
    if scope == "job":
        return list(process.tests)
    files: dict[str, list[str]] = defaultdict(list)
    for test in process.tests:
        files[path_of(test)].append(test)
    kept = {test for file in files.values() for test in started_by_end_of(file, process.workers, tests)}
    return [test for test in process.tests if test in kept]
