"""Decides whether an entry's stored result is reused, and if not, why the entry runs."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime, timedelta
from functools import cache, cached_property
from hashlib import sha256
from itertools import takewhile

from pipelines.catalog.model import Stage
from pipelines.planning.changed_inputs import InputChecker, Variables
from pipelines.planning.differences import Difference
from pipelines.planning.fingerprints import Fingerprint, reuse_key
from pipelines.planning.input_rules import InputRules
from pipelines.planning.model import (
    Evidence,
    History,
    LastRun,
    PlannedEntry,
    RecordIds,
    RunningJob,
    RunReason,
)
from pipelines.planning.verdict import REUSABLE
from pipelines.worker.protocol.matching import path_of
from pipelines.worker.protocol.tests_root import repository_path

# How a commit that is gone differs from one with the same tree.
_SAME_FILES = Difference(is_other_commit=True)


@dataclass(frozen=True, kw_only=True)
class Eligibility:
    """Limits on which results may be reused. They must also be unvoided, and from a source that it trusts."""

    since: datetime
    commit: str | None = None
    pipeline: int | None = None


def oldest_reusable(now: datetime, reuse_days: float) -> datetime:
    """Return the time before which results are too old to be reused."""
    return now - timedelta(days=reuse_days)


@dataclass(frozen=True, kw_only=True)
class Audit:
    """Picks a share of the reusable entries to run anyway, to catch gaps in their records and wrong rules."""

    share: float = 0
    # Another seed picks other entries.
    seed: str = ""

    def picks(self, fingerprint: str) -> bool:
        draw = int.from_bytes(sha256(f"{self.seed}:{fingerprint}".encode()).digest()[:6])
        return draw < self.share * 2**48


class ReuseDecider:
    """Compares the entries of one commit with the history. `files` is the digest of the commit's tree."""

    def __init__(self, history: History, rules: InputRules, *, files: str, variables: Variables) -> None:
        self._history = history
        self._files = files
        self._checker = InputChecker(rules, history.records, variables)
        self._difference = cache(history.difference)
        self._evidence: dict[str, Sequence[Evidence]] = {}

    @property
    def variables(self) -> Variables:
        return self._checker.variables

    def look_up(self, fingerprints: Iterable[tuple[str, str]]) -> None:
        """Fetch the results that may answer these fingerprints. Each comes after its platform's name."""
        platforms = {reuse_key(fingerprint): platform for platform, fingerprint in fingerprints}
        self._evidence |= self._history.evidence(platforms)
        self._checker.load(one.inputs for results in self._evidence.values() for one in results)
        # Only its jobs know a Jenkins agent's variables, so the newest result stands for the platform.
        for key in sorted(self._evidence, key=lambda key: -self._evidence[key][0].result):
            if platforms[key] not in self._checker.variables:
                environment = self._checker.environment(self._evidence[key][0].inputs)
                self._checker.variables |= {} if environment is None else {platforms[key]: environment}

    def holding(self, fingerprint: str) -> Iterable[Evidence]:
        """Yield the results, passed or not, for which nothing that they read has changed. Newest first."""
        return (one for one in self._evidence.get(reuse_key(fingerprint), ()) if not self._change(one))

    def is_unchanged(self, commit: str, fingerprint: str, inputs: RecordIds) -> bool:
        return not self._file_change(commit, fingerprint, inputs)

    def expects_same(self, entry: PlannedEntry, commit: str) -> bool:
        """Guess whether the entry reads nothing that has changed since a commit."""
        root = self._checker.rules.tests_root
        paths = (repository_path(root, path_of(target)) for target in entry.spec.targets)
        tests = [path if path.endswith(".py") else f"{path}/".removeprefix("./") or "/" for path in paths]
        difference = self._difference(commit)
        return difference is not None and not self._checker.may_be_affected(
            entry.last_inputs, tests or ["/"], difference
        )

    def decide(
        self, entries: Collection[PlannedEntry], stage: Stage, audit: Audit, *, reuse_skipped: bool
    ) -> None:
        """Mark a stage's entries as reused. Or else record why they run, and any job to wait for."""
        parts: dict[tuple[tuple[str, ...], tuple[str, ...]], list[PlannedEntry]] = defaultdict(list)
        for entry in entries:
            # One file of a folder may well skip all its tests.
            self._decide(entry, stage, audit, reuse_skipped=reuse_skipped or bool(entry.spec.within))
            parts[entry.spec.within, entry.spec.options].append(entry)
        for (within, _), group in parts.items():
            outcomes = {entry.evidence and entry.evidence.outcome for entry in group}
            if (
                within
                and not reuse_skipped
                and "skipped" in outcomes
                and outcomes <= {"skipped", "deselected"}
            ):
                for entry in group:
                    entry.action, entry.why, entry.evidence = "run", RunReason("skipped"), None
        for entry in entries:
            jobs = self._running.get(reuse_key(entry.fingerprint), ()) if entry.action == "run" else ()
            entry.adopted = next((job for job in jobs if self.expects_same(entry, job.commit)), None)

    def failure_without(self, entry: PlannedEntry, others: Iterable[PlannedEntry]) -> Evidence | None:
        """Return the entry's failure on these inputs, unless it has also failed in a job with the others."""
        failures = list(takewhile(lambda one: one.outcome == "failed", self.holding(entry.fingerprint)))
        jobs = {one.job for one in failures}
        for other in others if failures else ():
            jobs &= {one.job for one in self._evidence.get(reuse_key(other.fingerprint), ())}
        return failures[0] if failures and not jobs else None

    def note_last_inputs(self, entry: PlannedEntry) -> None:
        results = self._evidence.get(reuse_key(entry.fingerprint), ())
        entry.last_inputs = next((one.inputs for one in results if one.outcome in (*REUSABLE, "skipped")), ())

    def _decide(self, entry: PlannedEntry, stage: Stage, audit: Audit, *, reuse_skipped: bool) -> None:
        reusable = (*REUSABLE, "skipped") if reuse_skipped else REUSABLE
        results = self.holding(entry.fingerprint)
        evidence = next((one for one in results if one.eligible or one.outcome not in reusable), None)
        if evidence is None or evidence.outcome not in reusable:
            entry.why = self._run_reason(entry, stage.platform.name)
        elif stage.artifacts and not self._history.has_artifacts(evidence.job):
            entry.why = RunReason("artifacts")
        elif audit.picks(entry.fingerprint) and evidence.fingerprint != entry.fingerprint:
            # On the same files, reuse would not rely on the record, and there would be nothing to audit.
            entry.why, entry.evidence = RunReason("audit"), evidence
        else:
            entry.action, entry.evidence = "reused", evidence

    def _change(self, evidence: Evidence) -> RunReason | None:
        in_files = self._file_change(evidence.commit, evidence.fingerprint, evidence.inputs)
        return in_files or self._checker.machine_change(evidence.inputs)

    def _file_change(self, commit: str, fingerprint: str, inputs: RecordIds) -> RunReason | None:
        difference = self._difference(commit)
        if difference is None and Fingerprint.parse(fingerprint).files == self._files:
            difference = _SAME_FILES
        return self._checker.file_change(inputs, difference) if difference else RunReason("file")

    def _run_reason(self, entry: PlannedEntry, platform: str) -> RunReason:
        last = self._last_runs.get((platform, entry.spec.text))
        if last and last.outcome in ("failed", "error"):
            return RunReason("failed", str(last.pipeline))
        if last and last.outcome == "skipped" and not entry.spec.within:
            return RunReason("skipped")
        now = Fingerprint.parse(entry.fingerprint)
        then = Fingerprint.parse(last.fingerprint) if last and not entry.spec.is_narrowed else now
        if then.waivers != now.waivers:
            return RunReason("waivers")
        if then.config != now.config:
            # The rest of a folder is another entry once other files are left to it.
            return RunReason("new" if entry.spec.rest else "setting")
        results = self._evidence.get(reuse_key(entry.fingerprint), ())
        change = self._change(results[0]) if results else None
        return change or RunReason(
            "ineligible" if results or (last and not entry.spec.is_narrowed) else "new"
        )

    @cached_property
    def _running(self) -> Mapping[str, Sequence[RunningJob]]:
        return self._history.running()

    @cached_property
    def _last_runs(self) -> Mapping[tuple[str, str], LastRun]:
        return self._history.last_runs()
