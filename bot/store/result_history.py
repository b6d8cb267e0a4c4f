"""Queries about earlier results, and the planner's `History` that is made of them."""

import json
from collections import defaultdict
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime

from sqlalchemy import ColumnElement, Text, or_, select, true, type_coerce
from sqlalchemy.orm import Session, undefer

from bot.store.changes import base_of, find_change
from bot.store.database import batches
from bot.store.input_records import fetch_records
from bot.store.models import Change, Duration, Job, LatestResult, Pipeline, Result, Shard, ShardEntry, TestRun
from bot.store.models.pipelines import LIVE_STATES
from bot.store.open_failures import OpenFailures
from bot.store.result_sources import result_sources
from bot.store.reusable_results import retire_results
from bot.store.software import outdated_jobs
from pipelines.catalog.model import Stage
from pipelines.planning.differences import Difference
from pipelines.planning.fingerprints import reuse_key
from pipelines.planning.model import Evidence, LastRun, Layout, OpenFailure, RunningJob, Unchanged
from pipelines.planning.reuse import Eligibility
from pipelines.worker.protocol.input_records import InputRecord
from pipelines.worker.protocol.spec_and_report import EntrySpec, KnownFlake

# Each job's spec carries the known flakes, so only the newest count.
_MAX_FLAKES = 500


def newest_evidence(
    session: Session, change: Change, keys: Collection[str], eligibility: Eligibility
) -> dict[str, list[Evidence]]:
    """Return each reuse key's results among those that `result_sources` allows, newest first."""
    usable = _usable(eligibility.since)
    if eligibility.commit is not None:
        usable.append(Result.commit == eligibility.commit)
    asked_for: ColumnElement[bool] = true()
    if eligibility.pipeline is not None:
        used_there = select(ShardEntry.result_id).join(Shard).where(Shard.pipeline_id == eligibility.pipeline)
        asked_for = or_(Result.pipeline_id == eligibility.pipeline, Result.id.in_(used_there))
    place = (Result.id, Result.pipeline_id, Result.job_id, Result.commit)
    # With 10,000 entries, validating this JSON would take too long.
    inputs = type_coerce(Result.inputs, Text)
    query = select(*place, Result.outcome, Result.seconds, Result.fingerprint, inputs, asked_for).where(
        *usable
    )
    rows = {
        row.id: row
        for source in result_sources(session, change)
        for batch in batches(keys)
        for row in session.connection().execute(query.where(source, Result.reuse_key.in_(batch)))
    }
    outdated = outdated_jobs(session, {row.job_id for row in rows.values()})
    found: dict[str, list[Evidence]] = defaultdict(list)
    for number in sorted(rows, reverse=True):
        *facts, fingerprint, ids, eligible = row = rows[number]
        evidence = Evidence._make(
            (*facts, fingerprint, json.loads(ids), eligible and row.job_id not in outdated)
        )
        found[reuse_key(fingerprint)].append(evidence)
    return dict(found)


def retire_results_before(session: Session, result: Result) -> None:
    """End the reuse of an entry's earlier results, in its whole repository."""
    repository = select(Change.repository).filter_by(id=result.change_id).scalar_subquery()
    changes = select(Change.id).where(Change.repository == repository)
    same_entry = Result.reuse_key == reuse_key(result.fingerprint)
    retire_results(session, Result.change_id.in_(changes), same_entry, Result.id < result.id)


def adoptable_jobs(session: Session, change: Change, eligibility: Eligibility) -> dict[str, list[RunningJob]]:
    """Return, by reuse key, the unfinished jobs whose results the change may wait for."""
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
    found: dict[str, list[RunningJob]] = defaultdict(list)
    for job in session.scalars(query.options(undefer(Job.fingerprints)).order_by(Job.created_at.desc())):
        for fingerprint in job.fingerprints.values():
            found[reuse_key(fingerprint)].append(RunningJob(job.id, job.shard, job.commit, fingerprint))
    return dict(found)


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


@dataclass(frozen=True, kw_only=True)
class StoredHistory:
    session: Session
    change: Change
    eligibility: Eligibility
    diff: Callable[[str], Difference | None]
    # Returns whether these artifacts of a job still exist.
    artifacts_exist: Callable[[str, Sequence[str]], bool]
    # None for a post-merge pipeline, which earlier failures do not affect.
    failures: OpenFailures | None = None

    def evidence(self, keys: Collection[str]) -> Mapping[str, Sequence[Evidence]]:
        return newest_evidence(self.session, self.change, keys, self.eligibility)

    def records(self, ids: Collection[str]) -> Mapping[str, InputRecord]:
        return fetch_records(self.session, ids)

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
        self, stage: Stage, entry: EntrySpec, fingerprint: str, listed: Collection[str], unchanged: Unchanged
    ) -> OpenFailure | None:
        return self.failures.find(stage, entry, fingerprint, listed, unchanged) if self.failures else None

    def durations(self) -> Mapping[tuple[str, str], float]:
        query = select(Duration.platform, Duration.entry, Duration.seconds)
        rows = self.session.execute(query.where(Duration.repository == self.change.repository))
        return {(platform, entry): seconds for platform, entry, seconds in rows}

    def running(self) -> Mapping[str, Sequence[RunningJob]]:
        return adoptable_jobs(self.session, self.change, self.eligibility)

    def layout(self) -> Layout:
        return self.session.scalars(select(Change.layout).filter_by(id=self.change.id)).one()

    def difference(self, commit: str) -> Difference | None:
        return self.diff(commit)

    def has_artifacts(self, job: str) -> bool:
        artifacts = self.session.scalars(select(Job.artifacts).filter_by(id=job)).one()
        return self.artifacts_exist(job, artifacts)
