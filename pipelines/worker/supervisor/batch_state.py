"""The state of one batch's entries and tests. It survives the crash of a pytest process."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import replace
from typing import Any

from ..protocol.entry_options import targets_of, with_parents
from ..protocol.matching import path_of
from ..protocol.outcomes import Attempt, apply_waivers, entry_report, failure, skipped_by_waiver
from ..protocol.pytest_messages import EntryToRun, Planned
from ..protocol.spec_and_report import EntryReport, EntrySpec, Scope, TestReport

# After a time-out an entry's clock restarts, so a hang costs one test. The third time-out ends the entry.
MAX_TIMEOUTS_PER_ENTRY = 3
_NO_TIME_LEFT = "Timeout: no time was left to run it"
_WORKERS_DIFFER = "xdist's workers collected different tests; are its parameters random, or from a set?"


class BatchState:
    """Calls `report` as soon as an entry's last test ends. `review` may first change each test's result."""

    def __init__(
        self,
        entries: Sequence[EntrySpec],
        indexes: Iterable[int],
        report: Callable[[int, EntryReport], None] = lambda index, report: None,
        review: Callable[[Attempt], Attempt] = lambda attempt: attempt,
    ):
        self.entries = entries
        self._review = review
        self._publish = report
        self.open = {index: entries[index] for index in indexes}
        # The tests in the order in which they ran, and the files that failed or skipped on import.
        self.attempts: dict[str, Attempt] = {}
        # For each of those, the index of the entry whose time limit it counted against.
        self.owners: dict[str, int] = {}
        # The files and folders whose collection killed a process.
        self.fatal: list[Attempt] = []
        self.plans: dict[int, Planned] = {}
        # For each planned entry, its tests that have yet to run.
        self._awaited: dict[int, set[str]] = {}
        self._entries_of: dict[str, list[int]] = defaultdict(list)
        self._spent: dict[int, float] = defaultdict(float)
        self._timeouts: Counter[int] = Counter()
        self._import_limits: dict[str, float] = defaultdict(float)
        for entry in self.open.values():
            for path in map(path_of, targets_of(entry)):
                self._import_limits[path] = max(self._import_limits[path], entry.timeout_seconds)

    @property
    def progress(self) -> int:
        """A number that grows whenever a process does work that the next one need not repeat."""
        return len(self.attempts) + len(self.fatal) - len(self.open)

    def assignments(self, indexes: Iterable[int]) -> tuple[EntryToRun, ...]:
        return tuple(
            EntryToRun(index=index, entry=self.open[index], remaining=self._remaining(index))
            for index in indexes
        )

    def seconds_left(self, index: int) -> float:
        return self.entries[index].timeout_seconds - self._spent[index]

    def spend(self, index: int, seconds: float) -> None:
        self._spent[index] += seconds

    def import_limit(self, path: str) -> float:
        """Return the longest TIMEOUT of the entries that hold `path`, or 0 if none does."""
        return max(self._import_limits.get(holder, 0) for holder in with_parents(path))

    def plan(self, plan: Planned) -> None:
        """Take an entry's tests. Each xdist worker sends them, and all must agree."""
        if first := self.plans.get(plan.index):
            if _collected(first) != _collected(plan):
                self.fail_entry(plan.index, _WORKERS_DIFFER)
            return
        entry = self.open[plan.index]
        self.plans[plan.index] = plan
        for attempt in plan.uncollected:
            self.attempts.setdefault(attempt.report.id, attempt)
            self.owners.setdefault(attempt.report.id, plan.index)
        for test in (*plan.tests, *(attempt.report.id for attempt in plan.uncollected)):
            self._entries_of[test].append(plan.index)
        unrun = (test for test in plan.tests if test not in self.attempts)
        self._awaited[plan.index] = {test for test in unrun if not skipped_by_waiver(test, entry)}
        if not self._awaited[plan.index]:
            self._close(plan.index)

    def record(self, index: int, attempt: Attempt) -> None:
        """Record the result of a test that ran for the entry at `index`."""
        test = attempt.report.id
        self.attempts[test], self.owners[test] = self._review(attempt), index
        for waiting in self._entries_of[test]:
            self._awaited[waiting].discard(test)
            if waiting in self.open and not self._awaited[waiting]:
                self._close(waiting)

    def note_timeout(self, index: int, *, final: bool) -> None:
        """Restart the entry's clock, or end the entry if this time-out is its last."""
        self._spent[index] = 0
        self._timeouts[index] += 1
        if index in self.open and (final or self._timeouts[index] >= MAX_TIMEOUTS_PER_ENTRY):
            self._close(index)

    def fail_entry(self, index: int, message: str) -> None:
        """End an entry as `error`, or `failed` if a test has failed, so that its passes are not evidence."""
        plan = self.plans.get(index, Planned(index=index))
        if self.open.pop(index, None):
            plan = replace(plan, tests=tuple(test for test in plan.tests if test not in self._awaited[index]))
        self.plans[index] = replace(plan, error=plan.error or message)
        self._report_entry(index)

    def fails_an_entry(self, test: str) -> bool:
        """Return whether the test failed in some entry that has no waiver for the failure."""
        attempt = self.attempts[test]
        return any(
            apply_waivers(attempt, self.entries[i]).outcome == "failed" for i in self._entries_of[test]
        )

    def amend(self, attempts: Sequence[Attempt]) -> None:
        """Replace the results of tests, and report their entries again if those have ended."""
        self.attempts.update({attempt.report.id: attempt for attempt in attempts})
        for index in {index for attempt in attempts for index in self._entries_of[attempt.report.id]}:
            if index not in self.open:
                self._report_entry(index)

    def set_scopes(self, scopes: Mapping[str, Scope]) -> None:
        self.amend([self._with_trial(test, scope=scope) for test, scope in scopes.items()])

    def set_schedule(self, tests: Iterable[str], schedule: str) -> None:
        self.amend([self._with_trial(test, schedule=schedule) for test in tests])

    def _with_trial(self, test: str, **fields: Any) -> Attempt:
        attempt = self.attempts[test]
        return replace(attempt, report=replace(attempt.report, trial=replace(attempt.report.trial, **fields)))

    def _remaining(self, index: int) -> tuple[str, ...] | None:
        if index not in self.plans:
            return None
        return tuple(test for test in self.plans[index].tests if test in self._awaited[index])

    def _close(self, index: int) -> None:
        del self.open[index]
        self._report_entry(index)

    def _report_entry(self, index: int) -> None:
        entry, plan = self.entries[index], self.plans[index]
        tests = [apply_waivers(self.attempts[attempt.report.id], entry) for attempt in plan.uncollected]
        tests += [self._report(test, entry) for test in plan.tests]
        tests += [TestReport(id=test, outcome="deselected") for test in plan.deselected]
        self._publish(index, entry_report(entry, tests, error=plan.error))

    def _report(self, test: str, entry: EntrySpec) -> TestReport:
        attempt = self.attempts.get(test) or failure(test, _NO_TIME_LEFT, cause="timeout")
        return skipped_by_waiver(test, entry) or apply_waivers(attempt, entry)


def _collected(plan: Planned) -> object:
    return plan.tests, [(attempt.report.id, attempt.report.outcome) for attempt in plan.uncollected]
