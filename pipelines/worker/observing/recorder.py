"""Records what each entry of a job reads, and adds the records to the job's report."""

import os
import sys
from collections.abc import Collection, Mapping
from dataclasses import dataclass
from pathlib import Path, PurePosixPath
from typing import Any

from ..protocol.codec import read_report
from ..protocol.input_records import InputRecord, record_id
from ..protocol.spec_and_report import JobSpec
from ..protocol.variables import variable_digests
from ..supervisor.reporter import Reporter
from ..workspace.folder import START_SCRIPT, Workspace
from .artifacts import Artifacts, Build
from .checkout_paths import CheckoutPaths
from .file_watcher import FileWatcher
from .in_process import paths
from .outside_files import OutsideFiles
from .process_inputs import JobFiles, LogLine, ProcessInputs
from .record_chain import RecordChain


@dataclass(frozen=True, kw_only=True)
class EntryFiles:
    """An entry's part in one pytest process. Paths start at the repository's root."""

    test_files: Collection[str]
    # The folders in which pytest searched for its tests.
    searched: Collection[str]
    is_rest: bool
    # The folders from which pytest loaded every conftest file. A new one there can affect any test.
    conftest_folders: Collection[str]
    # A failure may come from any other test file of the process.
    others: Collection[str] = ()


