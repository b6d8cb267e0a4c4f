"""Simulates pipelines. The planner and the rules of which results vouch are real; the GPUs are stand-ins.

Upstream's policy is the same planner with these limits: results count only on the same commit of the same
pull request, group or branch, and a new run adopts nothing. A change to docs alone runs no GPU test, as
there. Under both policies, a pull request or a group stops at its first failure, a new run replaces the one
before, and no job waits for a free GPU. Retries and jobs on the merge base are not counted.
"""

import sched
from collections import Counter
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from benchmarks.planning.reuse.store import Store, moment
from bot.pipeline_notes import QueuedPullRequest
from bot.store.models import ChangeKind, Pipeline
from bot.store.result_history import StoredHistory
from pipelines.catalog.model import Stage
from pipelines.catalog.stage_contents import Catalog
from pipelines.planning.differences import difference
from pipelines.planning.input_rules import InputRules
from pipelines.planning.model import OpenFailure, Plan, PlannedShard, RunningJob, Unchanged
from pipelines.planning.planner import StageRequest, plan
from pipelines.planning.reuse import Audit, Eligibility, oldest_reusable
from pipelines.planning.stage_selection import Selection, select
from pipelines.planning.trees import Tree, changed_paths
from pipelines.worker.protocol.input_records import InputRecord
from pipelines.worker.protocol.spec_and_report import EntrySpec

REUSE_DAYS = 7
AUDIT_SHARE = 0.05


class Commit(NamedTuple):
    name: str
    tree: Tree
    catalog: Catalog
    # The tree that it is a change to.
    base: Tree


class EntryRun(NamedTuple):
    text: str
    fingerprint: str
    end: float
    passed: bool


@dataclass(eq=False)
class Job:
    id: str
    pipeline: Pipeline
    shard: PlannedShard
    start: float
    entries: list[EntryRun]

    @property
    def end(self) -> float:
        return self.entries[-1].end


@dataclass(eq=False)
class Run:
    """A pipeline. Its end and its verdict are known from the start, but it may be stopped before."""

    pipeline: Pipeline
    commit: Commit
    # Those that it started or adopted.
    jobs: list[Job]
    end: float
    passes: bool


@dataclass
class Tally:
    # By the kind of change that started the job.
    gpu_minutes: Counter[ChangeKind] = field(default_factory=Counter)
    minutes_to_green: list[float] = field(default_factory=list)
    # Green pipelines on which a required entry would have failed.
    misses: int = 0
    groups: int = 0
    groups_without_a_job: int = 0


@dataclass(frozen=True, kw_only=True)
class _History(StoredHistory):
    """The service's history, except for what it works out from tests' reports, which a replay lacks."""

    adopts: bool
    minutes: Mapping[tuple[str, str], float]
    # By stage and entry, the predecessors of a failure that no pass has followed.
    failed: Mapping[tuple[str, str], tuple[str, ...]]

    def open_failure(
        self, stage: Stage, entry: EntrySpec, fingerprint: str, listed: Collection[str], unchanged: Unchanged
    ) -> OpenFailure | None:
        before = self.failed.get((stage.name, entry.text))
        if before is None:
            return None
        return OpenFailure(pipeline=0, tests=(), newest_result=None, before=before, after=())

    def durations(self) -> Mapping[tuple[str, str], float]:
        return self.minutes

    def has_artifacts(self, job: str) -> bool:
        return True

    def running(self) -> Mapping[str, Sequence[RunningJob]]:
        return super().running() if self.adopts else {}


