"""Decides which failed tests to retry and how, to find flakes and the smallest run that reproduces a failure.

A failure that repeats when only its file runs is real. Any other gets full retries, in a clean checkout and
after the tests that preceded it, until it fails again or counts as flaky.
"""

from collections import Counter, defaultdict
from collections.abc import Collection, Hashable, Iterable

from ..protocol.compare_errors import kind_of_error, same_error, signature
from ..protocol.matching import function_of, path_of
from ..protocol.outcomes import Attempt
from ..protocol.spec_and_report import Scope, TestReport
from .flake_rules import FlakeRules
from .retry_runner import RecordedProcess, RetryRunner

# A test that takes over 5 minutes is not rerun alone just to shorten its reproduction command.
_LONGEST_ALONE_SECONDS = 300
# With more than 5 kinds of failure, their files are most of the suite, so the tests run alone first.
_MANY_KINDS = 5
# If 15 kinds of failure all repeat, the rest are not retried. A reply shows fewer groups than that.
_ENOUGH_KINDS = 15


class RetryPolicy:
    def __init__(self, flake_rules: FlakeRules, retry_runner: RetryRunner):
        self._flake_rules = flake_rules
        self._retry_runner = retry_runner
        # The similarity keys of failures that have repeated. Similar failures are not retried.
        self._repeated: set[Hashable] = set()
        self._tried_alone: set[tuple[RecordedProcess, str]] = set()

    def run(self) -> None:
        for process in self._retry_runner.processes:
            if process.ran_one_file():
                process.state.set_scopes(dict.fromkeys(_failures(process), "file"))
            elif len(self._likely_real(process)) > _MANY_KINDS:
                if self._is_widely_broken(process):
                    return
                self._try_alone(process, self._likely_real(process))
            self._try_with_their_files(process)
            self._try_in_full(process)
        # Running a test alone only shortens its reproduction command, so that comes last.
        for process in self._retry_runner.processes:
            still_failing = (t for t in _failures(process) if process.report(t).cause != "timeout")
            self._try_alone(process, _one_of_each_kind(process, still_failing))

    def _is_widely_broken(self, process: RecordedProcess) -> bool:
        """With more than 15 kinds of failure, run the 15 commonest alone. Return whether all repeat."""
        tests = self._likely_real(process)
        if len(tests) <= _ENOUGH_KINDS:
            return False
        counts = Counter(signature(process.report(test)) for test in _failures(process))
        commonest = [test for test in process.tests if test in tests]
        commonest.sort(key=lambda test: -counts[signature(process.report(test))])
        del commonest[_ENOUGH_KINDS:]
        self._try_alone(process, commonest)
        return all(process.report(test).trial.scope == "test" for test in commonest)

    def _likely_real(self, process: RecordedProcess) -> set[str]:
        """Pick one excusable failure of each kind, among those that show no sign of being flaky."""
        reports = map(process.report, self._excusable(process))
        suspects = (r.id for r in reports if not (r.trial.passes or self._flake_rules.is_known_flake(r)))
        return _one_of_each_kind(process, suspects)

    def _try_with_their_files(self, process: RecordedProcess) -> None:
        tests = set() if process.ran_one_file() else self._likely_real(process)
        repeated = self._repeat(process, tests, "file")
        if len(set(map(path_of, tests))) == 1:
            process.state.set_scopes(dict.fromkeys(repeated, "file"))

    def _repeat(self, process: RecordedProcess, tests: Collection[str], scope: Scope) -> list[str]:
        """Rerun tests alone or with their files, and return those that fail with the same error."""
        again = self._retry_runner.run(process, tests, scope)
        alike = [t for t in again if again[t].outcome == "failed" and same_error(again[t], process.report(t))]
        process.state.amend([self._flake_rules.add_retry(process.state.attempts[t], again[t]) for t in alike])
        self._repeated.update(key for test in alike for key in _similarity_keys(again[test]))
        return alike

    def _try_in_full(self, process: RecordedProcess) -> None:
        candidates = self._excusable(process)
        untried = [test for test in candidates if not process.report(test).trial.passes]
        # Retry one failure of each kind first. The similar ones are retried only if it does not repeat.
        waiting = set(untried) - _one_of_each_kind(process, untried)
        tests = set(candidates) - waiting
        again = self._first_full_retry(process, tests)
        while again:
            process.state.amend(
                [self._flake_rules.add_retry(process.state.attempts[t], again[t]) for t in again]
            )
            for test, report in again.items():
                if report.outcome == "failed" and not process.report(test).trial.ever_passed:
                    self._repeated.update(_similarity_keys(process.report(test)))
            passing = {test for test in again if process.report(test).trial.passes}
            tests = (passing | waiting).intersection(self._excusable(process))
            waiting = set()
            again = self._retry_runner.run(process, tests, "job")

    def _first_full_retry(self, process: RecordedProcess, tests: Collection[str]) -> dict[str, TestReport]:
        """Run the first full retry. After a crash, include the tests that then ran in a new process."""
        if not any(process.report(test).cause == "crash" for test in tests):
            return self._retry_runner.run(process, tests, "job")
        whole = self._retry_runner.with_later_tests(process)
        rest = whole.tests[len(process.tests) :]
        again = self._retry_runner.run(whole, {*tests, *rest}, "job")
        failed = [again[t] for t in rest if t in again and (again[t].id, again[t].outcome) == (t, "failed")]
        process.state.amend([Attempt(report=report, errors=(report.message,)) for report in failed])
        # Do not retry these: their own process lacks the earlier tests that made them fail.
        self._repeated.update(key for report in failed for key in _similarity_keys(report))
        return {test: again[test] for test in tests if test in again}

    def _try_alone(self, process: RecordedProcess, candidates: Collection[str]) -> None:
        tests = set()
        for report in map(process.report, candidates):
            if report.trial.scope == "file" and process.is_first_in_file(report.id):
                process.state.set_scopes({report.id: "test"})
            elif report.seconds <= _LONGEST_ALONE_SECONDS and not report.trial.ever_passed:
                tests.add(report.id)
        tests = {test for test in tests if (process, test) not in self._tried_alone}
        self._tried_alone.update((process, test) for test in tests)
        # Another file's import may be the cause, so with up to 5 tests each file gets its own process.
        groups: dict[str, set[str]] = defaultdict(set)
        for test in sorted(tests):
            groups[path_of(test) if len(tests) <= _MANY_KINDS else ""].add(test)
        for group in groups.values():
            process.state.set_scopes(dict.fromkeys(self._repeat(process, group, "test"), "test"))

    def _excusable(self, process: RecordedProcess) -> list[str]:
        """List the failures that more retries could still show to be flaky."""
        return [
            report.id
            for report in map(process.report, _failures(process))
            if self._flake_rules.may_excuse(report)
            and (report.trial.passes or self._repeated.isdisjoint(_similarity_keys(report)))
        ]


def _failures(process: RecordedProcess) -> list[str]:
    return [test for test in process.tests if process.state.fails_an_entry(test)]


def _similarity_keys(failure: TestReport) -> tuple[Hashable, ...]:
    """Failures are similar if they share a signature, or are cases of one test that differ in numbers."""
    return signature(failure), (function_of(failure.id), kind_of_error(failure))


def _one_of_each_kind(process: RecordedProcess, tests: Iterable[str]) -> set[str]:
    picked, seen = set(), set[Hashable]()
    for test in tests:
        keys = _similarity_keys(process.report(test))
        if seen.isdisjoint(keys):
            picked.add(test)
            seen.update(keys)
    return picked