class InputRecorder:
    """Create it once the workspace exists, and call `watch` whenever the checkout is new."""

    def __init__(self, spec: JobSpec, workspace: Workspace, output: Path, reporter: Reporter):
        self._spec, self._workspace, self._output, self._reporter = spec, workspace, output, reporter
        self._folder = workspace.observations
        (self._folder / paths.MARKS).mkdir(parents=True)
        self._log = self._folder / paths.LOG
        self._log.touch()
        self._log_position = 0
        self._switch(paths.WATCH_OUTSIDE, spec.watch_outside)
        self._switch(paths.MONITOR_CALLS, spec.checks_rules and spec.run is None)
        self._watcher = FileWatcher(str(self._folder / paths.MARKS))
        own = (
            workspace.folder,
            output.parent,
            START_SCRIPT.parent,
            Path(spec.compile_cache or output).parent,
        )
        self._outside = OutsideFiles(
            spec,
            own,
            started=workspace.created_at,
            search_path=os.pathsep.join([str(workspace.folder / "env/bin"), workspace.environment()["PATH"]]),
        )
        self._data_folders = list(self._outside.data_folders({**os.environ, **spec.env}))
        self._files: JobFiles | None = None
        self._own_reads: list[LogLine] = []

        environment = variable_digests(os.environ) if spec.variables is None else spec.variables
        root = InputRecord(platform=spec.platform, environment=environment, artifacts=spec.artifacts)
        self._root = record_id(root)
        self._records = {self._root: root}
        self._chain = self._after_set_up = RecordChain(self._records, self._root)
        unfinished = InputRecord(parent=self._root, incomplete="its job ended early")
        reporter.assume_inputs(self._chain.keep(unfinished), self._records)
        sys.addaudithook(self._audit)

    def watch(self) -> None:
        """Start watching a checkout that has the commit's files and the builds' artifacts."""
        self._files = None
        checkout = CheckoutPaths(self._workspace.checkout)
        for folder in (
            *map(checkout.absolute, (*checkout.folders, *checkout.git_folders)),
            *self._data_folders,
        ):
            self._watcher.watch(folder)
        artifacts = Artifacts(checkout, self._builds())
        self._watcher.take()
        self._files = JobFiles(checkout, self._outside, artifacts)
        self._chain = self._after_set_up = RecordChain(self._records, self._root)
        if self._spec.nodes > 1:
            self._chain.flag("incomplete", "it ran on several nodes")

    def end_command(self, script: str, name: str) -> None:
        """Record a set-up or a stage's command. What it read counts for all that follows."""
        process = self._new_process(is_command=True)
        # This comes first, so that the record names the script and not a program that it starts.
        process.note_program(name)
        self._read_into(process)
        process.use_named_files(script)
        for path, state in process.ending().outside.items():
            self._chain.add_outside(path, state)

    def report_command(self) -> None:
        """Give the job's one entry all that has been read."""
        head, *builds = self._chain.link()
        if not self._spec.artifacts:
            # Other programs are spared from new test files. A check, such as a lint, may be looking for them.
            head = self._chain.keep(InputRecord(parent=head, searched=("",), patterns=paths.TEST_FILE_NAMES))
        self._reporter.add_inputs({0: (head, *builds)}, self._records)

    def begin_pytest(self, indexes: Collection[int], *, checkout_is_clean: bool, audited: bool) -> None:
        """A process depends on what earlier ones read only if they have left something behind."""
        if self._chain is self._after_set_up:
            # Since the set-up, the worker has looked for pytest's configuration.
            self._read_into(self._new_process(is_command=True))
        if checkout_is_clean or self._chain is self._after_set_up:
            self._chain = self._after_set_up.branch()
        self._reporter.await_inputs(indexes)
        self._switch(paths.PROFILE_CALLS, self._spec.checks_rules and audited)

    def end_pytest(self, entries: Mapping[int, EntryFiles]) -> None:
        """Report the inputs of the entries, by their indexes."""
        process = self._new_process(is_command=False)
        self._read_into(process)
        assert self._files is not None
        ending = process.ending()
        loaded = {folder for entry in entries.values() for folder in entry.conftest_folders}
        shared = self._chain.keep(
            ending.record(
                self._root, searched=tuple(sorted(loaded)), patterns=("conftest.py",) if loaded else ()
            )
        )
        inputs = {}
        for index, entry in entries.items():
            head, *builds = process.attribution.chain_after(entry.test_files)
            own = process.attribution.own_inputs((*entry.test_files, *entry.others))
            # No rule can name a test file that the commit lacks.
            named = (file if file in self._files.checkout.files else "/" for file in entry.test_files)
            record = own.record(
                head,
                test_files=tuple(sorted(set(named))),
                searched=tuple(sorted(entry.searched)),
                patterns=tuple(sorted(process.patterns)) if entry.searched else (),
                is_rest=entry.is_rest,
            )
            inputs[index] = (self._chain.keep(record), shared, *builds)
        self._reporter.add_inputs(inputs, self._records)

    def _new_process(self, *, is_command: bool) -> ProcessInputs:
        assert self._files is not None
        return ProcessInputs(self._files, self._chain, is_command=is_command)

    def _read_into(self, process: ProcessInputs) -> None:
        marked, last = self._watcher.take()
        with self._log.open("rb") as log:
            log.seek(self._log_position)
            fields = log.read().split(b"\0")[:-1]
        # A server may be in the middle of a line.
        del fields[len(fields) // 3 * 3 :]
        self._log_position += sum(map(len, fields)) + len(fields)
        words = iter(map(os.fsdecode, fields))
        lines, self._own_reads = [*self._own_reads, *zip(words, words, words, strict=True)], []
        if self._watcher.problem:
            self._chain.flag("incomplete", self._watcher.problem)
        process.read(lines, marked, last)

    def _builds(self) -> list[Build]:
        builds = []
        for report in filter(None, (read_report(self._output.parent / job) for job in self._spec.needs)):
            unknown = InputRecord(parent=self._root, incomplete="its build has no record")
            self._records |= {record_id(record): record for record in (*report.records, unknown)}
            inputs = tuple(key for entry in report.entries for key in entry.inputs or [record_id(unknown)])
            patterns = {PurePosixPath(one).parts for record in report.records for one in record.artifacts}
            if report.artifacts:
                builds.append(Build(inputs, frozenset(report.artifacts), patterns))
        return builds

    def _switch(self, name: str, on: bool) -> None:
        if on:
            (self._folder / name).touch()
        else:
            (self._folder / name).unlink(missing_ok=True)

    def _audit(self, event: str, arguments: tuple[Any, ...]) -> None:
        """Keep the worker's own listings out of the records. The files that it reads do count."""
        if (
            event in ("open", "os.scandir", "os.listdir")
            and self._files
            and isinstance(arguments[0], str | Path | bytes)
        ):
            absolute = os.fsdecode(arguments[0])
            path = self._files.checkout.relative(absolute)
            if event != "open":
                self._watcher.ignore_once(f"{absolute.rstrip('/')}/")
            elif path is not None:
                self._own_reads.append(("read", path, path if paths.is_test_file(path) else ""))
                if os.path.exists(absolute):  # noqa: PTH110
                    self._watcher.ignore_once(absolute)
