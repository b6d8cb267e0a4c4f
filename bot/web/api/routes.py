"""The JSON API's routes. Each function's name and docstring appear in OpenAPI."""

from dataclasses import dataclass
from typing import Any

from fastapi import APIRouter, Request

from bot.store.models.time_accounts import AccountKind
from bot.store.stuck import Stuck, list_stuck
from bot.web.api.changes import ChangeDetail, change_detail
from bot.web.api.entries import EntrySummary, EntryTest, entry_summary, entry_tests, list_entries
from bot.web.api.failures import FailureGroup, failure_groups
from bot.web.api.gpu_time import GpuDay, gpu_days
from bot.web.api.jobs import JobDetail, JobSummary, job_detail, job_state
from bot.web.api.overrides import OverrideDetail, OverrideSummary, list_overrides, override_detail
from bot.web.api.past_runs import FlakyTest, PastRun, flaky_tests, past_runs
from bot.web.api.pipeline_detail import PipelineDetail, pipeline_detail
from bot.web.api.pipelines import PipelineSummary, list_pipelines
from bot.web.api.queue import PlatformQueue, platform_queues, queued_jobs
from bot.web.api.search import TestMatch, search_tests
from bot.web.api.time_accounts import TimeDetail, TimeTotal, time_detail, time_totals
from bot.web.api.waivers import WaiverBoard, WaiverDetail, waiver_board, waiver_detail
from bot.web.common.context import ThisContext
from bot.web.common.job_logs import LogPart
from bot.web.common.paging import Page
from bot.web.common.parameters import (
    BigId,
    Day,
    Days,
    Id,
    JobId,
    LogStart,
    OptionalId,
    OptionalText,
    Paging,
    Sm,
    Text,
    Words,
)
from pipelines.planning.model import Action
from pipelines.planning.verdict import PipelineState


@dataclass(frozen=True)
class Problem:
    """Why a request was not answered: 400 for a wrong parameter, 401 or 403 for access, 404."""

    detail: str


router = APIRouter(
    prefix="/api/v1",
    responses={"4XX": {"model": Problem, "description": "Not answered"}},
    generate_unique_id_function=lambda route: route.name,
)


@router.get("/openapi.json", include_in_schema=False)
def openapi(request: Request) -> dict[str, Any]:
    # A relative server URL stays right under any proxy's prefix.
    return {**request.app.openapi(), "servers": [{"url": "../.."}]}


@router.get("/pipelines")
def pipelines(
    context: ThisContext,
    paging: Paging,
    change: OptionalId = None,
    state: PipelineState | None = None,
    day: Day = None,
    only_runs: bool = False,
) -> Page[PipelineSummary]:
    """Pipelines, newest first. `only_runs` leaves out kills and overrides, which succeed without testing."""
    return context.read(list_pipelines, paging, change=change, state=state, day=day, only_runs=only_runs)


@router.get("/pipelines/{pipeline}")
def pipeline(context: ThisContext, pipeline: Id) -> PipelineDetail:
    """A pipeline with its stages, their jobs, what was reused, and its commit's gate."""
    return context.read(pipeline_detail, context, pipeline)


@router.get("/pipelines/{pipeline}/failures")
def failures(context: ThisContext, paging: Paging, pipeline: Id) -> Page[FailureGroup]:
    """Failures by cause and signature. `limit` counts failed entries, so a group may span pages."""
    return context.read(failure_groups, context, paging, pipeline)


@router.get("/pipelines/{pipeline}/entries")
def entries(
    context: ThisContext,
    paging: Paging,
    pipeline: Id,
    stage: OptionalText = None,
    action: Action | None = None,
    voided: bool = False,
) -> Page[EntrySummary]:
    """The pipeline's entries, each with why it ran or where it was reused from."""
    return context.read(list_entries, paging, pipeline, stage=stage, action=action, voided=voided)


@router.get("/pipelines/{pipeline}/entries/{entry}")
def entry(context: ThisContext, pipeline: Id, entry: BigId) -> EntrySummary:
    """One entry."""
    return context.read(entry_summary, pipeline, entry)


@router.get("/pipelines/{pipeline}/entries/{entry}/tests")
def tests(context: ThisContext, paging: Paging, pipeline: Id, entry: BigId) -> Page[EntryTest]:
    """An entry's tests: the failed, then the flaky, then the rest in the order that they ran."""
    return context.read(entry_tests, paging, pipeline, entry)


