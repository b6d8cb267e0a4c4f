"""Queries about earlier results, and the planner's `History` that is made of them."""

from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime

from sqlalchemy import ColumnElement, or_, select
from sqlalchemy.orm import Session, undefer

from bot.store.changes import base_of, find_change
from bot.store.models import Change, Duration, Job, LatestResult, Pipeline, Result, Shard, ShardEntry, TestRun
from bot.store.models.pipelines import LIVE_STATES
from bot.store.open_failures import OpenFailures
from bot.store.result_sources import result_sources
from bot.store.software import outdated_jobs
from pipelines.catalog.model import Stage
from pipelines.planning.model import Evidence, LastRun, Layout, OpenFailure, RunningJob
from pipelines.planning.reuse import Eligibility
from pipelines.planning.verdict import REUSABLE
from pipelines.worker.protocol.spec_and_report import EntrySpec, KnownFlake

# Well under every database's limit on a statement's parameters.
_BATCH = 5_000
# Each job's spec carries the known flakes, so only the newest count.
_MAX_FLAKES = 500


def newest_evidence(
    session: Session, change: Change, fingerprints: Collection[str], eligibility: Eligibility
) -> dict[str, Evidence]:
    """Return each fingerprint's newest eligible result, among those that `result_sources` allows."""
    sources, usable = result_sources(session, change), [*_usable(eligibility.since), Result.vouches.is_(True)]
    if eligibility.commit is not None:
        usable.append(Result.commit == eligibility.commit)
    newest = _newest(session, fingerprints, sources, usable)
    if eligibility.pipeline is None:
        return newest

    used_there = select(ShardEntry.result_id).join(Shard).where(Shard.pipeline_id == eligibility.pipeline)
    from_there = or_(Result.pipeline_id == eligibility.pipeline, Result.id.in_(used_there))
    # Reusing an old pipeline by number must not hide a later failure.
    passing = [key for key in newest if newest[key].outcome in REUSABLE]
    return _newest(session, passing, sources, [*usable, from_there])


def adoptable_jobs(session: Session, change: Change, eligibility: Eligibility) -> dict[str, Job]:
    """Return, by fingerprint, the unfinished jobs whose results the change may wait for."""
    query = select(Job).filter_by(purpose="verdict", stop_requested_at=None)
    if change.sources:
        # A queue's groups are planned together, so they also share the jobs that have yet to start.
        owners: list[ColumnElement[bool]] = [Job.pipeline_id.in_(change.sources.pipelines)]
        if base := base_of(session, change):
            # The base's multi-GPU jobs wait for all its other stages, and the queue cannot wait so long.
            owners.append((Job.change_id == base.id) & ((Job.state != "blocked") | (Job.gpus <= 1)))
        query = query.where(or_(*owners), Job.state.in_(LIVE_STATES))
    else:
        query = query.filter_by(change_id=change.id, state="submitted")
    if eligibility.commit is not None:
        query = query.filter_by(commit=eligibility.commit)
    if eligibility.pipeline is not None:
        query = query.filter_by(pipeline_id=eligibility.pipeline)
    jobs = session.scalars(query.options(undefer(Job.fingerprints)))
    return {fingerprint: job for job in jobs for fingerprint in job.fingerprints.values()}


def results_on_base(
    session: Session, change: Change, fingerprint: str, *, since: datetime
) -> Sequence[Result]:
    """Return an entry's results on the merge base, oldest first, including those that are not reusable."""
    query = select(Result).where(Result.fingerprint == fingerprint, *_usable(since))
    found = {
        one for source in result_sources(session, change) for one in session.scalars(query.where(source))
    }
    return sorted(found, key=lambda result: result.id)


def results_of_job(session: Session, job_id: str) -> Sequence[Result]:
    return session.scalars(select(Result).filter_by(job_id=job_id).order_by(Result.id)).all()


def last_entry_with_base_trial(session: Session, pipeline: Pipeline, fingerprint: str) -> ShardEntry | None:
    """Return the change's newest entry with this fingerprint that was tried on the pipeline's merge base."""
    query = (
        select(ShardEntry)
        .join(Result, ShardEntry.result_id == Result.id)
        .join(Job, ShardEntry.base_job_id == Job.id)
        .where(Result.change_id == pipeline.change_id, Result.fingerprint == fingerprint)
        .where(Job.commit == pipeline.merge_base, Result.voided_at.is_(None))
    )
    return session.scalar(query.order_by(ShardEntry.id.desc()).limit(1))


