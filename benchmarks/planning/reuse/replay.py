"""Simulates pipelines. The planner is the real one; the store and the GPUs are stand-ins.

Upstream's policy is the same planner with these limits: results count only on the same commit, and a new run
adopts nothing. A change to docs alone runs no GPU test, as there. Both policies stop at the first failure
on a pull request, test every merge, and never wait for a free GPU. Retries and jobs on the merge base are not
counted.
"""

from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from pipelines.catalog.model import Stage
from pipelines.catalog.stage_contents import Catalog
from pipelines.planning.input_rules import Inputs
from pipelines.planning.model import (
    Evidence,
    LastRun,
    Layout,
    OpenFailure,
    Plan,
    PlannedEntry,
    PlannedShard,
    RunningJob,
)
from pipelines.planning.planner import StageRequest, plan
from pipelines.planning.reuse import Audit
from pipelines.planning.stage_selection import Selection, select
from pipelines.planning.trees import Tree, changed_paths
from pipelines.worker.protocol.spec_and_report import EntrySpec

REUSE_MINUTES = 7 * 24 * 60
AUDIT_SHARE = 0.05
BASE = "main"


class Commit(NamedTuple):
    name: str
    tree: Tree
    catalog: Catalog
    # Its merge base's tree.
    fork: Tree


class Stored(NamedTuple):
    at: float
    owner: str
    evidence: Evidence


class EntryRun(NamedTuple):
    start: float
    end: float
    shard: PlannedShard
    entry: PlannedEntry
    passed: bool
    # The entries that its job ran before it.
    before: tuple[str, ...]


@dataclass
class Tally:
    pull_request_minutes: float = 0
    post_merge_minutes: float = 0
    minutes_to_green: list[float] = field(default_factory=list)
    # Green pipelines on which a required entry would have failed.
    misses: int = 0
    # What pull requests reused on a platform without GPUs: the commit, the entry, and its result's commit.
    reused_on_cpu: list[tuple[str, EntrySpec, str]] = field(default_factory=list)


