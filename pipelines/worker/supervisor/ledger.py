"""What is known of one batch's entries and tests, across the processes that it takes to run them."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import replace

from ..protocol.entry_options import lineage, targets_of
from ..protocol.matching import path_of
from ..protocol.model import EntryReport, EntrySpec, Scope, TestReport
from ..protocol.outcomes import Attempt, entry_report, failure, judge, waived_unrun
from ..protocol.pytest_messages import Assignment, Planned

# After a time-out the rest of the entry gets its time afresh, so a hang costs one test; but not for ever.
MAX_TIMEOUTS_PER_ENTRY = 3


class Ledger:
    """Reports each entry as soon as the last of its tests is accounted for.

    `review` may replace what a test did before anything is reported.
    """

    def __init__(
        self,
        entries: Sequence[EntrySpec],
        indexes: Iterable[int],
        report: Callable[[int, EntryReport], None] = lambda index, report: None,
        review: Callable[[Attempt], Attempt] = lambda attempt: attempt,
    ):
        self._entries = entries
        self._review = review
        self._publish = report
        self.open = {index: entries[index] for index in indexes}
        self.closed: list[int] = []
        # The tests in the order in which they ran, and the files that failed or skipped on import.
        self.attempts: dict[str, Attempt] = {}
        # The entry on whose time each of them ran.
        self.owners: dict[str, int] = {}
        # The files and folders whose collection killed a process.
        self.fatal: list[Attempt] = []
        self._plans: dict[int, Planned] = {}
        self._awaited: dict[int, set[str]] = {}
        self._waiting: dict[str, list[int]] = defaultdict(list)
        self._holders: dict[str, list[int]] = defaultdict(list)
        self._retractions: dict[int, str] = {}
        self._spent: dict[int, float] = defaultdict(float)
        self._timeouts: Counter[int] = Counter()
        self._import_limits: dict[str, float] = defaultdict(float)
        for entry in self.open.values():
            for path in map(path_of, targets_of(entry)):
                self._import_limits[path] = max(self._import_limits[path], entry.timeout_seconds)

    @property
    def progress(self) -> int:
        """Grows whenever a process achieves something that the next need not repeat."""
        return len(self.closed) + len(self.attempts) + len(self.fatal)

    def assignments(self, indexes: Iterable[int]) -> tuple[Assignment, ...]:
        return tuple(
            Assignment(index=index, entry=self.open[index], remaining=self._remaining(index))
            for index in indexes
        )

    def seconds_left(self, index: int) -> float:
        return self.open[index].timeout_seconds - self._spent[index]

    def import_limit(self, path: str) -> float:
        """Give the longest TIMEOUT of the entries that hold `path`, or 0 if none does."""
        return max(self._import_limits.get(holder, 0) for holder in lineage(path))

    def plan(self, plan: Planned) -> None:
        entry = self.open[plan.index]
        self._plans[plan.index] = plan
        for attempt in plan.uncollected:
            self.attempts.setdefault(attempt.report.id, attempt)
            self.owners.setdefault(attempt.report.id, plan.index)
        for test in (*plan.tests, *(attempt.report.id for attempt in plan.uncollected)):
            self._holders[test].append(plan.index)
        awaited = {test for test in plan.tests if test not in self.attempts and not waived_unrun(test, entry)}
        self._awaited[plan.index] = awaited
        for test in awaited:
            self._waiting[test].append(plan.index)
        if not awaited:
            self._close(plan.index)

    def record(self, index: int, attempt: Attempt, seconds: float) -> None:
        """Note a test that ran on the time of the entry at `index`."""
        test = attempt.report.id
        self._spent[index] += seconds
        self.attempts[test], self.owners[test] = self._review(attempt), index
        for waiting in self._waiting.pop(test, ()):
            self._awaited[waiting].discard(test)
            if waiting in self.open and not self._awaited[waiting]:
                self._close(waiting)

    def note_timeout(self, index: int, *, final: bool) -> None:
        """Give the rest of the entry its time afresh, or give it up."""
        self._spent[index] = 0
        self._timeouts[index] += 1
        if index in self.open and (final or self._timeouts[index] >= MAX_TIMEOUTS_PER_ENTRY):
            self._close(index)

    def is_planned(self, index: int) -> bool:
        return index in self._plans

    def retract(self, index: int, message: str) -> None:
        """End an entry as an error, unless a test of it has failed, so that it cannot count as evidence."""
        self._retractions[index] = message
        if index not in self.open:
            self._sum_up(index)
            return
        plan = self._plans.get(index, Planned(index=index))
        tests = tuple(test for test in plan.tests if test not in self._awaited[index])
        self._plans[index] = replace(plan, tests=tests)
        self._close(index)

    def fails_an_entry(self, test: str) -> bool:
        """Say whether the test failed, and some entry holds it that has no waiver for that."""
        attempt = self.attempts[test]
        return any(judge(attempt, self._entries[i]).outcome == "failed" for i in self._holders[test])

    def amend(self, attempts: Sequence[Attempt]) -> None:
        """Replace what tests of closed entries did, and report those entries again."""
        self.attempts.update({attempt.report.id: attempt for attempt in attempts})
        for index in {index for attempt in attempts for index in self._holders[attempt.report.id]}:
            self._sum_up(index)

    def set_scopes(self, scopes: Mapping[str, Scope]) -> None:
        amended = []
        for test, scope in scopes.items():
            attempt = self.attempts[test]
            trial = replace(attempt.report.trial, scope=scope)
            amended.append(replace(attempt, report=replace(attempt.report, trial=trial)))
        self.amend(amended)

    def _remaining(self, index: int) -> tuple[str, ...] | None:
        if index not in self._plans:
            return None
        return tuple(test for test in self._plans[index].tests if test in self._awaited[index])

    def _close(self, index: int) -> None:
        del self.open[index]
        self.closed.append(index)
        self._sum_up(index)

    def _sum_up(self, index: int) -> None:
        entry, plan = self._entries[index], self._plans[index]
        tests = [judge(self.attempts[attempt.report.id], entry) for attempt in plan.uncollected]
        tests += [self._report(test, entry) for test in plan.tests]
        tests += [TestReport(id=test, outcome="deselected") for test in plan.deselected]
        self._publish(index, entry_report(entry, tests, error=plan.error or self._retractions.get(index)))

    def _report(self, test: str, entry: EntrySpec) -> TestReport:
        if waived := waived_unrun(test, entry):
            return waived
        attempt = self.attempts.get(test) or failure(
            test, "Timeout: no time was left to run it", cause="timeout"
        )
        return judge(attempt, entry)
