"""GPU time spent and saved, by day."""

from dataclasses import dataclass
from datetime import UTC, date, datetime, time, timedelta

from sqlalchemy import Date, func, select
from sqlalchemy.orm import Session

from bot.store.models import Pipeline
from bot.web.common.context import WebContext


@dataclass(frozen=True, kw_only=True)
class GpuDay:
    """The totals of the pipelines that ended on one day, in UTC."""

    day: date
    pipelines: int
    gpu_seconds_spent: float
    gpu_seconds_saved: float


def period_start(context: WebContext, days: int) -> datetime:
    """Return the midnight at which the last `days` days began, counting today."""
    return datetime.combine(context.clock().astimezone(UTC).date() - timedelta(days=days - 1), time(), UTC)


def gpu_days(session: Session, context: WebContext, days: int) -> list[GpuDay]:
    start = period_start(context, days)
    ended = func.date(Pipeline.ended_at, type_=Date)
    sums = func.sum(Pipeline.gpu_seconds_spent), func.sum(Pipeline.gpu_seconds_saved)
    query = select(ended, func.count(), *sums).where(Pipeline.ended_at >= start).group_by(ended)
    totals = {day: (count, spent, saved) for day, count, spent, saved in session.execute(query)}
    return [
        GpuDay(day=day, pipelines=count, gpu_seconds_spent=spent, gpu_seconds_saved=saved)
        for day in (start.date() + timedelta(days=number) for number in range(days))
        for count, spent, saved in [totals.get(day, (0, 0, 0))]
    ]