@dataclass
class Replay:
    """One policy's results and costs. It is also the planner's `History` for the current run."""

    ours: bool
    # An entry's minutes on a platform; whether it is really broken on a tree; whether it flakes in a run.
    minutes: Callable[[str, str], float]
    broken: Callable[[str, Tree], bool]
    flakes: Callable[[str, str], bool]
    tally: Tally = field(default_factory=Tally)

    def __post_init__(self) -> None:
        self._results: dict[str, list[Stored]] = {}
        self._durations: dict[tuple[str, str], float] = {}
        self._trees: dict[str, Tree] = {}
        # By owner, stage and entry: the predecessors of a failure that no pass has followed.
        self._failed: dict[tuple[str, str, str], tuple[str, ...]] = {}
        self._owner, self._commit, self._now = "", "", 0.0

    def run(
        self, owner: str, commit: Commit, now: float, *, label: str, again_after: float | None = None
    ) -> tuple[bool, float]:
        """Run a full pipeline, and return whether it passed and its minutes.

        With `again_after`, someone comments `/bot run` once more after that share of its time.
        """
        planned = self._plan(owner, commit, now)
        self.tally.reused_on_cpu += [
            (commit.name, entry.spec, entry.evidence.commit)
            for shard in planned.shards
            for entry in shard.entries
            if owner != BASE and not shard.gpus and entry.action == "reused" and entry.evidence
        ]
        timeline = self._timeline(planned, commit, label)
        failures = [run.end for run in timeline if not run.passed]
        length = max((run.end for run in timeline), default=0.0)
        if failures and owner != BASE:
            length = min(failures)
        # Ours adopts the running jobs, so a second comment changes nothing.
        interrupted = again_after is not None and not self.ours and length > 0
        stop = length * again_after if interrupted and again_after else length

        for start, end, shard, entry, passed, before in timeline:
            spent = shard.gpus * max(0.0, min(end, stop) - start)
            self.tally.post_merge_minutes += spent * (owner == BASE)
            self.tally.pull_request_minutes += spent * (owner != BASE)
            if end <= stop:
                evidence = Evidence(
                    0, 0, f"{owner} {now} {shard.name}", commit.name, "passed" if passed else "failed", 0
                )
                self._results.setdefault(entry.fingerprint, []).append(Stored(now + end, owner, evidence))
                key = (owner, shard.stage.name, entry.spec.text)
                earlier = self._failed.pop(key, ())
                if not passed:
                    self._failed[key] = (*earlier, *before)
        if interrupted:
            passed, rest = self.run(owner, commit, now + stop, label=label)
            return passed, stop + rest
        required = {
            e.text for c in self._choices(owner, commit) for e in commit.catalog.entries(c.selected.stage)
        }
        self.tally.misses += not failures and any(self.broken(entry, commit.tree) for entry in required)
        return not failures, length

    def _choices(self, owner: str, commit: Commit) -> list[StageRequest]:
        changed = changed_paths(commit.fork, commit.tree)
        if (
            not self.ours
            and owner != BASE
            and all(p.startswith("docs/") or p.endswith(".md") for p in changed)
        ):
            return []
        choices = select(commit.catalog.table, Selection(post_merge=owner == BASE), changed=changed)
        return [StageRequest(selected=choice) for choice in choices]

    def _plan(self, owner: str, commit: Commit, now: float) -> Plan:
        self._owner, self._commit, self._now = owner, commit.name, now
        self._trees[commit.name] = commit.tree
        added = () if owner == BASE else commit.tree.keys() - commit.fork.keys()
        inputs = Inputs(commit.tree, commit.catalog.table, added=added)
        audit = Audit(share=AUDIT_SHARE if self.ours and owner == BASE else 0, seed=commit.name)
        return plan(
            self._choices(owner, commit), catalog=commit.catalog, inputs=inputs, history=self, audit=audit
        )

    def _timeline(self, planned: Plan, commit: Commit, label: str) -> list[EntryRun]:
        timeline: list[EntryRun] = []
        for phase in sorted({shard.phase for shard in planned.shards}):
            if not all(run.passed for run in timeline):
                break
            opening = max((run.end for run in timeline), default=0.0)
            for shard in (shard for shard in planned.shards if shard.phase == phase):
                start, platform = opening, shard.stage.platform.name
                before: tuple[str, ...] = ()
                for entry in (entry for entry in shard.entries if entry.needs_job):
                    text = entry.spec.text
                    minutes = self._durations[platform, text] = self.minutes(platform, text)
                    passed = not self.broken(text, commit.tree) and not self.flakes(
                        f"{platform} {text}", label
                    )
                    timeline.append(EntryRun(start, start + minutes, shard, entry, passed, before))
                    start, before = start + minutes, (*before, text)
        return timeline

    def evidence(self, fingerprints: Collection[str]) -> Mapping[str, Evidence]:
        found = {}
        for fingerprint in fingerprints:
            eligible = [
                stored
                for stored in self._results.get(fingerprint, ())
                if stored.owner in (self._owner, BASE)
                and self._now - REUSE_MINUTES < stored.at <= self._now + 1e-6
                and (self.ours or stored.evidence.commit == self._commit)
            ]
            if eligible:
                found[fingerprint] = max(eligible, key=lambda stored: stored.at).evidence
        return found

    def open_failure(self, stage: Stage, entry: EntrySpec, *_: object) -> OpenFailure | None:
        before = self._failed.get((self._owner, stage.name, entry.text))
        if before is None or not self.ours or self._owner == BASE:
            return None
        return OpenFailure(pipeline=0, tests=(), newest_result=None, before=before, after=())

    def last_runs(self) -> Mapping[tuple[str, str], LastRun]:
        return {}

    def durations(self) -> Mapping[tuple[str, str], float]:
        return self._durations

    def running(self) -> Mapping[str, RunningJob]:
        return {}

    def layout(self) -> Layout:
        return {}

    def changed_since(self, commit: str) -> Sequence[str] | None:
        return changed_paths(self._trees[commit], self._trees[self._commit])

    def has_artifacts(self, job: str) -> bool:
        return True
