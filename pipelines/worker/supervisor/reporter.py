"""Rewrites the job's report as results come in, with secrets redacted, and writes the JUnit file."""

import dataclasses
import json
import platform
import time
from collections.abc import Collection, Mapping
from pathlib import Path
from typing import Any

from ..atomic_write import write_atomically
from ..protocol.codec import MAX_REPORT_BYTES, write_report
from ..protocol.input_records import InputRecord
from ..protocol.junit_writer import junit_xml
from ..protocol.spec_and_report import JUNIT_FILE, EntryReport, JobReport, JobSpec, Machine, TestReport
from ..redaction import job_redactor

# Pause for 20 times as long as the last write took, so that writing a large report stays cheap.
_PAUSE_PER_WRITE_TIME = 20
_MIN_PAUSE_SECONDS = 0.1
# After 16 MiB of tracebacks, further ones are only in the log, so the report stays under its size limit.
_DETAILS_BYTES = MAX_REPORT_BYTES // 4


class Reporter:
    def __init__(self, spec: JobSpec, output: Path):
        self._stage = spec.stage
        self._output = output
        self._redactor = job_redactor()
        self._started = time.monotonic()
        self._report = JobReport(job=spec.id, commit=spec.commit, machine=Machine(node=platform.node()))
        self._entries: dict[int, EntryReport] = {}
        self._records: dict[str, InputRecord] = {}
        # The ids of each entry's records, the entries that will get more, and what stands in until then.
        self._inputs: dict[int, tuple[str, ...]] = {}
        self._awaiting_inputs: set[int] = set()
        self._assumed: tuple[str, ...] = ()
        self._details_left = _DETAILS_BYTES
        self._stale = True
        self._next_write = 0.0

    @property
    def failed(self) -> bool:
        return any(entry.outcome == "failed" for entry in self._entries.values())

    def has_failed(self, index: int) -> bool:
        return index in self._entries and self._entries[index].outcome == "failed"

    def update(self, **fields: Any) -> None:
        self._report = self._redactor.report(dataclasses.replace(self._report, **fields))
        self._stale = True

    def describe_machine(self, **fields: Any) -> None:
        self.update(machine=dataclasses.replace(self._report.machine, **fields))

    def record(self, index: int, entry: EntryReport) -> None:
        """Set the report of the spec's entry at `index`."""
        if earlier := self._entries.get(index):
            self._details_left += sum(map(_details_size, earlier.tests))
        entry = self._redactor.report(entry)
        self._entries[index] = dataclasses.replace(entry, tests=tuple(map(self._within_budget, entry.tests)))
        self._stale = True

    def assume_inputs(self, key: str, records: Mapping[str, InputRecord]) -> None:
        self._records |= records
        self._assumed = (key,)

    def await_inputs(self, indexes: Collection[int]) -> None:
        self._awaiting_inputs.update(indexes)

    def add_inputs(self, inputs: Mapping[int, tuple[str, ...]], records: Mapping[str, InputRecord]) -> None:
        self._records |= records
        for index, keys in inputs.items():
            self._inputs[index] = tuple(dict.fromkeys((*self._inputs.get(index, ()), *keys)))
        self._awaiting_inputs.difference_update(inputs)
        self._stale = True

    def write_if_due(self) -> None:
        if self._stale and time.monotonic() >= self._next_write:
            self.write()

    def finish(self) -> None:
        self.update(complete=self._report.error is None)
        self.write()
        entries = [entry for _, entry in sorted(self._entries.items())]
        # A test that is in two entries is listed once, unless a waiver gives it two outcomes.
        tests = list({(test.id, test.outcome): test for entry in entries for test in entry.tests}.values())
        errors = [(entry.entry, entry.message) for entry in entries if entry.outcome == "error"]
        if self._report.error:
            errors.append((self._stage, self._report.error))
        tests += [TestReport(id=name, outcome="failed", message=message) for name, message in errors]
        cases = [dataclasses.replace(test, id=self._redactor.text(test.id)) for test in tests]
        write_atomically(self._output / JUNIT_FILE, junit_xml({self._stage: cases}))

    def write(self) -> None:
        began = time.monotonic()
        entries = tuple(self._with_inputs(index) for index in sorted(self._entries))
        records = tuple(self._records.values())
        seconds = round(began - self._started, 3)
        write_report(
            self._output, dataclasses.replace(self._report, entries=entries, records=records, seconds=seconds)
        )
        self._stale = False
        ended = time.monotonic()
        self._next_write = ended + max(_MIN_PAUSE_SECONDS, _PAUSE_PER_WRITE_TIME * (ended - began))

    def _with_inputs(self, index: int) -> EntryReport:
        is_known = index in self._inputs and index not in self._awaiting_inputs
        return dataclasses.replace(
            self._entries[index], inputs=self._inputs[index] if is_known else self._assumed
        )

    def _within_budget(self, test: TestReport) -> TestReport:
        size = _details_size(test)
        if size > self._details_left:
            return dataclasses.replace(test, details="")
        self._details_left -= size
        return test


def _details_size(test: TestReport) -> int:
    return len(json.dumps(test.details)) if test.details else 0
