"""Runs all of a job's entries, in as few pytest processes as possible."""

import functools
import math
import posixpath
import time
from collections.abc import Callable, Hashable, Mapping, Sequence
from dataclasses import replace

from ..observing.recorder import EntryFiles, InputRecorder
from ..protocol.entry_options import parse_options, roots_of, targets_of, with_parents
from ..protocol.matching import path_of
from ..protocol.outcomes import Attempt, entry_report
from ..protocol.pytest_messages import PytestRequest
from ..protocol.schedules import write_schedule
from ..protocol.spec_and_report import EntrySpec, JobSpec
from ..protocol.tests_root import repository_path
from ..workspace.clean_checkout import CleanCheckout
from ..workspace.command_runner import CommandRunner
from ..workspace.folder import Workspace
from .batch_state import BatchState
from .batches import Batch, Batcher
from .flake_rules import FlakeRules
from .merge_base_retries import retry_on_merge_base
from .pytest_process import PytestProcess
from .repeats import RepeatedEntries
from .reporter import Reporter
from .retry_policy import RetryPolicy
from .retry_runner import RecordedProcess, RetryRunner

_NOTHING_RAN = "pytest ended without running the tests"
# Each failure carries its process's schedule into later jobs' specs, until that takes this much room.
_SCHEDULES_BYTES = 2**18


