"""Runs every entry of a job to an outcome, in as few pytest processes as will do."""

import functools
import posixpath
from collections.abc import Callable, Hashable, Sequence

from ..protocol.entry_options import lineage, targets_of
from ..protocol.matching import path_of
from ..protocol.model import EntrySpec, JobSpec
from ..protocol.outcomes import entry_report
from ..protocol.pytest_messages import Request
from ..workspace.clean_checkout import CleanCheckout
from ..workspace.commands import Commands
from ..workspace.folder import Workspace
from .base_trial import try_as_often
from .batches import Batch, Batcher
from .ledger import Ledger
from .process import PytestProcess
from .replays import Replays
from .reporter import Reporter
from .retries import Retries
from .rounds import Rounds
from .trials import Trials


class SuiteRunner:
    def __init__(
        self,
        spec: JobSpec,
        workspace: Workspace,
        checkout: CleanCheckout,
        commands: Commands,
        reporter: Reporter,
    ):
        self._spec = spec
        self._workspace = workspace
        self._checkout = checkout
        self._commands = commands
        self._reporter = reporter
        self._tests_root = posixpath.normpath(spec.tests_root)
        self._batcher = Batcher(workspace.checkout, self._tests_root)
        self._trials = Trials(spec)
        self._replays = Replays(spec.entries, checkout, commands.log, self._replay)
        self._stop_after: tuple[str, ...] | None = None

    def run(self) -> None:
        """Give every test its first try."""
        runnable = []
        for index, entry in enumerate(self._spec.entries):
            if obstacle := self._batcher.obstacle(entry):
                self._commands.log.say(f"{entry.text}: {obstacle}")
                self._reporter.record(index, entry_report(entry, [], error=obstacle))
            else:
                runnable.append((index, entry))
        batches = self._batcher.batches(runnable)
        needed = self._needed(batches) if self._spec.is_base_trial else batches
        for batch in needed:
            if self._spec.is_base_trial and batch is needed[-1]:
                self._stop_after = self._spec.stop_after
            if self._spec.entries[batch.indexes[0]].repeat > 1:
                self._run_rounds(batch)
            else:
                ledger = Ledger(
                    self._spec.entries, batch.indexes, self._reporter.record, self._trials.first_try
                )
                self._run_group(batch, ledger, list(batch.indexes))
        for index in (index for batch in batches[len(needed) :] for index in batch.indexes):
            self._reporter.record(index, entry_report(self._spec.entries[index], []))

    def retry(self, *, job_deadline: float) -> None:
        """Try failed tests again; on the merge base, the tests that failed with the change."""
        if self._spec.is_base_trial or self._reporter.failed:
            # However the retries end, even with the worker's death, the first tries are on disk.
            self._reporter.write()
        if self._spec.is_base_trial:
            try_as_often(self._spec.compared, self._replays, job_deadline)
        elif self._reporter.failed:
            Retries(self._trials, self._replays, self._trials.deadline(job_deadline)).run()

    def _needed(self, batches: Sequence[Batch]) -> Sequence[Batch]:
        """Give the batches up to the last one that may hold a test that the merge base is asked about."""
        asked = {path_of(name) for name in (*self._spec.stop_after, *(t.id for t in self._spec.compared))}
        holders = {holder for path in asked for holder in lineage(path)}
        end = 0
        for number, batch in enumerate(batches, 1):
            paths = (path for index in batch.indexes for path in _paths(self._spec.entries[index]))
            if any(path in holders or not asked.isdisjoint(lineage(path)) for path in paths):
                end = number
        return batches[:end]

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
            after_leftovers = bool(self._replays.processes) and not self._checkout.is_clean()
            unexplained = process.run(self._workspace)
            if all(a.entry.repeat <= 1 and not a.entry.probe for a in request.assignments):
                self._replays.note(request, ledger, process.collected, after_leftovers=after_leftovers)
            if ledger.progress > progress:
                if unexplained:
                    # pytest's verdict is on its whole session, so it spoils each entry that took part.
                    planned = [index for index in indexes if ledger.is_planned(index)]
                    for index in planned if process.finished else ledger.closed[closed:]:
                        ledger.retract(index, unexplained.report.message)
                continue
            # Before pytest has started, only the folders' conftest files can tell one entry from another.
            groups = self._part(indexes, self._batcher.folders)
            if len(groups) == 1 and process.started:
                groups = self._part(indexes, _paths)
            if len(groups) == 1:
                message = (
                    unexplained.report.message if unexplained else "pytest ended without running the tests"
                )
                for index in indexes:
                    ledger.retract(index, message)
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
            stop_after=self._stop_after,
            detailed_log=self._spec.detailed_log,
        )


def _paths(entry: EntrySpec) -> frozenset[str]:
    return frozenset(map(path_of, targets_of(entry)))
