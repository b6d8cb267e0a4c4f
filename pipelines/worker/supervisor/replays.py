"""Runs tests again in a clean checkout: alone, with their files, or after all that preceded them."""

import time
from collections import defaultdict
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, replace

from ..errors import JobError, JobTimeoutError, OutgrownError, StoppedError
from ..protocol.entry_options import lineage
from ..protocol.matching import containers, path_of
from ..protocol.model import EntrySpec, Scope, TestReport
from ..protocol.pytest_messages import Assignment, Request
from ..workspace.clean_checkout import CleanCheckout
from ..workspace.log import JobLog
from .ledger import Ledger

_HOW: dict[Scope, str] = {
    "test": "alone",
    "file": "after the earlier tests of their files",
    "job": "after all the tests that preceded them",
}


@dataclass(frozen=True, eq=False)
class Process:
    """A pytest process of the first run."""

    request: Request
    ledger: Ledger
    # The files that failed or skipped on import, and then the tests, in the order in which they ran.
    tests: Sequence[str]
    # The files and folders that it collected.
    collected: Collection[str]
    # Earlier processes had left files behind, so a fair replay includes them.
    after_leftovers: bool

    def report(self, test: str) -> TestReport:
        return self.ledger.attempts[test].report

    def ran_one_file(self) -> bool:
        """Say whether replaying a test with its file would be the same as a fair replay."""
        others = set(self.collected).difference(lineage(path_of(self.tests[0])))
        # pytest also collects the folders above the tests root.
        return not self.after_leftovers and all(path.endswith("..") for path in others)

    def leads_its_file(self, test: str) -> bool:
        return next(other for other in self.tests if path_of(other) == path_of(test)) == test


class Replays:
    """`run_process` runs a request into a ledger, and ends it at a `time.monotonic` deadline."""

    def __init__(
        self,
        entries: Sequence[EntrySpec],
        checkout: CleanCheckout,
        log: JobLog,
        run_process: Callable[[Request, Ledger, float], object],
    ):
        self._entries = entries
        self._checkout = checkout
        self._log = log
        self._run_process = run_process
        self._set_up_failed = False
        self.processes: list[Process] = []

    def note(
        self, request: Request, ledger: Ledger, collected: Collection[str], *, after_leftovers: bool
    ) -> None:
        """Remember what a process has just run."""
        if tests := list(ledger.attempts)[len(request.done) :]:
            self.processes.append(Process(request, ledger, tests, collected, after_leftovers))

    def with_the_rest(self, process: Process) -> Process:
        """Give the process as it would have been if it had not died: with the tests that others took over."""
        later = self.processes[self.processes.index(process) + 1 :]
        entries = {assignment.index for assignment in process.request.assignments}
        rest = (test for other in later if other.ledger is process.ledger for test in other.tests)
        return replace(
            process, tests=[*process.tests, *(t for t in rest if process.ledger.owners[t] in entries)]
        )

    def run(
        self, process: Process, tests: Collection[str], scope: Scope, deadline: float
    ) -> dict[str, TestReport]:
        """Run these tests once more, and give the reports of those that were reached in time."""
        place = next(n for n, other in enumerate(self.processes) if other.request is process.request)
        earlier = self.processes[:place] if scope == "job" and process.after_leftovers else []
        seconds = deadline - time.monotonic() - sum(p.report(t).seconds for p in earlier for t in p.tests)
        order = _affordable(process, _order(process, tests, scope), tests, seconds)
        reached = [test for test in order if test in tests]
        for test in sorted(set(tests).difference(reached)):
            self._log.say(f"{test}: no time is left to retry it")
        if not reached or not self._clean():
            return {}
        self._log.say(f"Running {len(reached)} again {_HOW[scope]}, from {reached[0]}")
        for other in earlier:
            self._start(other, other.tests, "job", deadline)
        attempts = self._start(process, order, scope, deadline).attempts
        # A replay that died early is not resumed: a pass without what came before would prove nothing.
        # A file that no longer imports speaks for its tests.
        return {
            test: attempts[name].report for test in reached for name in containers(test) if name in attempts
        }

    def _clean(self) -> bool:
        try:
            if not self._set_up_failed:
                self._checkout.restore()
        except (StoppedError, JobTimeoutError, OutgrownError):
            raise
        except (JobError, OSError) as error:
            self._log.say(f"No test is retried, because the checkout cannot be set up again: {error}")
            self._set_up_failed = True
        return not self._set_up_failed

    def _start(self, process: Process, tests: Sequence[str], scope: Scope, deadline: float) -> Ledger:
        shares: dict[int, list[str]] = defaultdict(list)
        for test in tests:
            shares[process.ledger.owners[test]].append(test)
        # A fair replay collects all that the first process did, since an import can pollute too.
        indexes = [a.index for a in process.request.assignments] if scope == "job" else list(shares)
        assignments = []
        for index in indexes:
            entry = replace(
                self._entries[index], run_only=tuple(test for test in shares[index] if "::" in test)
            )
            if scope != "job":
                entry = replace(entry, targets=tuple(dict.fromkeys(map(path_of, shares[index]))))
            assignments.append(Assignment(index=index, entry=entry))
        # A file whose import killed a process is left out, unless it is what is being replayed.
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
        ledger = Ledger(self._entries, indexes)
        self._run_process(request, ledger, deadline)
        ledger.attempts.update({attempt.report.id: attempt for attempt in ledger.fatal})
        return ledger


def _order(process: Process, tests: Collection[str], scope: Scope) -> list[str]:
    """List what a replay of these tests runs."""
    if scope == "test":
        # They share a process to save its start. Backwards, none runs after a test that first preceded it.
        return [test for test in reversed(process.tests) if test in tests]
    if scope == "job":
        return list(process.tests)
    last = {path_of(test): place for place, test in enumerate(process.tests) if test in tests}
    return [test for place, test in enumerate(process.tests) if place <= last.get(path_of(test), -1)]


def _affordable(
    process: Process, order: Sequence[str], tests: Collection[str], seconds: float
) -> Sequence[str]:
    """Cut a replay after the last of `tests` that, by the first durations, can be reached in time."""
    end = 0
    for count, test in enumerate(order, 1):
        seconds -= process.report(test).seconds
        if test in tests and seconds > 0:
            end = count
    return order[:end]
