"""Runs every entry of a job to an outcome, in as few pytest processes as will do."""

import os
from collections.abc import Callable, Hashable
from pathlib import Path

from ..commands import Commands
from ..messages import Request
from ..options import path_of, targets_of
from ..protocol import EntrySpec, JobSpec
from ..reporter import Reporter
from ..verdicts import entry_report, failure
from ..workspace import Workspace
from .batches import Batch, Batcher
from .ledger import Ledger
from .process import PytestProcess


class SuiteRunner:
    def __init__(self, spec: JobSpec, workspace: Workspace, commands: Commands, reporter: Reporter):
        self._spec = spec
        self._workspace = workspace
        self._commands = commands
        self._reporter = reporter
        self._tests_root = Path(os.path.normpath(workspace.checkout / spec.tests_root))
        self._batcher = Batcher(workspace.checkout, self._tests_root)

    def run(self) -> None:
        runnable = []
        for index, entry in enumerate(self._spec.entries):
            if obstacle := self._batcher.obstacle(entry):
                self._commands.log.say(f"{entry.text}: {obstacle}")
                self._reporter.record(index, entry_report(entry, [], error=obstacle))
            else:
                runnable.append((index, entry))
        for batch in self._batcher.batches(runnable):
            self._run_group(
                batch, Ledger(self._spec.entries, batch.indexes, self._reporter), list(batch.indexes)
            )

    def _run_group(self, batch: Batch, ledger: Ledger, indexes: list[int]) -> None:
        """Start processes for as long as each gets somewhere; when one does not, part the entries."""
        while indexes := [index for index in indexes if index in ledger.open]:
            progress, closed = ledger.progress, len(ledger.closed)
            process = PytestProcess(
                self._request(batch, ledger, indexes), ledger, self._commands, self._reporter
            )
            unexplained = process.run(self._workspace)
            if ledger.progress > progress:
                if unexplained:
                    for index in ledger.closed[closed:]:
                        self._reporter.retract(index, unexplained.report.message)
                continue
            # Before pytest has started, only the folders' conftest files can tell one entry from another.
            groups = self._part(indexes, self._batcher.folders)
            if len(groups) == 1 and process.started:
                groups = self._part(indexes, _paths)
            if len(groups) == 1:
                for index in indexes:
                    ledger.abandon(
                        index, unexplained or failure("", "pytest ended without running the tests")
                    )
                return
            for group in groups:
                self._run_group(batch, ledger, group)

    def _part(self, indexes: list[int], key: Callable[[EntrySpec], Hashable]) -> list[list[int]]:
        groups: dict[Hashable, list[int]] = {}
        for index in indexes:
            groups.setdefault(key(self._spec.entries[index]), []).append(index)
        return list(groups.values())

    def _request(self, batch: Batch, ledger: Ledger, indexes: list[int]) -> Request:
        return Request(
            tests_root=str(self._tests_root),
            import_roots=tuple(self._workspace.import_roots()),
            arguments=batch.arguments,
            assignments=ledger.assignments(indexes),
            done=tuple(ledger.attempts),
            fatal=tuple(ledger.fatal),
            may_defer=len(self._part(indexes, _paths)) > 1,
            detailed_log=self._spec.detailed_log,
        )


def _paths(entry: EntrySpec) -> frozenset[str]:
    return frozenset(map(path_of, targets_of(entry)))
