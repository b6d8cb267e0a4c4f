"""The pages' routes."""

from dataclasses import replace

from fastapi import APIRouter, Request, Response

from bot.redaction import displayable
from bot.web.api import routes as api
from bot.web.pages.logs import PART_BYTES
from bot.web.pages.parameters import (
    MOST_PER_PAGE,
    BigId,
    Count,
    Days,
    Id,
    JobId,
    OptionalId,
    OptionalText,
    Paging,
    Sm,
    Text,
)
from bot.web.pages.plots import Timeline, gpu_plot
from bot.web.pages.rendering import render
from bot.web.pages.site import ThisSite
from pipelines.planning.plan import Action
from pipelines.planning.verdict import PipelineState

router = APIRouter(include_in_schema=False)


@router.get("/")
def overview(
    request: Request, site: ThisSite, window: Paging, state: PipelineState | None = None
) -> Response:
    page = api.pipelines(site, window, state=state)
    return render(request, "overview", page=page, state=state, platforms=api.platforms(site))


@router.get("/queue")
def queue(request: Request, site: ThisSite, window: Paging, platform: OptionalText = None) -> Response:
    page = api.queue(site, window, platform)
    return render(request, "queue", page=page, platform=platform, platforms=api.platforms(site))


@router.get("/changes/{change}")
def change(request: Request, site: ThisSite, window: Paging, change: Id) -> Response:
    return render(
        request, "change", detail=api.change(site, change), page=api.pipelines(site, window, change)
    )


@router.get("/pipelines/{pipeline}")
def pipeline(
    request: Request, site: ThisSite, window: Paging, pipeline: Id, stages_after: Count = 0
) -> Response:
    detail = api.pipeline(site, pipeline)
    return render(
        request,
        "pipeline",
        detail=detail,
        stages_after=stages_after,
        failures=api.failures(site, replace(window, limit=MOST_PER_PAGE), pipeline),
        timeline=Timeline.of(detail, now=site.clock()),
    )


@router.get("/pipelines/{pipeline}/entries")
def entries(
    request: Request,
    site: ThisSite,
    window: Paging,
    pipeline: Id,
    stage: OptionalText = None,
    action: Action | None = None,
) -> Response:
    page = api.entries(site, window, pipeline, stage, action)
    return render(request, "entries", number=pipeline, page=page, stage=stage, action=action)


@router.get("/pipelines/{pipeline}/entries/{entry}")
def entry(request: Request, site: ThisSite, window: Paging, pipeline: Id, entry: BigId) -> Response:
    page = api.tests(site, window, pipeline, entry)
    return render(request, "entry", number=pipeline, entry=api.entry(site, pipeline, entry), page=page)


@router.get("/pipelines/{pipeline}/jobs/{job}")
def job(request: Request, site: ThisSite, pipeline: Id, job: JobId, start: api.LogStart = None) -> Response:
    detail = api.job(site, pipeline, job)
    log = site.logs.part(detail.job, start)
    return render(request, "job", number=pipeline, detail=detail, log=log, part_bytes=PART_BYTES)


@router.get("/test-runs")
def runs(request: Request, site: ThisSite, window: Paging, repository: Text, test: Text) -> Response:
    page = api.runs(site, window, repository, test)
    repository, test = displayable(site.redactor, repository), displayable(site.redactor, test)
    return render(request, "test_runs", page=page, repository=repository, test=test)


@router.get("/flakes")
def flakes(request: Request, site: ThisSite, window: Paging) -> Response:
    return render(request, "flakes", page=api.flakes(site, window))


@router.get("/waivers")
def waivers(
    request: Request,
    site: ThisSite,
    window: Paging,
    change: OptionalId = None,
    model: OptionalText = None,
    sm: Sm = None,
    ready: bool = False,
) -> Response:
    board = api.waivers(site, window, change, model, sm, ready)
    return render(request, "waivers", board=board, model=model, sm=sm, ready=ready)


@router.get("/waivers/{waiver}")
def waiver(request: Request, site: ThisSite, waiver: BigId) -> Response:
    return render(request, "waiver", detail=api.waiver(site, waiver))


@router.get("/overrides")
def overrides(request: Request, site: ThisSite, window: Paging, owed: bool = False) -> Response:
    return render(request, "overrides", page=api.overrides(site, window, owed), owed=owed)


@router.get("/overrides/{override}")
def override(request: Request, site: ThisSite, window: Paging, override: Id) -> Response:
    return render(request, "override", detail=api.override(site, window, override))


@router.get("/gpu-time")
def gpu_time(request: Request, site: ThisSite, days: Days = 30) -> Response:
    totals = api.gpu_time(site, days)
    return render(request, "gpu_time", days=totals, plot=gpu_plot(totals))
