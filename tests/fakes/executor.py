"""An executor whose jobs run no process: a test says how each entry comes out, and when."""

from dataclasses import replace
from pathlib import Path

from pipelines.catalog.load import is_catalog_file
from pipelines.executors.base import ExecutorError, StageSupport
from pipelines.git import Git, GitError
from pipelines.worker.observing.in_process.paths import is_test_file
from pipelines.worker.protocol.codec import write_report
from pipelines.worker.protocol.input_records import InputRecord, record_id
from pipelines.worker.protocol.matching import holds, path_of
from pipelines.worker.protocol.outcomes import entry_report
from pipelines.worker.protocol.spec_and_report import (
    ARTIFACTS_FOLDER,
    EntryReport,
    JobReport,
    Machine,
    TestReport,
)


def _tree_of(spec):
    """List the job's files. A Jenkins build has no mirror, and the forge has only a merge's parents."""
    git = Git(Path(spec.local_repository or spec.clone_url.removeprefix("file://")))
    commits = (spec.commit,) if spec.local_repository else spec.merge_parents or (spec.commit,)
    try:
        return sorted({path for commit in commits for path in git.files(commit).tree})
    except GitError:
        return []


class FakeExecutor:
    """Jobs end at the first poll, unless they are held."""

    def __init__(self, folder):
        self._folder = folder
        self.specs = {}
        self.states = {}
        self.cancelled = []
        # By entry, or by shard and entry: an outcome, a list of outcomes for one run each, or a function.
        self.outcomes = {}
        self.base_outcomes = {}
        self.seconds = {}
        # By entry, the fields of its record. By default, tests import every file and commands read lib/.
        self.inputs = {}
        self.variables = {}
        self.missing_platforms = set()
        self.environment = "image-1"
        self.node = "node-1"
        self.room = 1000
        self.down = False
        self._held = []

    # What tests say and ask.

    def hold(self, prefix=""):
        """Keep the jobs of the shards whose names begin like this running."""
        self._held.append(prefix)

    def release(self):
        self._held.clear()

    def lose(self, stage):
        del self.states[self.job_of(stage).id]

    def job_of(self, stage):
        return next(
            spec for spec in reversed(self.specs.values()) if spec.stage == stage and spec not in self.on_base
        )

    def prove_first_entry(self, stage):
        """Let a running job get through one entry."""
        spec = self.job_of(stage)
        self.report(spec, spec.entries[:1], complete=False)

    @property
    def running(self):
        return [self.specs[job].stage for job, state in self.states.items() if state == "running"]

    @property
    def for_verdicts(self):
        """The jobs, without those on the merge base and those that probe waivers."""
        return [spec for spec in self.specs.values() if spec.retry_seconds]

    @property
    def on_base(self):
        return [spec for spec in self.specs.values() if not spec.retry_seconds and not spec.entries[0].probe]

    @property
    def trials_on_base(self):
        return [spec for spec in self.specs.values() if spec.is_base_trial]

    @property
    def started(self):
        return [spec.stage for spec in self.for_verdicts]

    @property
    def entries_run(self):
        return [entry.text for spec in self.for_verdicts for entry in spec.entries if entry.run_only is None]

    def forget(self):
        """Start `started` and `entries_run` afresh."""
        self.specs = {job: spec for job, spec in self.specs.items() if self.states.get(job) == "running"}

    def report(self, spec, entries, **fields):
        folder = self.output(spec.id)
        artifacts = tuple(pattern.replace("*", "x") for pattern in spec.artifacts)
        for artifact in artifacts:
            (folder / ARTIFACTS_FOLDER / artifact).parent.mkdir(parents=True, exist_ok=True)
            (folder / ARTIFACTS_FOLDER / artifact).write_text(spec.commit)
        folder.mkdir(parents=True, exist_ok=True)
        reports, records = self._with_records(spec, [self._entry(spec, entry) for entry in entries], entries)
        values = {
            "job": spec.id,
            "commit": spec.commit,
            "complete": True,
            "machine": Machine(node=self.node, sm=spec.sm),
            "entries": reports,
            "records": records,
            "artifacts": artifacts,
            "debug_command": f"enter {spec.id}" if spec.debug_seconds else None,
        }
        write_report(folder, JobReport(**values | fields))

    def end(self, stage, entries=None, **fields):
        """End a held job with a report of the test's making."""
        spec = next(
            self.specs[job]
            for job in reversed(self.specs)
            if self.specs[job].stage == stage and self.states.get(job) == "running"
        )
        self.report(spec, spec.entries if entries is None else entries, **fields)
        self.states[spec.id] = "ended"

    def _with_records(self, spec, reports, entries):
        root = InputRecord(platform=spec.platform, environment=self.variables)
        tree = _tree_of(spec)
        files = [path for path in tree if not (is_test_file(path) or is_catalog_file(path))]
        code = tuple(path for path in files if path.startswith("lib/"))
        records = []
        for entry in entries:
            own = tuple(f"{spec.tests_root}/{path_of(target)}" for target in entry.targets)
            usual = {"read": code, "listed": ("lib",)} if spec.run else {"imported": tuple(files)}
            # An empty record would claim that the outcome depends on no file.
            fields = self.inputs.get(entry.text, usual if tree else {"incomplete": "its commit is unknown"})
            fields = fields | {"read": (*own, *fields.get("read", ()))}
            records.append(InputRecord(parent=record_id(root), test_files=own, **fields))
        pairs = zip(reports, records, strict=True)
        return tuple(replace(report, inputs=(record_id(record),)) for report, record in pairs), (
            root,
            *records,
        )

    def _entry(self, spec, entry):
        outcome = self.outcomes.get((spec.stage, entry.text), self.outcomes.get(entry.text, "passed"))
        if not spec.retry_seconds and not entry.probe:
            outcome = self.base_outcomes.get(entry.text, "passed")
        if callable(outcome):
            outcome = outcome(spec, entry)
        if isinstance(outcome, list):
            outcome = outcome.pop(0)
        report = outcome if isinstance(outcome, EntryReport) else self._plain(spec, entry, outcome)
        if spec.compared:
            trials = {test.id: {"attempts": test.attempts, "trial": test.trial} for test in spec.compared}
            return replace(
                report, tests=tuple(replace(test, **trials.get(test.id, {})) for test in report.tests)
            )
        if entry.run_only is None:
            return report
        tests = [
            test
            if any(holds(name, test.id) for name in entry.run_only)
            else TestReport(id=test.id, outcome="deselected")
            for test in report.tests
        ]
        return entry_report(entry, tests)

    def _plain(self, spec, entry, outcome):
        message = {"failed": "AssertionError: it broke", "error": "collected nothing"}.get(outcome, "")
        name = entry.text if "::" in entry.text or spec.run else f"{entry.text}::test_it"
        has_test = outcome in ("failed", "skipped", "waived") or (outcome == "passed" and not spec.run)
        tests = (TestReport(id=name, outcome=outcome, message=message),) if has_test else ()
        seconds = self.seconds.get((spec.platform, entry.text), 60)
        return EntryReport(entry=entry.text, outcome=outcome, seconds=seconds, message=message, tests=tests)

    # The executor's protocol.

    def support(self, stage):
        missing = stage.platform.name in self.missing_platforms
        return StageSupport(
            obstacle="this machine has no such GPU" if missing else None,
            environment=self.environment,
            variables=self.variables,
        )

    def submit(self, spec):
        self._answer()
        if spec.id not in self.states:
            if len(self.running) >= self.room:
                return False
            self.specs[spec.id], self.states[spec.id] = spec, "running"
        return True

    def poll(self, jobs):
        self._answer()
        for job in jobs:
            if self.states.get(job) == "running" and not self.specs[job].stage.startswith(tuple(self._held)):
                self.report(self.specs[job], self.specs[job].entries)
                self.states[job] = "ended"
        return {job: self.states.get(job, "unknown") for job in jobs}

    def cancel(self, job):
        self._answer()
        if self.states.get(job) == "running":
            self.states[job] = "ended"
            self.cancelled.append(self.specs[job].stage)

    def output(self, job):
        return self._folder / job

    def fetch_log(self, job):
        pass

    def sweep(self):
        pass

    def _answer(self):
        if self.down:
            raise ExecutorError("the executor is down")