def known_flakes(session: Session, repository: str, *, outside: Change | None) -> tuple[KnownFlake, ...]:
    """Return the repository's recent flakes, except those of `outside`: a change cannot excuse itself."""
    unproven = Result.change_id.in_(_with_merge_groups(session, outside)) & Result.landed_on_id.is_(None)
    query = (
        select(TestRun.test, TestRun.signature)
        .join(Result, Result.id == TestRun.result_id)
        .where(TestRun.repository == repository, TestRun.signature.is_not(None), Result.voided_at.is_(None))
        .where(~unproven)
    )
    rows = session.execute(query.order_by(TestRun.id.desc()).limit(10 * _MAX_FLAKES))
    flakes = dict.fromkeys(KnownFlake(test=test, signature=signature or "") for test, signature in rows)
    return tuple(flakes)[:_MAX_FLAKES]


def _with_merge_groups(session: Session, change: Change | None) -> list[int]:
    """Return the ids of a change and its merge group, or of a merge group and all that it holds."""
    if change is None:
        return []
    if change.sources is not None:
        return [*change.sources.pull_requests, *change.sources.groups]
    group = find_change(session, change.repository, "merge_group", change.name)
    return [change.id, group.id] if group else [change.id]


def _usable(since: datetime) -> list[ColumnElement[bool]]:
    return [Result.created_at > since, Result.voided_at.is_(None)]


def _newest(
    session: Session,
    fingerprints: Collection[str],
    sources: Sequence[ColumnElement[bool]],
    conditions: Sequence[ColumnElement[bool]],
) -> dict[str, Evidence]:
    evidence = (Result.id, Result.pipeline_id, Result.job_id, Result.commit, Result.outcome, Result.seconds)
    query = select(Result.fingerprint, *evidence).where(*conditions)
    keys = sorted(fingerprints)
    found: dict[str, Evidence] = {}
    for start in range(0, len(keys), _BATCH):
        batch = query.where(Result.fingerprint.in_(keys[start : start + _BATCH]))
        rows = [row for source in sources for row in session.execute(batch.where(source))]
        # A fingerprint's newest result comes last, and so replaces the others.
        found |= {row.fingerprint: Evidence(*row[1:]) for row in sorted(rows, key=lambda row: row.id)}
    # Dropped only now, so that an older pass cannot take the place of a newer failure.
    outdated = outdated_jobs(session, {evidence.job for evidence in found.values()})
    return {key: evidence for key, evidence in found.items() if evidence.job not in outdated}


@dataclass(frozen=True, kw_only=True)
class StoredHistory:
    session: Session
    change: Change
    eligibility: Eligibility
    diff: Callable[[str], Sequence[str] | None]
    # Returns whether these artifacts of a job still exist.
    artifacts_exist: Callable[[str, Sequence[str]], bool]
    # None for a post-merge pipeline, which earlier failures do not affect.
    failures: OpenFailures | None = None

    def evidence(self, fingerprints: Collection[str]) -> Mapping[str, Evidence]:
        return newest_evidence(self.session, self.change, fingerprints, self.eligibility)

    def last_runs(self) -> Mapping[tuple[str, str], LastRun]:
        last_run = (Result.fingerprint, Result.pipeline_id, Result.commit, Result.outcome)
        query = select(LatestResult.platform, LatestResult.entry, *last_run).join_from(LatestResult, Result)
        # The change's own results come last, and so replace the base's.
        base, sources = base_of(self.session, self.change), self.change.sources
        changes = [*([base.id] if base else []), *(sources.pull_requests if sources else ()), self.change.id]
        return {
            (row[0], row[1]): LastRun(*row[2:])
            for change in changes
            for row in self.session.execute(query.where(LatestResult.change_id == change))
        }

    def open_failure(
        self, stage: Stage, entry: EntrySpec, fingerprint: str, listed: Collection[str]
    ) -> OpenFailure | None:
        return self.failures.find(stage, entry, fingerprint, listed) if self.failures else None

    def durations(self) -> Mapping[tuple[str, str], float]:
        query = select(Duration.platform, Duration.entry, Duration.seconds)
        rows = self.session.execute(query.where(Duration.repository == self.change.repository))
        return {(platform, entry): seconds for platform, entry, seconds in rows}

    def running(self) -> Mapping[str, RunningJob]:
        jobs = adoptable_jobs(self.session, self.change, self.eligibility)
        return {fingerprint: RunningJob(job.id, job.shard) for fingerprint, job in jobs.items()}

    def layout(self) -> Layout:
        return self.session.scalars(select(Change.layout).filter_by(id=self.change.id)).one()

    def changed_since(self, commit: str) -> Sequence[str] | None:
        return self.diff(commit)

    def has_artifacts(self, job: str) -> bool:
        artifacts = self.session.scalars(select(Job.artifacts).filter_by(id=job)).one()
        return self.artifacts_exist(job, artifacts)
