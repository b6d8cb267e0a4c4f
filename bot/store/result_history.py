"""Queries about earlier results, and the planner's `History` that is made of them."""

from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime

from sqlalchemy import ColumnElement, or_, select
from sqlalchemy.orm import Session, undefer

from bot.store.changes import base_of
from bot.store.models import Change, Duration, Job, LatestResult, Pipeline, Result, Shard, ShardEntry, TestRun
from bot.store.open_failures import OpenFailures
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
    """Return each fingerprint's newest eligible result. Another pull request's results never count."""
    usable = [*_usable(session, change, eligibility.since), Result.vouches.is_(True)]
    if eligibility.commit is not None:
        usable.append(Result.commit == eligibility.commit)
    newest = _newest(session, fingerprints, usable)
    if eligibility.pipeline is None:
        return newest

    used_there = select(ShardEntry.result_id).join(Shard).where(Shard.pipeline_id == eligibility.pipeline)
    from_there = or_(Result.pipeline_id == eligibility.pipeline, Result.id.in_(used_there))
    # Reusing an old pipeline by number must not hide a later failure.
    return _newest(session, [key for key in newest if newest[key].outcome in REUSABLE], [*usable, from_there])


def results_on_base(
    session: Session, change: Change, fingerprint: str, *, since: datetime
) -> Sequence[Result]:
    """Return an entry's results on the merge base, oldest first, including those that are not reusable."""
    query = select(Result).where(Result.fingerprint == fingerprint, *_usable(session, change, since))
    return session.scalars(query.order_by(Result.id)).all()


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
    query = (
        select(TestRun.test, TestRun.signature)
        .join(Result, Result.id == TestRun.result_id)
        .where(TestRun.repository == repository, TestRun.signature.is_not(None), Result.voided_at.is_(None))
        .where(Result.change_id != (outside.id if outside else 0))
    )
    rows = session.execute(query.order_by(TestRun.id.desc()).limit(10 * _MAX_FLAKES))
    flakes = dict.fromkeys(KnownFlake(test=test, signature=signature or "") for test, signature in rows)
    return tuple(flakes)[:_MAX_FLAKES]


def _usable(session: Session, change: Change, since: datetime) -> list[ColumnElement[bool]]:
    base = base_of(session, change)
    return [
        Result.change_id.in_([change.id, base.id] if base else [change.id]),
        Result.created_at > since,
        Result.voided_at.is_(None),
    ]


def _newest(
    session: Session, fingerprints: Collection[str], conditions: Sequence[ColumnElement[bool]]
) -> dict[str, Evidence]:
    evidence = (Result.id, Result.pipeline_id, Result.job_id, Result.commit, Result.outcome, Result.seconds)
    query = select(Result.fingerprint, *evidence).where(*conditions)
    keys = sorted(fingerprints)
    found: dict[str, Evidence] = {}
    for start in range(0, len(keys), _BATCH):
        rows = session.execute(query.where(Result.fingerprint.in_(keys[start : start + _BATCH])))
        # A fingerprint's newest result comes last, and so replaces the others.
        found |= {row.fingerprint: Evidence(*row[1:]) for row in sorted(rows, key=lambda row: row.id)}
    return found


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
        changes = [change for change in (base_of(self.session, self.change), self.change) if change]
        return {
            (row[0], row[1]): LastRun(*row[2:])
            for change in changes
            for row in self.session.execute(query.where(LatestResult.change_id == change.id))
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
        query = select(Job).filter_by(
            change_id=self.change.id, purpose="verdict", state="submitted", stop_requested_at=None
        )
        if self.eligibility.commit is not None:
            query = query.filter_by(commit=self.eligibility.commit)
        if self.eligibility.pipeline is not None:
            query = query.filter_by(pipeline_id=self.eligibility.pipeline)
        return {
            fingerprint: RunningJob(job.id, job.shard)
            for job in self.session.scalars(query.options(undefer(Job.fingerprints)))
            for fingerprint in job.fingerprints.values()
        }

    def layout(self) -> Layout:
        return self.session.scalars(select(Change.layout).filter_by(id=self.change.id)).one()

    def changed_since(self, commit: str) -> Sequence[str] | None:
        return self.diff(commit)

    def has_artifacts(self, job: str) -> bool:
        artifacts = self.session.scalars(select(Job.artifacts).filter_by(id=job)).one()
        return self.artifacts_exist(job, artifacts)
