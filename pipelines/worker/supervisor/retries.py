"""Tries failed tests again, to tell a flake from a failure and to learn what reproduces a failure.

A failure that repeats with only its file stands. Any other gets fair tries, in a clean checkout and after the
tests that preceded it, until it fails again or is excused.
"""

from collections import Counter, defaultdict
from collections.abc import Collection, Hashable, Iterable

from ..protocol.matching import function_of, path_of
from ..protocol.model import Scope, TestReport
from ..protocol.outcomes import Attempt
from ..protocol.signatures import kind_of_error, same_error, signature
from .replays import Process, Replays
from .trials import Trials

# A longer test is not run alone just to shorten the command that reproduces it.
_LONGEST_ALONE_SECONDS = 300
# With more different failures than this, their files are most of the suite, so the tests first run alone.
_MANY_KINDS = 5
# If this many different failures all repeat, the rest are not retried. A reply shows fewer groups than that.
_ENOUGH_KINDS = 15


class Retries:
    def __init__(self, trials: Trials, replays: Replays, deadline: float):
        self._trials = trials
        self._replays = replays
        self._deadline = deadline
        # The likenesses of the failures that have repeated. Others like them are not retried.
        self._repeated: set[Hashable] = set()
        self._tried_alone: set[tuple[Process, str]] = set()

    def run(self) -> None:
        for process in self._replays.processes:
            if process.ran_one_file():
                process.ledger.set_scopes(dict.fromkeys(_failures(process), "file"))
            elif len(self._likely_real(process)) > _MANY_KINDS:
                if self._is_widely_broken(process):
                    return
                self._try_alone(process, self._likely_real(process))
            self._try_with_their_files(process)
            self._try_fairly(process)
        # These excuse nothing, so they get the time that is left.
        for process in self._replays.processes:
            standing = (t for t in _failures(process) if process.report(t).cause != "timeout")
            self._try_alone(process, _one_of_each_kind(process, standing))

    def _is_widely_broken(self, process: Process) -> bool:
        """Run the commonest failures alone, if there are enough kinds, and say whether they all repeat."""
        tests = self._likely_real(process)
        if len(tests) <= _ENOUGH_KINDS:
            return False
        counts = Counter(signature(process.report(test)) for test in _failures(process))
        commonest = [test for test in process.tests if test in tests]
        commonest.sort(key=lambda test: -counts[signature(process.report(test))])
        del commonest[_ENOUGH_KINDS:]
        self._try_alone(process, commonest)
        return all(process.report(test).trial.scope == "test" for test in commonest)

    def _likely_real(self, process: Process) -> set[str]:
        """Pick one open failure of each kind, among those with no sign of a flake."""
        reports = map(process.report, self._open(process))
        suspects = (r.id for r in reports if not (r.trial.passes or self._trials.is_known_flake(r)))
        return _one_of_each_kind(process, suspects)

    def _try_with_their_files(self, process: Process) -> None:
        tests = set() if process.ran_one_file() else self._likely_real(process)
        repeated = self._repeat(process, tests, "file")
        if len(set(map(path_of, tests))) == 1:
            process.ledger.set_scopes(dict.fromkeys(repeated, "file"))

    def _repeat(self, process: Process, tests: Collection[str], scope: Scope) -> list[str]:
        """Run tests without all their predecessors, and give those that fail as before."""
        again = self._replays.run(process, tests, scope, self._deadline)
        alike = [t for t in again if again[t].outcome == "failed" and same_error(again[t], process.report(t))]
        process.ledger.amend([self._trials.fair_try(process.ledger.attempts[t], again[t]) for t in alike])
        self._repeated.update(key for test in alike for key in _likenesses(again[test]))
        return alike

    def _try_fairly(self, process: Process) -> None:
        candidates = self._open(process)
        untried = [test for test in candidates if not process.report(test).trial.passes]
        # If many fail alike, the first of them shows whether the others are worth a try.
        waiting = set(untried) - _one_of_each_kind(process, untried)
        tests = set(candidates) - waiting
        again = self._first_fair_try(process, tests)
        while again:
            process.ledger.amend([self._trials.fair_try(process.ledger.attempts[t], again[t]) for t in again])
            for test, report in again.items():
                if report.outcome == "failed" and not process.report(test).trial.ever_passed:
                    self._repeated.update(_likenesses(process.report(test)))
            passing = {test for test in again if process.report(test).trial.passes}
            tests = (passing | waiting).intersection(self._open(process))
            waiting = set()
            again = self._replays.run(process, tests, "job", self._deadline)

    def _first_fair_try(self, process: Process, tests: Collection[str]) -> dict[str, TestReport]:
        """After a crash the other tests ran without their predecessors, so they are part of its first try."""
        if not any(process.report(test).cause == "crash" for test in tests):
            return self._replays.run(process, tests, "job", self._deadline)
        whole = self._replays.with_the_rest(process)
        rest = whole.tests[len(process.tests) :]
        again = self._replays.run(whole, {*tests, *rest}, "job", self._deadline)
        failed = [again[t] for t in rest if t in again and (again[t].id, again[t].outcome) == (t, "failed")]
        process.ledger.amend([Attempt(report=report, errors=(report.message,)) for report in failed])
        # A retry in their own process would lack those predecessors again.
        self._repeated.update(key for report in failed for key in _likenesses(report))
        return {test: again[test] for test in tests if test in again}

    def _try_alone(self, process: Process, candidates: Collection[str]) -> None:
        tests = set()
        for report in map(process.report, candidates):
            if report.trial.scope == "file" and process.leads_its_file(report.id):
                process.ledger.set_scopes({report.id: "test"})
            elif report.seconds <= _LONGEST_ALONE_SECONDS and not report.trial.ever_passed:
                tests.add(report.id)
        tests = {test for test in tests if (process, test) not in self._tried_alone}
        self._tried_alone.update((process, test) for test in tests)
        # Another file's import may be the cause, so each file gets a process, unless there are too many.
        groups: dict[str, set[str]] = defaultdict(set)
        for test in sorted(tests):
            groups[path_of(test) if len(tests) <= _MANY_KINDS else ""].add(test)
        for group in groups.values():
            process.ledger.set_scopes(dict.fromkeys(self._repeat(process, group, "test"), "test"))

    def _open(self, process: Process) -> list[str]:
        """List the failures that more tries could still excuse."""
        return [
            report.id
            for report in map(process.report, _failures(process))
            if self._trials.may_excuse(report)
            and (report.trial.passes or self._repeated.isdisjoint(_likenesses(report)))
        ]


def _failures(process: Process) -> list[str]:
    return [test for test in process.tests if process.ledger.fails_an_entry(test)]


def _likenesses(failure: TestReport) -> tuple[Hashable, ...]:
    """Failures are alike if they share a signature, or are one test's cases that differ in numbers."""
    return signature(failure), (function_of(failure.id), kind_of_error(failure))


def _one_of_each_kind(process: Process, tests: Iterable[str]) -> set[str]:
    picked, seen = set(), set[Hashable]()
    for test in tests:
        likenesses = _likenesses(process.report(test))
        if seen.isdisjoint(likenesses):
            picked.add(test)
            seen.update(likenesses)
    return picked
