"""The JSON API. The pages are made from these same answers, and the docstrings appear in OpenAPI."""

from dataclasses import dataclass
from typing import Annotated, Any

from fastapi import APIRouter, Query, Request

from bot.store.stuck import Stuck, list_stuck
from bot.web.api.changes import ChangeDetail, change_detail
from bot.web.api.entries import EntrySummary, EntryTest, entry_summary, entry_tests, list_entries
from bot.web.api.failures import FailureGroup, failure_groups
from bot.web.api.gpu_time import GpuDay, gpu_days
from bot.web.api.jobs import JobDetail, JobSummary, PlatformQueue, job_detail, platform_queues, queued_jobs
from bot.web.api.overrides import OverrideDetail, OverrideSummary, list_overrides, override_detail
from bot.web.api.paging import Page
from bot.web.api.pipelines import PipelineSummary, list_pipelines
from bot.web.api.stages import PipelineDetail, pipeline_detail
from bot.web.api.tests import FlakyTest, PastRun, flaky_tests, past_runs
from bot.web.api.waivers import WaiverBoard, WaiverDetail, waiver_board, waiver_detail
from bot.web.pages.logs import LogPart
from bot.web.pages.parameters import BigId, Days, Id, JobId, OptionalId, OptionalText, Paging, Sm, Text
from bot.web.pages.site import ThisSite
from pipelines.planning.plan import Action
from pipelines.planning.verdict import PipelineState

LogStart = Annotated[int | None, Query(ge=0, description="A byte offset; without it, the end of the log.")]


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
    # Relative, so that it holds behind any proxy.
    return {**request.app.openapi(), "servers": [{"url": "../.."}]}


@router.get("/pipelines")
def pipelines(
    site: ThisSite, window: Paging, change: OptionalId = None, state: PipelineState | None = None
) -> Page[PipelineSummary]:
    """Pipelines, newest first."""
    return site.read(list_pipelines, window, change=change, state=state)


@router.get("/pipelines/{pipeline}")
def pipeline(site: ThisSite, pipeline: Id) -> PipelineDetail:
    """A pipeline with its stages, their jobs, and what was reused."""
    return site.read(pipeline_detail, pipeline)


@router.get("/pipelines/{pipeline}/failures")
def failures(site: ThisSite, window: Paging, pipeline: Id) -> Page[FailureGroup]:
    """Failures by cause and signature. A page is some failed entries, so a group may go on over pages."""
    return site.read(failure_groups, window, pipeline)


@router.get("/pipelines/{pipeline}/entries")
def entries(
    site: ThisSite, window: Paging, pipeline: Id, stage: OptionalText = None, action: Action | None = None
) -> Page[EntrySummary]:
    """The pipeline's entries, each with why it ran or where it was reused from."""
    return site.read(list_entries, window, pipeline, stage=stage, action=action)


@router.get("/pipelines/{pipeline}/entries/{entry}")
def entry(site: ThisSite, pipeline: Id, entry: BigId) -> EntrySummary:
    """One entry."""
    return site.read(entry_summary, pipeline, entry)


@router.get("/pipelines/{pipeline}/entries/{entry}/tests")
def tests(site: ThisSite, window: Paging, pipeline: Id, entry: BigId) -> Page[EntryTest]:
    """An entry's tests: the failed, then the flaky, then the rest in the order that they ran."""
    return site.read(entry_tests, window, pipeline, entry)


@router.get("/pipelines/{pipeline}/jobs/{job}")
def job(site: ThisSite, pipeline: Id, job: JobId) -> JobDetail:
    """A job that the pipeline started or adopted."""
    return site.read(job_detail, pipeline, job)


@router.get("/pipelines/{pipeline}/jobs/{job}/log")
def log(site: ThisSite, pipeline: Id, job: JobId, start: LogStart = None) -> LogPart:
    """Up to 128 KiB of a job's log, also while it runs."""
    return site.logs.part(site.read(job_detail, pipeline, job).job, start)


@router.get("/changes/{change}")
def change(site: ThisSite, change: Id) -> ChangeDetail:
    """A pull request or a branch, and its gate."""
    return site.read(change_detail, change, gate_of=site.gate)


@router.get("/platforms")
def platforms(site: ThisSite) -> list[PlatformQueue]:
    """The length of each platform's queue, and its pause."""
    return site.read(platform_queues, now=site.clock())


@router.get("/stuck")
def stuck(site: ThisSite) -> list[Stuck]:
    """The events, comments, statuses and polls that failed at their last try, oldest first."""
    return site.read(list_stuck, site.settings.repositories)


@router.get("/queue")
def queue(site: ThisSite, window: Paging, platform: OptionalText = None) -> Page[JobSummary]:
    """The jobs that have not ended, oldest pipeline first."""
    return site.read(queued_jobs, window, platform=platform)


@router.get("/test-runs")
def runs(site: ThisSite, window: Paging, repository: Text, test: Text) -> Page[PastRun]:
    """A test's history, newest first."""
    return site.read(past_runs, window, repository, test)


@router.get("/flakes")
def flakes(site: ThisSite, window: Paging) -> Page[FlakyTest]:
    """Flaky tests by SM, the most frequent first."""
    return site.read(flaky_tests, window)


@router.get("/waivers")
def waivers(
    site: ThisSite,
    window: Paging,
    change: OptionalId = None,
    model: OptionalText = None,
    sm: Sm = None,
    ready: bool = False,
) -> WaiverBoard:
    """A branch's model-by-SM grid, and a page of its waivers: all, one cell's, or those ready to lift."""
    needed = site.settings.probe_passes
    return site.read(waiver_board, window, needed=needed, change=change, model=model, sm=sm, ready=ready)


@router.get("/waivers/{waiver}")
def waiver(site: ThisSite, waiver: BigId) -> WaiverDetail:
    """A waiver in force, and what its probes have found, newest first."""
    return site.read(waiver_detail, waiver, needed=site.settings.probe_passes)


@router.get("/overrides")
def overrides(site: ThisSite, window: Paging, owed: bool = False) -> Page[OverrideSummary]:
    """Overrides, newest first; with `owed`, the merged ones whose debt no pipeline has taken up."""
    return site.read(list_overrides, window, owed=owed)


@router.get("/overrides/{override}")
def override(site: ThisSite, window: Paging, override: Id) -> OverrideDetail:
    """An override, and a page of the entries that it left unproven."""
    return site.read(override_detail, window, override)


@router.get("/gpu-time")
def gpu_time(site: ThisSite, days: Days = 30) -> list[GpuDay]:
    """GPU time spent and saved on each day, oldest first."""
    return site.read(gpu_days, days=days, now=site.clock())
