"""The pages' routes."""

from dataclasses import replace
from typing import get_args

from fastapi import APIRouter, Request, Response

from bot.redaction import displayable
from bot.store.models.time_accounts import AccountKind
from bot.store.stuck import list_stuck
from bot.web.api.changes import change_detail
from bot.web.api.entries import entry_summary, entry_tests, list_entries
from bot.web.api.gpu_time import gpu_days
from bot.web.api.jobs import job_detail
from bot.web.api.overrides import list_overrides, override_detail
from bot.web.api.past_runs import flaky_tests, past_runs
from bot.web.api.pipeline_detail import detail_and_failures
from bot.web.api.pipelines import list_pipelines, pipeline_summary
from bot.web.api.queue import platform_queues, queued_jobs
from bot.web.api.search import search_tests
from bot.web.api.time_accounts import time_detail, time_totals
from bot.web.api.waivers import waiver_board, waiver_detail
from bot.web.common import parameters
from bot.web.common.context import ThisContext
from bot.web.common.job_logs import PART_BYTES
from bot.web.common.paging import PageRequest
from bot.web.common.parameters import BigId, Id, JobId, LogStart, OptionalId, OptionalText, Paging, Text
from bot.web.pages.plots import Timeline, gpu_plot
from bot.web.pages.rendering import render
from pipelines.planning.model import Action
from pipelines.planning.verdict import PipelineState

# How many bars each plot of the GPU time page has.
_TOP = PageRequest(limit=8)

router = APIRouter(include_in_schema=False)


@router.get("/")
def overview(
    request: Request,
    context: ThisContext,
    paging: Paging,
    state: PipelineState | None = None,
    day: parameters.Day = None,
) -> Response:
    page = context.read(list_pipelines, paging, state=state, day=day, only_runs=state == "success")
    platforms = context.read(platform_queues, context)
    stuck = context.read(list_stuck, context.settings.repositories)
    return render(request, "overview", page=page, state=state, day=day, platforms=platforms, stuck=stuck)


@router.get("/queue")
def queue(request: Request, context: ThisContext, paging: Paging, platform: OptionalText = None) -> Response:
    page = context.read(queued_jobs, context, paging, platform=platform)
    platforms = context.read(platform_queues, context)
    return render(request, "queue", page=page, platform=platform, platforms=platforms)


@router.get("/changes/{change}")
def change(request: Request, context: ThisContext, paging: Paging, change: Id) -> Response:
    detail = context.read(change_detail, context, change)
    page = context.read(list_pipelines, paging, change=change)
    all_stuck = context.read(list_stuck, context.settings.repositories)
    stuck = [item for item in all_stuck if item.change == detail.change]
    return render(request, "change", detail=detail, page=page, stuck=stuck)


@router.get("/pipelines/{pipeline}")
def pipeline(
    request: Request, context: ThisContext, paging: Paging, pipeline: Id, stages_after: parameters.Count = 0
) -> Response:
    found = context.read(
        detail_and_failures, context, replace(paging, limit=parameters.MAX_PER_PAGE), pipeline
    )
    return render(
        request,
        "pipeline",
        detail=found.detail,
        stages_after=stages_after,
        failures=found.failures,
        timeline=Timeline.of(found.detail, now=context.clock()),
    )


@router.get("/pipelines/{pipeline}/entries")
def entries(
    request: Request,
    context: ThisContext,
    paging: Paging,
    pipeline: Id,
    stage: OptionalText = None,
    action: Action | None = None,
    voided: bool = False,
) -> Response:
    summary = context.read(pipeline_summary, pipeline)
    page = context.read(list_entries, paging, pipeline, stage=stage, action=action, voided=voided)
    return render(request, "entries", pipeline=summary, page=page, stage=stage, action=action, voided=voided)


@router.get("/pipelines/{pipeline}/entries/{entry}")
def entry(request: Request, context: ThisContext, paging: Paging, pipeline: Id, entry: BigId) -> Response:
    page = context.read(entry_tests, paging, pipeline, entry)
    summary = context.read(entry_summary, pipeline, entry)
    return render(request, "entry", number=pipeline, entry=summary, page=page)


@router.get("/pipelines/{pipeline}/jobs/{job}")
def job(request: Request, context: ThisContext, pipeline: Id, job: JobId, start: LogStart = None) -> Response:
    detail = context.read(job_detail, pipeline, job)
    log = context.logs.part(job, detail.job.state, start)
    return render(request, "job", number=pipeline, detail=detail, log=log, part_bytes=PART_BYTES)


@router.get("/tests")
def search(request: Request, context: ThisContext, paging: Paging, q: parameters.Words = "") -> Response:
    page = context.read(search_tests, context, paging, q)
    return render(request, "search", page=page, words=displayable(context.redactor, q).strip())


@router.get("/test-runs")
def runs(request: Request, context: ThisContext, paging: Paging, repository: Text, test: Text) -> Response:
    page = context.read(past_runs, paging, repository, test)
    repository, test = displayable(context.redactor, repository), displayable(context.redactor, test)
    return render(request, "test_history", page=page, repository=repository, test=test)


@router.get("/flakes")
def flakes(request: Request, context: ThisContext, paging: Paging) -> Response:
    return render(request, "flakes", page=context.read(flaky_tests, paging))


@router.get("/waivers")
def waivers(
    request: Request,
    context: ThisContext,
    paging: Paging,
    change: OptionalId = None,
    model: OptionalText = None,
    sm: parameters.Sm = None,
    ready: bool = False,
    overdue: bool = False,
) -> Response:
    board = context.read(
        waiver_board, context, paging, change=change, model=model, sm=sm, ready=ready, overdue=overdue
    )
    return render(request, "waivers", board=board, model=model, sm=sm, ready=ready, overdue=overdue)


@router.get("/waivers/{waiver}")
def waiver(request: Request, context: ThisContext, waiver: BigId) -> Response:
    return render(request, "waiver", detail=context.read(waiver_detail, context, waiver))


@router.get("/overrides")
def overrides(request: Request, context: ThisContext, paging: Paging, owed: bool = False) -> Response:
    return render(request, "overrides", page=context.read(list_overrides, paging, owed=owed), owed=owed)


@router.get("/overrides/{override}")
def override(request: Request, context: ThisContext, paging: Paging, override: Id) -> Response:
    return render(request, "override", detail=context.read(override_detail, paging, override))


@router.get("/gpu-time")
def gpu_time(request: Request, context: ThisContext, days: parameters.Days = 30) -> Response:
    totals = context.read(gpu_days, context, days)
    tops = {kind: context.read(time_totals, context, _TOP, kind, days) for kind in get_args(AccountKind)}
    return render(request, "gpu_time", days=totals, plot=gpu_plot(totals), tops=tops)


@router.get("/gpu-time/{kind}")
def gpu_time_by(
    request: Request, context: ThisContext, paging: Paging, kind: AccountKind, days: parameters.Days = 30
) -> Response:
    page = context.read(time_totals, context, paging, kind, days)
    return render(request, "gpu_time_by", kind=kind, days=days, page=page)


@router.get("/gpu-time/{kind}/{account}")
def gpu_time_of(
    request: Request,
    context: ThisContext,
    paging: Paging,
    kind: AccountKind,
    account: BigId,
    days: parameters.Days = 30,
) -> Response:
    detail = context.read(time_detail, context, paging, kind, account, days)
    return render(request, "gpu_time_of", days=days, detail=detail)
