"""Keeps a job's report on disk close to what the job has proven."""

import dataclasses
import json
import platform
import time
from pathlib import Path
from typing import Any

from .codec import MAX_REPORT_BYTES, write_atomically, write_report
from .junit import junit_xml
from .protocol import JUNIT_FILE, EntryReport, JobReport, JobSpec, Machine, TestReport

# Each write costs as much as the report is long, so the pause grows with it and keeps the sum linear.
_PAUSE_PER_WRITE_TIME = 20
_MIN_PAUSE_SECONDS = 0.1
# Past this, tracebacks are left to the log, so that a flood of failures still gives a readable report.
_DETAILS_BYTES = MAX_REPORT_BYTES // 4


class Reporter:
    def __init__(self, spec: JobSpec, output: Path):
        self._stage = spec.stage
        self._output = output
        self._started = time.monotonic()
        self._report = JobReport(job=spec.id, commit=spec.commit, machine=Machine(node=platform.node()))
        self._entries: dict[int, EntryReport] = {}
        self._details_left = _DETAILS_BYTES
        self._stale = True
        self._next_write = 0.0

    @property
    def failed(self) -> bool:
        return any(entry.outcome == "failed" for entry in self._entries.values())

    def update(self, **fields: Any) -> None:
        self._report = dataclasses.replace(self._report, **fields)
        self._stale = True

    def describe_machine(self, **fields: Any) -> None:
        self.update(machine=dataclasses.replace(self._report.machine, **fields))

    def record(self, index: int, entry: EntryReport) -> None:
        """Set the report of the spec's entry at `index`."""
        self._entries[index] = dataclasses.replace(entry, tests=tuple(map(self._within_budget, entry.tests)))
        self._stale = True

    def retract(self, index: int, message: str) -> None:
        """Turn an entry into an error unless it failed, so that it cannot count as evidence."""
        entry = self._entries[index]
        if entry.outcome not in ("failed", "error"):
            self._entries[index] = dataclasses.replace(entry, outcome="error", message=message)
            self._stale = True

    def write_if_due(self) -> None:
        if self._stale and time.monotonic() >= self._next_write:
            self._write()

    def finish(self) -> None:
        tests: dict[tuple[str, str], TestReport] = {}
        for _, entry in sorted(self._entries.items()):
            tests.update({(test.id, test.outcome): test for test in entry.tests})
            if entry.outcome == "error":
                tests[entry.entry, "error"] = TestReport(
                    id=entry.entry, outcome="failed", message=entry.message
                )
        if self._report.error:
            tests[self._stage, "error"] = TestReport(
                id=self._stage, outcome="failed", message=self._report.error
            )
        self.update(complete=self._report.error is None)
        self._write()
        write_atomically(self._output / JUNIT_FILE, junit_xml({self._stage: list(tests.values())}))

    def _write(self) -> None:
        began = time.monotonic()
        entries = tuple(entry for _, entry in sorted(self._entries.items()))
        self.update(entries=entries, seconds=round(began - self._started, 3))
        write_report(self._output, self._report)
        self._stale = False
        ended = time.monotonic()
        self._next_write = ended + max(_MIN_PAUSE_SECONDS, _PAUSE_PER_WRITE_TIME * (ended - began))

    def _within_budget(self, test: TestReport) -> TestReport:
        if not test.details:
            return test
        self._details_left -= len(json.dumps(test.details))
        return test if self._details_left >= 0 else dataclasses.replace(test, details="")
