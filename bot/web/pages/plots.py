"""Positions and sizes for the stage timeline and the GPU time plots, in percent so as to fit any width."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime
from typing import NamedTuple, Self

from bot.web.api.gpu_time import GpuDay
from bot.web.api.jobs import JobSummary
from bot.web.api.pipeline_detail import PipelineDetail
from bot.web.api.time_accounts import TimeTotal

# In percent. It keeps a job of one second visible in a pipeline that took hours.
_MIN_BAR_WIDTH = 0.8


class Span(NamedTuple):
    x: float
    width: float
    seconds: float


@dataclass(frozen=True)
class Timeline:
    start: datetime
    end: datetime

    @classmethod
    def of(cls, detail: PipelineDetail, *, now: datetime) -> Self:
        """Span the whole pipeline, starting earlier if it adopted a job that was already running."""
        starts = [job.submitted_at for stage in detail.stages for job in stage.jobs if job.submitted_at]
        return cls(min([detail.pipeline.created_at, *starts]), detail.pipeline.ended_at or now)

    @property
    def seconds(self) -> float:
        return max(0, (self.end - self.start).total_seconds())

    def span(self, job: JobSummary) -> Span:
        """Return the position of a job's bar, cut off at the end of the pipeline."""
        start = min(job.submitted_at or self.end, self.end)
        seconds = max(0, (min(job.ended_at or self.end, self.end) - start).total_seconds())
        scale = 100 / (self.seconds or 1)
        width = max(_MIN_BAR_WIDTH, seconds * scale)
        x = min((start - self.start).total_seconds() * scale, 100 - width)
        return Span(round(x, 2), round(width, 2), seconds)


class Column(NamedTuple):
    day: GpuDay
    x: float
    width: float
    spent: float
    saved: float


class GpuPlot(NamedTuple):
    columns: list[Column]
    # In minutes, from the top line to 0.
    ticks: list[float]


def gpu_plot(days: Sequence[GpuDay]) -> GpuPlot:
    most = max(1, *((day.gpu_seconds_spent + day.gpu_seconds_saved) / 60 for day in days))
    unit = 10.0 ** math.floor(math.log10(most / 5))
    step = next(unit * factor for factor in (1, 2, 5, 10) if unit * factor * 5 >= most)
    ticks = [step * number for number in range(math.ceil(most / step), -1, -1)]
    slot, scale = 100 / len(days), 100 / 60 / ticks[0]
    columns = [
        Column(
            day, slot * (n + 0.12), slot * 0.76, day.gpu_seconds_spent * scale, day.gpu_seconds_saved * scale
        )
        for n, day in enumerate(days)
    ]
    return GpuPlot(columns, ticks)


def bar_widths(totals: Sequence[TimeTotal]) -> list[tuple[TimeTotal, float]]:
    """Give each total a bar as long as the measure that it is ranked by."""
    measures = [
        {"file": one.count, "wait": one.seconds / one.count}.get(one.kind, one.seconds) for one in totals
    ]
    scale = 100 / (max(measures, default=0) or 1)
    return [(total, round(measure * scale, 2)) for total, measure in zip(totals, measures, strict=True)]
