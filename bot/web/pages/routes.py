"""The pages' routes."""

from dataclasses import replace

from fastapi import APIRouter, Request, Response

from bot.redaction import displayable
from bot.web.api import routes as api
from bot.web.common.context import ThisContext
from bot.web.common.job_logs import PART_BYTES
from bot.web.common.parameters import (
    MAX_PER_PAGE,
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
from pipelines.planning.model import Action
from pipelines.planning.verdict import PipelineState

router = APIRouter(include_in_schema=False)


@router.get("/")
def overview(
    request: Request, context: ThisContext, paging: Paging, state: PipelineState | None = None
) -> Response:
    page = api.pipelines(context, paging, state=state)
    return render(request, "overview", page=page, state=state, platforms=api.platforms(context))


@router.get("/queue")
def queue(request: Request, context: ThisContext, paging: Paging, platform: OptionalText = None) -> Response:
    page = api.queue(context, paging, platform)
    return render(request, "queue", page=page, platform=platform, platforms=api.platforms(context))


@router.get("/changes/{change}")
def change(request: Request, context: ThisContext, paging: Paging, change: Id) -> Response:
    return render(
        request, "change", detail=api.change(context, change), page=api.pipelines(context, paging, change)
    )


@router.get("/pipelines/{pipeline}")
def pipeline(
    request: Request, context: ThisContext, paging: Paging, pipeline: Id, stages_after: Count = 0
) -> Response:
    detail = api.pipeline(context, pipeline)
    return render(
        request,
        "pipeline",
        detail=detail,
        stages_after=stages_after,
        failures=api.failures(context, replace(paging, limit=MAX_PER_PAGE), pipeline),
        timeline=Timeline.of(detail, now=context.clock()),
    )


@router.get("/pipelines/{pipeline}/entries")
def entries(
    request: Request,
    context: ThisContext,
    paging: Paging,
    pipeline: Id,
    stage: OptionalText = None,
    action: Action | None = None,
) -> Response:
    page = api.entries(context, paging, pipeline, stage, action)
    return render(request, "entries", number=pipeline, page=page, stage=stage, action=action)


@router.get("/pipelines/{pipeline}/entries/{entry}")
def entry(request: Request, context: ThisContext, paging: Paging, pipeline: Id, entry: BigId) -> Response:
    page = api.tests(context, paging, pipeline, entry)
    return render(request, "entry", number=pipeline, entry=api.entry(context, pipeline, entry), page=page)


@router.get("/pipelines/{pipeline}/jobs/{job}")
def job(
    request: Request, context: ThisContext, pipeline: Id, job: JobId, start: api.LogStart = None
) -> Response:
    detail = api.job(context, pipeline, job)
    log = context.logs.part(job, detail.job.state, start)
    return render(request, "job", number=pipeline, detail=detail, log=log, part_bytes=PART_BYTES)


@router.get("/test-runs")
def runs(request: Request, context: ThisContext, paging: Paging, repository: Text, test: Text) -> Response:
    page = api.runs(context, paging, repository, test)
    repository, test = displayable(context.redactor, repository), displayable(context.redactor, test)
    return render(request, "test_runs", page=page, repository=repository, test=test)


@router.get("/flakes")
def flakes(request: Request, context: ThisContext, paging: Paging) -> Response:
    return render(request, "flakes", page=api.flakes(context, paging))


@router.get("/waivers")
def waivers(
    request: Request,
    context: ThisContext,
    paging: Paging,
    change: OptionalId = None,
    model: OptionalText = None,
    sm: Sm = None,
    ready: bool = False,
) -> Response:
    board = api.waivers(context, paging, change, model, sm, ready)
    return render(request, "waivers", board=board, model=model, sm=sm, ready=ready)


@router.get("/waivers/{waiver}")
def waiver(request: Request, context: ThisContext, waiver: BigId) -> Response:
    return render(request, "waiver", detail=api.waiver(context, waiver))


@router.get("/overrides")
def overrides(request: Request, context: ThisContext, paging: Paging, owed: bool = False) -> Response:
    return render(request, "overrides", page=api.overrides(context, paging, owed), owed=owed)


@router.get("/overrides/{override}")
def override(request: Request, context: ThisContext, paging: Paging, override: Id) -> Response:
    return render(request, "override", detail=api.override(context, paging, override))


@router.get("/gpu-time")
def gpu_time(request: Request, context: ThisContext, days: Days = 30) -> Response:
    totals = api.gpu_time(context, days)
    return render(request, "gpu_time", days=totals, plot=gpu_plot(totals))
