"""Runs of entries with `repeat` above 1: combines the rounds into one report."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace

from ..protocol.outcomes import entry_report, skipped_by_waiver
from ..protocol.spec_and_report import EntryReport, EntrySpec, TestReport
from .reporter import Reporter

_WORST_FIRST = ("failed", "waived", "flaky", "skipped", "passed")


class RepeatedEntries:
    """Reports an entry only after a failure or its last round, so a stopped job shows no early pass."""

    def __init__(self, entries: Sequence[EntrySpec], reporter: Reporter):
        self._entries = entries
        self._reporter = reporter
        self._reports: dict[int, dict[int, EntryReport]] = defaultdict(dict)

    def wants_more(self, index: int) -> bool:
        entry, reports = self._entries[index], self._reports[index]
        if not reports:
            return True
        return len(reports) < entry.repeat and not all(
            skipped_by_waiver(t.id, entry) for t in reports[0].tests
        )

    def record(self, number: int, index: int, report: EntryReport) -> None:
        """Set the report of the entry at `index` for the round `number`, counted from 0."""
        self._reports[index][number] = report
        reports = list(self._reports[index].values())
        if not self.wants_more(index) or any(report.outcome == "failed" for report in reports):
            self._reporter.record(index, _sum_of(self._entries[index], reports))


def _sum_of(entry: EntrySpec, rounds: Sequence[EntryReport]) -> EntryReport:
    runs = defaultdict(list)
    for report in rounds:
        for test in report.tests:
            runs[test.id].append(test)
    tests = [skipped_by_waiver(test, entry) or _worst_of(reports) for test, reports in runs.items()]
    error = next((report.message for report in rounds if report.outcome == "error"), None)
    return entry_report(entry, tests, error=error)


def _worst_of(runs: Sequence[TestReport]) -> TestReport:
    worst = min(runs, key=lambda run: _WORST_FIRST.index(run.outcome))
    message = worst.message
    if failures := sum(run.outcome == "failed" for run in runs):
        message = f"{message} (failed {failures} of {len(runs)})"
    seconds = round(sum(run.seconds for run in runs), 3)
    return replace(worst, message=message, seconds=seconds, attempts=len(runs))
