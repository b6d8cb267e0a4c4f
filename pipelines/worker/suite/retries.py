"""Tries failed tests again, each after the tests that came before it in its file and its process."""

import time
from collections import Counter, defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

from ..log import JobLog
from ..matching import covers, path_of
from ..messages import Planned, Request
from ..protocol import JobSpec, TestReport
from ..verdicts import Attempt
from .ledger import Ledger

# How long a test took at most, and how many more tries that earns it.
_TRIES = ((5 * 60, 2), (10 * 60, 1))


def tries_for(report: TestReport) -> int:
    """Say how many more tries a failed test gets."""
    if report.cause == "timeout":
        return 0
    return next((tries for seconds, tries in _TRIES if report.seconds <= seconds), 0)


@dataclass(frozen=True)
class _Replay:
    """The tests of one file that one process ran, in their order."""

    request: Request
    ledger: Ledger
    tests: Sequence[str]


class Retries:
    """`run_process` runs a request into a ledger, and ends it at a `time.monotonic` deadline."""

    def __init__(self, spec: JobSpec, log: JobLog, run_process: Callable[[Request, Ledger, float], object]):
        self._spec = spec
        self._log = log
        self._run_process = run_process
        self._replays: list[_Replay] = []

    def note(self, request: Request, ledger: Ledger, tests: Sequence[str]) -> None:
        """Remember what a process ran, in order."""
        files = defaultdict(list)
        for test in tests:
            files[path_of(test)].append(test)
        self._replays += [_Replay(request, ledger, ran) for ran in files.values()]

    def run(self) -> None:
        """Give every failure one retry before any gets its second, so that a short budget is shared."""
        deadline = time.monotonic() + self._spec.retry_seconds
        owed = [(replay, self._tries(replay)) for replay in self._replays]
        while owed := [(replay, tries) for replay, tries in owed if tries.total()]:
            for replay, tries in owed:
                self._retry(replay, tries, deadline)

    def _tries(self, replay: _Replay) -> Counter[str]:
        tries: Counter[str] = Counter()
        for test in replay.tests:
            if replay.ledger.fails_an_entry(test) and not any(covers(i, test) for i in self._spec.unexcused):
                tries[test] = tries_for(replay.ledger.attempts[test].report)
        return tries

    def _retry(self, replay: _Replay, tries: Counter[str], deadline: float) -> None:
        """Spend one try of each of the file's failures that the time left can reach."""
        tests = _affordable(replay, tries, deadline - time.monotonic())
        for test in +tries:
            if test not in tests:
                self._log.say(f"{test}: no time is left to retry it")
                del tries[test]
        wanted = list(+tries)
        if not wanted:
            return
        self._log.say(f"Retrying {len(wanted)} of {path_of(wanted[0])} in a replay of {len(tests)}")
        again = self._replay(replay, list(tests), deadline)
        amended = []
        for test in wanted:
            tries[test] -= 1
            # A replay that died early is not resumed: a pass without what came before would prove nothing.
            if test in again:
                amended.append(_after_retry(replay.ledger.attempts[test], again[test].report))
                if amended[-1].report.outcome == "flaky" or again[test].report.cause == "timeout":
                    del tries[test]
        replay.ledger.amend(amended)

    def _replay(self, replay: _Replay, tests: Sequence[str], deadline: float) -> dict[str, Attempt]:
        shares = defaultdict(list)
        for test in tests:
            shares[replay.ledger.owners[test]].append(test)
        # All that the first process collected is collected again, since an import can pollute too.
        assignments = tuple(replace(a, remaining=tuple(shares[a.index])) for a in replay.request.assignments)
        ledger = Ledger(self._spec.entries, shares, lambda index, report: None)
        for index, share in shares.items():
            ledger.plan(Planned(index=index, tests=tuple(share)))
        self._run_process(replace(replay.request, assignments=assignments, done=()), ledger, deadline)
        return ledger.attempts


def _affordable(replay: _Replay, tries: Counter[str], seconds: float) -> dict[str, None]:
    """Give the file's tests up to the last failure that, by their first durations, can be reached in time."""
    end = 0
    for count, test in enumerate(replay.tests, 1):
        seconds -= replay.ledger.attempts[test].report.seconds
        if tries[test] and seconds > 0:
            end = count
    return dict.fromkeys(replay.tests[:end])


def _after_retry(first: Attempt, again: TestReport) -> Attempt:
    report = replace(first.report, attempts=first.report.attempts + 1)
    if again.outcome in ("passed", "flaky"):
        return Attempt(report=replace(report, outcome="flaky", cause=None))
    return replace(first, report=report)
