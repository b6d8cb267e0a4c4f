"""Where GPU time went in a period: by stage, platform, test, change, file and retry, and the waits."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime
from typing import Annotated, Any

from pydantic import Field, TypeAdapter
from sqlalchemy import ColumnElement, func, literal, select, tuple_
from sqlalchemy.orm import InstrumentedAttribute, Session

from bot.store.change_name import ChangeName, change_name
from bot.store.models import Account, Change, Charge, Job
from bot.store.models.time_accounts import AccountKind
from bot.web.api.gpu_time import period_start
from bot.web.api.jobs import JobSummary, job_summary
from bot.web.common.context import NotFound, WebContext
from bot.web.common.paging import NUMBER_KEY, BigNumber, Page, PageRequest, encode_key

_CHARGE_KEY = TypeAdapter(tuple[Annotated[float, Field(allow_inf_nan=False)], BigNumber])


@dataclass(frozen=True, kw_only=True)
class TimeTotal:
    """What the jobs that ended in a period spent on one subject.

    `seconds` are GPU-seconds, except for the kind `wait`, where they are seconds in a platform's queue.
    `count` is the number of entries that ran again for the kind `file`, and otherwise the number of jobs.
    `repository` is "" for platforms, waits and retries.
    """

    id: int
    kind: AccountKind
    repository: str
    name: str
    change: ChangeName | None
    seconds: float
    count: int


@dataclass(frozen=True, kw_only=True)
class JobShare:
    """One job's part of a total."""

    job: JobSummary
    change: ChangeName
    seconds: float
    count: int


@dataclass(frozen=True, kw_only=True)
class TimeDetail:
    total: TimeTotal
    jobs: Page[JobShare]


def time_totals(
    session: Session, context: WebContext, paging: PageRequest, kind: AccountKind, days: int
) -> Page[TimeTotal]:
    start = period_start(context, days)
    seconds, count = _sums_since(start)
    measure = {"file": count, "wait": seconds / count}.get(kind, seconds).label("measure")
    (skip,) = paging.key(NUMBER_KEY) or (0,)
    ranked = (
        select(Account.id, measure).filter_by(kind=kind).order_by(measure.desc().nulls_last(), Account.id)
    )
    # Accounts without a charge in the period come last. A WHERE would work out each measure twice.
    ids = [
        row.id for row in session.execute(ranked.offset(skip).limit(paging.rows)) if row.measure is not None
    ]
    totals = _totals(session, ids[: paging.limit], start)
    return Page(totals, encode_key(skip + paging.limit) if len(ids) > paging.limit else None)


def time_detail(
    session: Session, context: WebContext, paging: PageRequest, kind: AccountKind, account: int, days: int
) -> TimeDetail:
    start = period_start(context, days)
    totals = _totals(session, [account], start)
    if not totals or totals[0].kind != kind:
        raise NotFound
    order = (Charge.seconds, Charge.count_before)
    query = select(Charge).where(Charge.account_id == account, Charge.at >= start)
    if key := paging.key(_CHARGE_KEY):
        query = query.where(tuple_(*order) < tuple_(*map(literal, key)))
    charges = session.scalars(query.order_by(*(column.desc() for column in order)).limit(paging.rows)).all()
    their_jobs = select(Job, Change).join(Change).where(Job.id.in_({charge.job_id for charge in charges}))
    jobs = {job.id: (job, change) for job, change in session.execute(their_jobs)}

    def share(charge: Charge) -> JobShare:
        job, change = jobs[charge.job_id]
        return JobShare(
            job=job_summary(job), change=change_name(change), seconds=charge.seconds, count=charge.count
        )

    page = paging.page(charges, key=lambda charge: (charge.seconds, charge.count_before), item=share)
    return TimeDetail(total=totals[0], jobs=page)


def _sums_since(start: datetime) -> tuple[ColumnElement[Any], ColumnElement[Any]]:
    """Return an account's seconds and count since `start`. Both are NULL if it has had no charge."""

    def at_start(column: InstrumentedAttribute[Any]) -> ColumnElement[Any]:
        charges = select(column).where(Charge.account_id == Account.id, Charge.at >= start)
        return charges.order_by(Charge.at, Charge.count_before).limit(1).scalar_subquery()

    return Account.seconds - at_start(Charge.seconds_before), Account.count - at_start(Charge.count_before)


def _totals(session: Session, ids: Sequence[int], start: datetime) -> list[TimeTotal]:
    spent, counted = _sums_since(start)
    query = select(Account, func.coalesce(spent, 0), func.coalesce(counted, 0))
    rows = session.execute(query.where(Account.id.in_(ids))).all()
    named = select(Change).where(Change.id.in_([int(row[0].name) for row in rows if row[0].kind == "change"]))
    changes = {str(change.id): change_name(change) for change in session.scalars(named)}
    totals = [
        TimeTotal(
            id=account.id,
            kind=account.kind,
            repository=account.repository,
            name=account.name,
            change=changes.get(account.name),
            # A difference of two large sums has a rounding error, and jobs report only milliseconds.
            seconds=round(seconds, 3),
            count=count,
        )
        for account, seconds, count in rows
    ]
    return sorted(totals, key=lambda total: ids.index(total.id))
