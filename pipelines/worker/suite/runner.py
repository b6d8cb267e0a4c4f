"""Runs every entry of a job to an outcome, in as few pytest processes as will do."""

import functools
import posixpath
from collections.abc import Callable, Hashable

from ..commands import Commands
from ..matching import path_of
from ..messages import Request
from ..options import targets_of
from ..protocol import EntrySpec, JobSpec
from ..reporter import Reporter
from ..verdicts import entry_report, failure
from ..workspace import Workspace
from .batches import Batch, Batcher
from .ledger import Ledger
from .process import PytestProcess
from .retries import Retries
from .rounds import Rounds


class SuiteRunner:
    def __init__(self, spec: JobSpec, workspace: Workspace, commands: Commands, reporter: Reporter):
        self._spec = spec
        self._workspace = workspace
        self._commands = commands
        self._reporter = reporter
        self._tests_root = posixpath.normpath(spec.tests_root)
        self._batcher = Batcher(workspace.checkout, self._tests_root)
        self._retries = Retries(spec, commands.log, self._replay)

    def run(self) -> None:
        runnable = []
        for index, entry in enumerate(self._spec.entries):
            if obstacle := self._batcher.obstacle(entry):
                self._commands.log.say(f"{entry.text}: {obstacle}")
                self._reporter.record(index, entry_report(entry, [], error=obstacle))
            else:
                runnable.append((index, entry))
        for batch in self._batcher.batches(runnable):
            if self._spec.entries[batch.indexes[0]].repeat > 1:
                self._run_rounds(batch)
            else:
                ledger = Ledger(self._spec.entries, batch.indexes, self._reporter.record)
                self._run_group(batch, ledger, list(batch.indexes))
        if self._spec.retry_seconds > 0 and self._reporter.failed:
            # However the retries end, even with the worker's death, the failures are on disk.
            self._reporter.write()
            self._retries.run()

    def _run_rounds(self, batch: Batch) -> None:
        rounds = Rounds(self._spec.entries, self._reporter)
        number = 0
        while indexes := list(filter(rounds.wants_more, batch.indexes)):
            self._commands.log.say(f"Round {number + 1} of {self._spec.entries[indexes[0]].repeat}")
            ledger = Ledger(self._spec.entries, indexes, functools.partial(rounds.record, number))
            self._run_group(batch, ledger, indexes)
            number += 1

    def _replay(self, request: Request, ledger: Ledger, deadline: float) -> None:
        PytestProcess(request, ledger, self._commands, self._reporter).run(self._workspace, deadline)

    def _run_group(self, batch: Batch, ledger: Ledger, indexes: list[int]) -> None:
        """Start processes for as long as each gets somewhere; when one does not, part the entries."""
        while indexes := [index for index in indexes if index in ledger.open]:
            progress, closed = ledger.progress, len(ledger.closed)
            request = self._request(batch, ledger, indexes)
            process = PytestProcess(request, ledger, self._commands, self._reporter)
            unexplained = process.run(self._workspace)
            if all(a.entry.repeat <= 1 and not a.entry.probe for a in request.assignments):
                self._retries.note(request, ledger, list(ledger.attempts)[len(request.done) :])
            if ledger.progress > progress:
                if unexplained:
                    for index in ledger.closed[closed:]:
                        ledger.retract(index, unexplained.report.message)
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
            tests_root=self._tests_root,
            working_tree=self._workspace.working_tree,
            set_up_at=self._workspace.created_at if self._spec.setup else None,
            arguments=batch.arguments,
            assignments=ledger.assignments(indexes),
            done=tuple(ledger.attempts),
            fatal=tuple(ledger.fatal),
            may_defer=len(self._part(indexes, _paths)) > 1,
            detailed_log=self._spec.detailed_log,
        )


def _paths(entry: EntrySpec) -> frozenset[str]:
    return frozenset(map(path_of, targets_of(entry)))