class SuiteRunner:
    def __init__(
        self,
        spec: JobSpec,
        workspace: Workspace,
        checkout: CleanCheckout,
        commands: CommandRunner,
        reporter: Reporter,
        recorder: InputRecorder,
        committed: Sequence[str],
    ):
        self._workspace = workspace
        self._checkout = checkout
        self._commands = commands
        self._reporter = reporter
        self._recorder = recorder
        self._tests_root = posixpath.normpath(spec.tests_root)
        self._batcher = Batcher(workspace.checkout, self._tests_root, spec.args, committed)
        self._spec = replace(spec, entries=tuple(map(self._batcher.narrowed, spec.entries)))
        self._flake_rules = FlakeRules(spec)
        self._processes: list[RecordedProcess] = []
        self._stop_after: tuple[str, ...] | None = None
        self._retry_seconds = 0.0

    def run(self) -> None:
        """Run every test once."""
        runnable = []
        for index, entry in enumerate(self._spec.entries):
            if obstacle := self._batcher.obstacle(entry):
                self._commands.log.say(f"{entry.text}: {obstacle}")
                self._reporter.record(index, entry_report(entry, [], error=obstacle))
            else:
                runnable.append((index, entry))
        batches = self._batcher.batches(runnable)
        needed = self._needed_on_merge_base(batches) if self._spec.is_base_trial else batches
        for batch in needed:
            if self._spec.is_base_trial and batch is needed[-1]:
                self._stop_after = self._spec.stop_after
            if self._spec.entries[batch.indexes[0]].repeat > 1:
                self._run_rounds(batch)
            else:
                review = self._flake_rules.resume_earlier_failure
                state = BatchState(self._spec.entries, batch.indexes, self._reporter.record, review)
                self._run_group(batch, state, list(batch.indexes))
            if self._spec.entries[batch.indexes[0]].audited and batch is not needed[-1]:
                self._checkout.restore()
        for index in (index for batch in batches[len(needed) :] for index in batch.indexes):
            self._reporter.record(index, entry_report(self._spec.entries[index], []))

    def retry(self, *, job_deadline: float) -> None:
        """Retry the failed tests. On the merge base, retry the tests that failed with the change."""
        on_merge_base = self._spec.is_base_trial
        if not (on_merge_base or self._reporter.failed):
            return
        # Save the first results now, in case the worker dies during the retries.
        self._reporter.write()
        deadline = job_deadline if on_merge_base else self._flake_rules.deadline(job_deadline)
        runner = RetryRunner(self._processes, self._checkout, self._commands.log, self._run_retry, deadline)
        if on_merge_base:
            retry_on_merge_base(self._spec.compared, runner)
        else:
            RetryPolicy(self._flake_rules, runner).run()

    def _needed_on_merge_base(self, batches: Sequence[Batch]) -> Sequence[Batch]:
        """Return the batches up to the last one that may contain a test from `compared` or `stop_after`."""
        asked = {path_of(name) for name in (*self._spec.stop_after, *(t.id for t in self._spec.compared))}
        holders = {holder for path in asked for holder in with_parents(path)}
        end = 0
        for number, batch in enumerate(batches, 1):
            paths = (path for index in batch.indexes for path in _paths(self._spec.entries[index]))
            if any(path in holders or not asked.isdisjoint(with_parents(path)) for path in paths):
                end = number
        return batches[:end]

    def _run_rounds(self, batch: Batch) -> None:
        rounds = RepeatedEntries(self._spec.entries, self._reporter)
        number = 0
        while indexes := list(filter(rounds.wants_more, batch.indexes)):
            self._commands.log.say(f"Round {number + 1} of {self._spec.entries[indexes[0]].repeat}")
            state = BatchState(self._spec.entries, indexes, functools.partial(rounds.record, number))
            self._run_group(batch, state, indexes)
            number += 1

    def _run_retry(self, request: PytestRequest, state: BatchState, deadline: float) -> None:
        began = time.monotonic()
        try:
            # A retry that passes reads more than the failure did. No other entry's result rests on it.
            failed = [one.index for one in request.assignments if self._reporter.has_failed(one.index)]
            process = PytestProcess(request, state, self._commands, self._reporter)
            self._run_observed(
                process, state, failed, checkout_is_clean=self._checkout.is_clean(), deadline=deadline
            )
        finally:
            self._retry_seconds += time.monotonic() - began
            self._reporter.update(retry_seconds=round(self._retry_seconds, 3))

    def _run_group(self, batch: Batch, state: BatchState, indexes: list[int]) -> None:
        """Start pytest until all entries have ended. If a process makes no progress, split the entries."""
        while indexes := [index for index in indexes if index in state.open]:
            progress, open_before = state.progress, set(state.open)
            request = self._request(batch, state, indexes)
            process = PytestProcess(request, state, self._commands, self._reporter)
            checkout_was_dirty = bool(self._processes) and not self._checkout.is_clean()
            unexplained = self._run_observed(
                process, state, indexes, checkout_is_clean=not checkout_was_dirty
            )
            ended = list(state.attempts)[len(request.done) :]
            workers = {test: worker for test, worker in process.workers.items() if test in state.attempts}
            tests = [*(test for test in ended if test not in workers), *workers]
            if tests and all(a.entry.repeat <= 1 and not a.entry.probe for a in request.assignments):
                recorded = RecordedProcess(
                    request, state, tests, process.collected, checkout_was_dirty, workers
                )
                self._processes.append(recorded)
                _keep_schedule(state, workers)
            if state.progress > progress:
                if unexplained:
                    # The whole pytest session failed, so every entry that took part is an error.
                    planned = [index for index in indexes if index in state.plans]
                    for index in (
                        planned if process.reached_all_entries else open_before.difference(state.open)
                    ):
                        state.fail_entry(index, unexplained.report.message)
                continue
            # If pytest died during start-up, the cause is a conftest file, so split by folder first.
            groups = self._split(indexes, self._batcher.folders)
            if len(groups) == 1 and process.started:
                groups = self._split(indexes, _paths)
            if len(groups) == 1:
                for index in indexes:
                    state.fail_entry(index, unexplained.report.message if unexplained else _NOTHING_RAN)
                return
            for group in groups:
                self._run_group(batch, state, group)

    def _run_observed(
        self,
        process: PytestProcess,
        state: BatchState,
        indexes: Sequence[int],
        *,
        checkout_is_clean: bool,
        deadline: float = math.inf,
    ) -> Attempt | None:
        """Run a process, and record what it read for these entries."""
        audited = any(self._spec.entries[index].audited for index in indexes)
        self._recorder.begin_pytest(indexes, checkout_is_clean=checkout_is_clean, audited=audited)
        try:
            return process.run(self._workspace, deadline)
        finally:
            self._recorder.end_pytest({index: self._files_of(index, process, state) for index in indexes})

    def _files_of(self, index: int, process: PytestProcess, state: BatchState) -> EntryFiles:
        entry, plan = self._spec.entries[index], state.plans.get(index)
        paths = {path_of(target) for target in targets_of(entry)}
        folders = {path for path in paths if (self._workspace.checkout / self._in_repository(path)).is_dir()}
        ignored = parse_options(entry).ignore
        # A file that has no test now, or whose tests are all deselected, may get some.
        found = (
            path for path in process.collected if folders and path.endswith(".py") and path not in ignored
        )
        files = {
            *(paths - folders),
            *(path for path in found if not folders.isdisjoint(with_parents(path))),
            *map(path_of, plan.tests if plan else ()),
        }
        others = (path for path in process.collected if path.endswith(".py"))
        return EntryFiles(
            test_files=list(map(self._in_repository, files)),
            searched=list(map(self._in_repository, folders)),
            conftest_folders=[
                self._in_repository(root)
                for root in roots_of(entry)
                if entry.within and not root.endswith(".py")
            ],
            is_rest=entry.rest is not None,
            others=list(map(self._in_repository, others)) if self._reporter.has_failed(index) else (),
        )

    def _in_repository(self, path: str) -> str:
        return posixpath.normpath(f"/{repository_path(self._tests_root, path)}")[1:]

    def _split(self, indexes: list[int], key: Callable[[EntrySpec], Hashable]) -> list[list[int]]:
        groups: dict[Hashable, list[int]] = {}
        for index in indexes:
            groups.setdefault(key(self._spec.entries[index]), []).append(index)
        return list(groups.values())

    def _request(self, batch: Batch, state: BatchState, indexes: list[int]) -> PytestRequest:
        return PytestRequest(
            tests_root=self._tests_root,
            working_tree=self._workspace.working_tree,
            set_up_at=self._workspace.created_at if self._spec.setup else None,
            observations=str(self._workspace.observations),
            arguments=batch.arguments,
            assignments=state.assignments(indexes),
            done=tuple(state.attempts),
            fatal=tuple(state.fatal),
            may_defer=len(self._split(indexes, _paths)) > 1,
            stop_after=self._stop_after,
            detailed_log=self._spec.detailed_log,
            schedule=self._schedule_to_repeat(batch),
        )

    def _schedule_to_repeat(self, batch: Batch) -> str:
        """Return how xdist ran the batch's failures: with the change, or in an earlier job."""
        paths = {path for index in batch.indexes for path in _paths(self._spec.entries[index])}
        failures = (*self._spec.compared, *self._spec.earlier_failures)
        schedules = (t.trial.schedule for t in failures if not paths.isdisjoint(with_parents(t.id)))
        return " ".join(dict.fromkeys(filter(None, schedules)))


def _keep_schedule(state: BatchState, workers: Mapping[str, int]) -> None:
    if failures := [test for test in workers if state.attempts[test].errors]:
        schedule = write_schedule(workers)
        state.set_schedule(failures[: 1 + _SCHEDULES_BYTES // len(schedule)], schedule)


def _paths(entry: EntrySpec) -> frozenset[str]:
    return frozenset(roots_of(entry))