@dataclass
class Replay:
    """One policy's pipelines and their costs, on a simulated clock that counts minutes."""

    ours: bool
    # An entry's minutes on a platform; whether it is really broken on a tree; whether it flakes in a run.
    minutes: Callable[[str, str], float]
    broken: Callable[[str, Tree], bool]
    flakes: Callable[[str, str], bool]
    # What an entry's job records.
    reads: Callable[[str], InputRecord]
    tally: Tally = field(default_factory=Tally)
    now: float = 0

    def __post_init__(self) -> None:
        self._store = Store()
        self._scheduler = sched.scheduler(lambda: self.now, self._sleep)
        self._durations: dict[tuple[str, str], float] = {}
        self._trees: dict[str, Tree] = {}
        self._failed: dict[int, dict[tuple[str, str], tuple[str, ...]]] = {}
        # By change, its running pipeline.
        self._runs: dict[int, Run] = {}
        self._jobs: dict[str, Job] = {}

    def at(self, time: float, action: Callable[[], object]) -> None:
        self._scheduler.enterabs(time, 0, action)

    def play(self) -> None:
        """Do all that is scheduled, and all that follows from it."""
        self._scheduler.run()

    def _sleep(self, minutes: float) -> None:
        self.now += minutes

    def start(
        self,
        kind: ChangeKind,
        name: str,
        commit: Commit,
        *,
        label: str,
        then: Callable[[Run], object] = lambda run: None,
        head: str | None = None,
        held: Sequence[QueuedPullRequest] = (),
    ) -> Run:
        """Start a full pipeline in place of the change's running one. `then` is called if it reaches its end.

        `label` picks its flakes. `head` is a pull request's head, if `commit` is its merge into the base.
        """
        pipeline = self._store.add_pipeline(
            kind, name, head=head or commit.name, tested=commit.name, held=held, now=self.now
        )
        earlier = self._runs.pop(pipeline.change_id, None)
        if earlier and not self.ours:
            self._stop_unwanted(earlier.jobs)
        requests = self._requests(kind, commit)
        planned = self._plan(pipeline, commit, requests)
        run = self._runs[pipeline.change_id] = self._start_jobs(pipeline, commit, planned, label)
        self._stop_unwanted(earlier.jobs if earlier else ())
        self.tally.groups += kind == "merge_group"
        self.tally.groups_without_a_job += kind == "merge_group" and all(
            job.pipeline is not pipeline for job in run.jobs
        )

        def finish() -> None:
            if self._runs.get(pipeline.change_id) is run:
                self.stop(run)
                required = {e.text for r in requests for e in commit.catalog.entries(r.selected.stage)}
                self.tally.misses += run.passes and any(self.broken(entry, commit.tree) for entry in required)
                then(run)

        self.at(run.end, finish)
        return run

    def stop(self, run: Run) -> None:
        if self._runs.get(run.pipeline.change_id) is run:
            del self._runs[run.pipeline.change_id]
        self._stop_unwanted(run.jobs)

    def land(self, run: Run) -> None:
        if self.ours:
            self._store.land(run.pipeline)

    def _requests(self, kind: ChangeKind, commit: Commit) -> list[StageRequest]:
        changed = changed_paths(commit.base, commit.tree)
        docs_only = all(path.startswith("docs/") or path.endswith(".md") for path in changed)
        if docs_only and kind != "branch" and not self.ours:
            return []
        choices = select(commit.catalog.table, Selection(post_merge=kind == "branch"), changed=changed)
        return [StageRequest(selected=choice) for choice in choices]

    def _plan(self, pipeline: Pipeline, commit: Commit, requests: list[StageRequest]) -> Plan:
        on_branch = pipeline.change.kind == "branch"
        self._trees[commit.name] = commit.tree
        history = _History(
            session=self._store.session,
            change=pipeline.change,
            eligibility=Eligibility(
                since=oldest_reusable(moment(self.now), REUSE_DAYS), commit=None if self.ours else commit.name
            ),
            diff=lambda other: difference(self._trees[other], commit.tree),
            artifacts_exist=lambda *_: True,
            adopts=self.ours,
            minutes=self._durations,
            failed=self._failed.get(pipeline.change_id, {}) if self.ours and not on_branch else {},
        )
        added = () if on_branch else commit.tree.keys() - commit.base.keys()
        rules = InputRules.of(commit.catalog.table, commit.tree, added=added)
        audit = Audit(share=AUDIT_SHARE if self.ours and on_branch else 0, seed=commit.name)
        return plan(
            requests, catalog=commit.catalog, tree=commit.tree, rules=rules, history=history, audit=audit
        )

    def _start_jobs(self, pipeline: Pipeline, commit: Commit, planned: Plan, label: str) -> Run:
        jobs: list[Job] = []
        failures: list[float] = []
        for phase in sorted({shard.phase for shard in planned.shards}):
            if failures:
                break
            opening = max([self.now, *(job.end for job in jobs)])
            for shard in (shard for shard in planned.shards if shard.phase == phase):
                needs_job = any(entry.needs_job for entry in shard.entries)
                own = [self._start_job(pipeline, commit, shard, opening, label)] if needs_job else []
                adopted = [self._jobs[entry.adopted.id] for entry in shard.entries if entry.adopted]
                wanted = {entry.fingerprint for entry in shard.entries if entry.action == "run"}
                for job in dict.fromkeys((*own, *adopted)):
                    jobs.append(job)
                    failures += [e.end for e in job.entries if e.fingerprint in wanted and not e.passed]
        fails_fast = failures and pipeline.change.kind != "branch"
        end = min(failures) if fails_fast else max((job.end for job in jobs), default=0)
        return Run(pipeline, commit, jobs, end=max(end, self.now), passes=not failures)

    def _start_job(
        self, pipeline: Pipeline, commit: Commit, shard: PlannedShard, start: float, label: str
    ) -> Job:
        platform, end, entries = shard.stage.platform.name, start, []
        for entry in (entry for entry in shard.entries if entry.needs_job):
            text = entry.spec.text
            self._durations[platform, text] = self.minutes(platform, text)
            end += self._durations[platform, text]
            passed = not self.broken(text, commit.tree) and not self.flakes(f"{platform} {text}", label)
            entries.append(EntryRun(text, entry.fingerprint, end, passed))
        job_id = self._store.add_job(pipeline, shard, {entry.text: entry.fingerprint for entry in entries})
        job = self._jobs[job_id] = Job(job_id, pipeline, shard, start, entries)
        self.at(job.end, lambda: self._end_job(job))
        return job

    def _stop_unwanted(self, jobs: Sequence[Job]) -> None:
        wanted = {job for run in self._runs.values() for job in run.jobs}
        for job in jobs:
            if job not in wanted:
                self._end_job(job)

    def _end_job(self, job: Job) -> None:
        if self._jobs.pop(job.id, None) is None:
            return
        change, stage = job.pipeline.change, job.shard.stage
        self.tally.gpu_minutes[change.kind] += job.shard.gpus * max(0, self.now - job.start)
        # The clock adds up differences, so it may be a rounding error early.
        done = [entry for entry in job.entries if entry.end <= self.now + 1e-6]
        results = [(entry.text, entry.fingerprint, entry.passed, self.reads(entry.text)) for entry in done]
        self._store.end_job(job.id, job.pipeline, stage.platform.name, results, self.now)
        failed = self._failed.setdefault(change.id, {})
        for place, entry in enumerate(done):
            earlier = failed.pop((stage.name, entry.text), ())
            if not entry.passed:
                failed[stage.name, entry.text] = (*earlier, *(before.text for before in done[:place]))
