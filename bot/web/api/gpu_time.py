"""GPU time spent and saved, by day."""

from dataclasses import dataclass
from datetime import UTC, date, datetime, time, timedelta

from sqlalchemy import Date, func, select
from sqlalchemy.orm import Session

from bot.store.models import Pipeline
from bot.web.common.context import ThisContext
from bot.web.common.parameters import Days


@dataclass(frozen=True, kw_only=True)
class GpuDay:
    """The totals of the pipelines that ended on one day, in UTC."""

    day: date
    pipelines: int
    gpu_seconds_spent: float
    gpu_seconds_saved: float


def gpu_days(session: Session, context: ThisContext, days: Days = 30) -> list[GpuDay]:
    """GPU time spent and saved on each day, oldest first, including days on which no pipeline ended."""
    first = context.clock().astimezone(UTC).date() - timedelta(days=days - 1)
    ended = func.date(Pipeline.ended_at, type_=Date)
    sums = func.sum(Pipeline.gpu_seconds_spent), func.sum(Pipeline.gpu_seconds_saved)
    recent = Pipeline.ended_at >= datetime.combine(first, time(), UTC)
    query = select(ended, func.count(), *sums).where(recent).group_by(ended)
    totals = {day: (count, spent, saved) for day, count, spent, saved in session.execute(query)}
    return [
        GpuDay(day=day, pipelines=count, gpu_seconds_spent=spent, gpu_seconds_saved=saved)
        for day in (first + timedelta(days=number) for number in range(days))
        for count, spent, saved in [totals.get(day, (0, 0, 0))]
    ]
