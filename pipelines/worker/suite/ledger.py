"""What is known of one batch's entries and tests, across the processes that it takes to run them."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Sequence

from ..matching import path_of
from ..messages import Assignment, Planned
from ..options import lineage, targets_of
from ..protocol import EntryReport, EntrySpec, TestReport
from ..verdicts import Attempt, entry_report, failure, judge, waived_unrun

# After a time-out the rest of the entry gets its time afresh, so a hang costs one test; but not for ever.
MAX_TIMEOUTS_PER_ENTRY = 3


class Ledger:
    """Reports each entry as soon as the last of its tests is accounted for."""

    def __init__(
        self, entries: Sequence[EntrySpec], indexes: Iterable[int], report: Callable[[int, EntryReport], None]
    ):
        self._entries = entries
        self._publish = report
        self.open = {index: entries[index] for index in indexes}
        self.closed: list[int] = []
        # In the order in which the tests ran, each on the time of the entry that owns it.
        self.attempts: dict[str, Attempt] = {}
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
        for test in plan.tests:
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
        self.attempts[test], self.owners[test] = attempt, index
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

    def abandon(self, index: int, attempt: Attempt) -> None:
        """End an entry that pytest never got to, blaming each of its files, or what is left of its tests."""
        paths = dict.fromkeys(map(path_of, targets_of(self.open[index])))
        why, cause = attempt.report, attempt.report.cause or "unknown"
        blamed = tuple(failure(path, *attempt.errors, details=why.details, cause=cause) for path in paths)
        plan = self._plans.get(index, Planned(index=index))
        tests = tuple(test for test in plan.tests if test not in self._awaited[index])
        self._plans[index] = Planned(index=index, tests=tests, uncollected=plan.uncollected + blamed)
        self._close(index)

    def retract(self, index: int, message: str) -> None:
        """Turn a closed entry into an error unless it fails, so that it cannot count as evidence."""
        self._retractions[index] = message
        self._sum_up(index)

    def fails_an_entry(self, test: str) -> bool:
        """Say whether the test failed, and some entry holds it that has no waiver for that."""
        return any(self._report(test, self._entries[i]).outcome == "failed" for i in self._holders[test])

    def amend(self, attempts: Sequence[Attempt]) -> None:
        """Replace what tests of closed entries did, and report those entries again."""
        self.attempts.update({attempt.report.id: attempt for attempt in attempts})
        for index in {index for attempt in attempts for index in self._holders[attempt.report.id]}:
            self._sum_up(index)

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
        tests = [judge(attempt, entry) for attempt in plan.uncollected]
        tests += [self._report(test, entry) for test in plan.tests]
        self._publish(index, entry_report(entry, tests, error=plan.error or self._retractions.get(index)))

    def _report(self, test: str, entry: EntrySpec) -> TestReport:
        if waived := waived_unrun(test, entry):
            return waived
        attempt = self.attempts.get(test) or failure(
            test, "Timeout: no time was left to run it", cause="timeout"
        )
        return judge(attempt, entry)
