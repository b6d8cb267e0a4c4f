"""A test's history, and the tests that flake."""

from dataclasses import dataclass
from datetime import datetime

from sqlalchemy import select
from sqlalchemy.orm import Session

from bot.store.change_name import ChangeName, change_name
from bot.store.models import Change, Flake, Result, TestRun
from bot.web.common.paging import BIG_NUMBER_KEY, NUMBER_KEY, Page, PageRequest
from pipelines.worker.protocol.spec_and_report import TestOutcome


@dataclass(frozen=True, kw_only=True)
class PastRun:
    """One run of a test. `sm` is the GPU's compute capability, such as 90, or 0 without a GPU."""

    pipeline: int
    job: str
    change: ChangeName
    commit: str
    platform: str
    sm: int
    outcome: TestOutcome
    seconds: float
    created_at: datetime


@dataclass(frozen=True, kw_only=True)
class FlakyTest:
    """How often a test has passed only on a retry, on one SM."""

    repository: str
    test: str
    sm: int
    count: int
    last_at: datetime
    last_pipeline: int


def past_runs(session: Session, paging: PageRequest, repository: str, test: str) -> Page[PastRun]:
    query = (
        select(TestRun, Result, Change)
        .join(Result, TestRun.result_id == Result.id)
        .join(Change, Result.change_id == Change.id)
        .where(TestRun.repository == repository, TestRun.test == test)
    )
    if key := paging.key(BIG_NUMBER_KEY):
        query = query.where(TestRun.id < key[0])
    rows = session.execute(query.order_by(TestRun.id.desc()).limit(paging.rows)).all()
    return paging.page(rows, key=lambda row: (row[0].id,), item=lambda row: past_run(*row))


def flaky_tests(session: Session, paging: PageRequest) -> Page[FlakyTest]:
    # The key is a position, and not a test's id, which may hold a secret.
    (skip,) = paging.key(NUMBER_KEY) or (0,)
    query = select(Flake).order_by(Flake.count.desc(), Flake.repository, Flake.test, Flake.sm)
    flakes = session.scalars(query.offset(skip).limit(paging.rows)).all()
    return paging.page(flakes, key=lambda _: (skip + paging.limit,), item=_flaky_test)


def past_run(run: TestRun, result: Result, change: Change) -> PastRun:
    return PastRun(
        pipeline=result.pipeline_id,
        job=result.job_id,
        change=change_name(change),
        commit=result.commit,
        platform=result.platform,
        sm=run.sm,
        outcome=run.outcome,
        seconds=run.seconds,
        created_at=result.created_at,
    )


def _flaky_test(flake: Flake) -> FlakyTest:
    return FlakyTest(
        repository=flake.repository,
        test=flake.test,
        sm=flake.sm,
        count=flake.count,
        last_at=flake.last_at,
        last_pipeline=flake.last_pipeline_id,
    )
