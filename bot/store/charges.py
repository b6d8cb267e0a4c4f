"""Charges an ended job's GPU time, and its wait, to the accounts that the GPU time page shows."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from datetime import datetime
from typing import NamedTuple

from sqlalchemy import Double, Integer, bindparam, func, literal, select, update
from sqlalchemy.orm import Session

from bot.store.database import insert_into
from bot.store.models import Account, Change, Charge, Job, Pipeline, Result, Shard, ShardEntry, TestRun
from bot.store.models.time_accounts import AccountKind, RetryKind
from bot.store.types import IndexedText, UtcDateTime
from bot.store.waivers import PROBE_SUFFIX
from pipelines.planning.model import CHANGED_FILE


class _Share(NamedTuple):
    kind: AccountKind
    repository: str
    name: str
    seconds: float
    units: int = 1


def charge_job(session: Session, job: Job, *, retry_seconds: float) -> None:
    """Call this once, when the job has ended and its results are stored."""
    if job.submitted_at is None or job.ended_at is None:
        return
    repository = session.get_one(Change, job.change_id).repository
    shares = [
        _Share("wait", "", job.platform, _wait(session, job, job.submitted_at, job.ended_at)),
        *_reruns(session, job, repository),
    ]
    if job.gpus:
        shares += _gpu_shares(session, job, repository, retry_seconds)
    _store(session, job, shares)


def _wait(session: Session, job: Job, submitted: datetime, ended: datetime) -> float:
    """Return the seconds from when the job could have started until it did, the executor's queue included."""
    ready = min(max(job.created_at, _unblocked_at(session, job) or job.created_at), submitted)
    # A job that was lost has no duration, so its start is unknown.
    with_executor = max(0, (ended - submitted).total_seconds() - job.seconds) if job.seconds > 0 else 0
    return (submitted - ready).total_seconds() + with_executor


def _unblocked_at(session: Session, job: Job) -> datetime | None:
    if job.purpose == "probe":
        return session.get_one(Pipeline, job.pipeline_id).ended_at
    if job.purpose != "verdict" or job.attempt > 1:
        return None
    phase = session.scalar(select(Shard.phase).filter_by(pipeline_id=job.pipeline_id, name=job.shard))
    earlier = select(func.max(Job.ended_at)).select_from(Shard).join(ShardEntry).join(ShardEntry.job)
    return session.scalar(earlier.where(Shard.pipeline_id == job.pipeline_id, Shard.phase < (phase or 0)))


def _gpu_shares(session: Session, job: Job, repository: str, retry_seconds: float) -> Iterator[_Share]:
    spent = job.gpus * job.seconds
    stage = session.scalar(select(Shard.stage).filter_by(pipeline_id=job.pipeline_id, name=job.shard))
    yield _Share("stage", repository, stage or job.shard.removesuffix(PROBE_SUFFIX), spent)
    yield _Share("platform", "", job.platform, spent)
    yield _Share("change", repository, str(job.change_id), spent)
    if job.purpose == "cause":
        yield _retry("base_trials", spent)
    elif job.attempt > 1:
        yield _retry("lost_jobs", spent)
    elif retry_seconds > 0:
        yield _retry("failed_tests", job.gpus * min(retry_seconds, job.seconds))
    runs = select(TestRun.test, TestRun.seconds).join(Result).where(Result.job_id == job.id)
    for test, seconds in session.execute(runs.where(TestRun.seconds > 0)):
        yield _Share("test", repository, test, job.gpus * seconds)


def _reruns(session: Session, job: Job, repository: str) -> Iterator[_Share]:
    """Yield the cost of the entries that ran again because a file changed, or because they had failed."""
    planned = select(ShardEntry.fingerprint, ShardEntry.why).join(Shard)
    planned = planned.where(ShardEntry.job_id == job.id, Shard.pipeline_id == job.pipeline_id)
    reasons = {fingerprint: why for fingerprint, why in session.execute(planned) if why}
    by_file: dict[str, list[float]] = defaultdict(list)
    after_failure = []
    for fingerprint, seconds in session.execute(
        select(Result.fingerprint, Result.seconds).filter_by(job_id=job.id)
    ):
        why = reasons.get(fingerprint)
        if why and why.kind in CHANGED_FILE and why.detail:
            by_file[why.detail].append(job.gpus * seconds)
        elif why and why.kind in ("failed", "predecessor"):
            after_failure.append(job.gpus * seconds)
    for path, costs in by_file.items():
        yield _Share("file", repository, path, sum(costs), len(costs))
    if after_failure and job.gpus and job.attempt == 1:
        yield _retry("failed_entries", sum(after_failure))


def _retry(kind: RetryKind, seconds: float) -> _Share:
    return _Share("retry", "", kind, seconds)


def _store(session: Session, job: Job, shares: Sequence[_Share]) -> None:
    connection = session.connection()
    rows = [
        {"of_kind": kind, "of_repository": repository, "of_name": name}
        | {"more_seconds": seconds, "more": count}
        for kind, repository, name, seconds, count in shares
    ]
    key = {name: bindparam(f"of_{name}", type_=IndexedText) for name in ("kind", "repository", "name")}
    seconds, count = bindparam("more_seconds", type_=Double), bindparam("more", type_=Integer)
    new_account = insert_into(connection.dialect.name, Account).values(**key, seconds=0, count=0)
    charge = select(
        Account.id,
        literal(job.ended_at, UtcDateTime),
        Account.count,
        Account.seconds,
        literal(job.id),
        seconds,
        count,
    ).filter_by(**key)
    columns = ["account_id", "at", "count_before", "seconds_before", "job_id", "seconds", "count"]
    new_charge = insert_into(connection.dialect.name, Charge).from_select(columns, charge)
    connection.execute(new_account.on_conflict_do_nothing(), rows)
    # Two names that differ only in unstorable characters share an account, and then a charge.
    connection.execute(new_charge.on_conflict_do_nothing(), rows)
    totals = {"seconds": Account.seconds + seconds, "count": Account.count + count}
    connection.execute(update(Account).filter_by(**key).values(totals), rows)