@router.get("/pipelines/{pipeline}/jobs/{job}")
def job(context: ThisContext, pipeline: Id, job: JobId) -> JobDetail:
    """A job that the pipeline started or adopted, or whose results it reuses."""
    return context.read(job_detail, pipeline, job)


@router.get("/pipelines/{pipeline}/jobs/{job}/log")
def log(context: ThisContext, pipeline: Id, job: JobId, start: LogStart = None) -> LogPart:
    """Up to 128 KiB of a job's log, also while it runs."""
    return context.logs.part(job, context.read(job_state, pipeline, job), start)


@router.get("/changes/{change}")
def change(context: ThisContext, change: Id) -> ChangeDetail:
    """A pull request, a branch or a merge group, and its gate."""
    return context.read(change_detail, context, change)


@router.get("/platforms")
def platforms(context: ThisContext) -> list[PlatformQueue]:
    """The length of each platform's queue, and its pause."""
    return context.read(platform_queues, context)


@router.get("/queue")
def queue(context: ThisContext, paging: Paging, platform: OptionalText = None) -> Page[JobSummary]:
    """The jobs that have not ended: the running, the ready in the order of submission, and the blocked."""
    return context.read(queued_jobs, context, paging, platform=platform)


@router.get("/tests")
def search(context: ThisContext, paging: Paging, q: Words = "") -> Page[TestMatch]:
    """The tests whose ids contain all the words of `q`, by repository and id."""
    return context.read(search_tests, context, paging, q)


@router.get("/test-runs")
def runs(context: ThisContext, paging: Paging, repository: Text, test: Text) -> Page[PastRun]:
    """A test's history, newest first."""
    return context.read(past_runs, paging, repository, test)


@router.get("/flakes")
def flakes(context: ThisContext, paging: Paging) -> Page[FlakyTest]:
    """Flaky tests by SM, the most frequent first."""
    return context.read(flaky_tests, paging)


@router.get("/waivers")
def waivers(
    context: ThisContext,
    paging: Paging,
    change: OptionalId = None,
    model: OptionalText = None,
    sm: Sm = None,
    ready: bool = False,
    overdue: bool = False,
) -> WaiverBoard:
    """A branch's model-by-SM grid, and a page of its waivers.

    `sm` alone gives those that `stagebot waivers --sm` lists. `model` gives those of that row of the grid.
    """
    return context.read(
        waiver_board, context, paging, change=change, model=model, sm=sm, ready=ready, overdue=overdue
    )


@router.get("/waivers/{waiver}")
def waiver(context: ThisContext, waiver: BigId) -> WaiverDetail:
    """A waiver in force, and what its probes have found, newest first."""
    return context.read(waiver_detail, context, waiver)


@router.get("/overrides")
def overrides(context: ThisContext, paging: Paging, owed: bool = False) -> Page[OverrideSummary]:
    """Overrides, newest first; with `owed`, only merged ones whose unproven entries have yet to start."""
    return context.read(list_overrides, paging, owed=owed)


@router.get("/overrides/{override}")
def override(context: ThisContext, paging: Paging, override: Id) -> OverrideDetail:
    """An override, and a page of the entries that it left unproven."""
    return context.read(override_detail, paging, override)


@router.get("/gpu-time")
def gpu_time(context: ThisContext, days: Days = 30) -> list[GpuDay]:
    """GPU time spent and saved on each day, oldest first, including days on which no pipeline ended."""
    return context.read(gpu_days, context, days)


@router.get("/gpu-time/{kind}")
def gpu_time_by(context: ThisContext, paging: Paging, kind: AccountKind, days: Days = 30) -> Page[TimeTotal]:
    """Totals of one kind, the largest first. Files are ranked by reruns, and waits by their mean."""
    return context.read(time_totals, context, paging, kind, days)


@router.get("/gpu-time/{kind}/{account}")
def gpu_time_of(
    context: ThisContext, paging: Paging, kind: AccountKind, account: BigId, days: Days = 30
) -> TimeDetail:
    """One total, by its `id`, and the jobs that make it up, the largest first."""
    return context.read(time_detail, context, paging, kind, account, days)


@router.get("/stuck")
def stuck(context: ThisContext) -> list[Stuck]:
    """The events, comments, statuses and polls that failed at their last try, oldest first."""
    return context.read(list_stuck, context.settings.repositories)
