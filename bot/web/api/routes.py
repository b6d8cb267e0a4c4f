"""The JSON API's routes. A query's parameters are those of its route, and its docstring is in OpenAPI."""

import inspect
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from fastapi import APIRouter, Request

from bot.store.stuck import Stuck, list_stuck
from bot.web.api import changes, entries, failures, gpu_time, jobs, overrides, past_runs, pipelines, waivers
from bot.web.api.pipeline_detail import pipeline_detail
from bot.web.common.context import ThisContext, context_of
from bot.web.common.job_logs import LogPart
from bot.web.common.parameters import Id, JobId, LogStart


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


def _serve(path: str, name: str, query: Callable[..., object]) -> None:
    """Add a route that runs `query` through `WebContext.read`, which gives it a session and hides secrets."""

    def answer(request: Request, **arguments: object) -> object:
        return context_of(request).read(query, **arguments)

    # FastAPI reads the signature. Give it the query's, with the request in place of the session.
    signature = inspect.signature(query)
    request = inspect.signature(answer).parameters["request"]
    _session, *parameters = signature.parameters.values()
    answer.__signature__ = signature.replace(parameters=[request, *parameters])  # type: ignore[attr-defined]
    router.add_api_route(path, answer, name=name, description=inspect.getdoc(query))


_serve("/pipelines", "pipelines", pipelines.list_pipelines)
_serve("/pipelines/{pipeline}", "pipeline", pipeline_detail)
_serve("/pipelines/{pipeline}/failures", "failures", failures.failure_groups)
_serve("/pipelines/{pipeline}/entries", "entries", entries.list_entries)
_serve("/pipelines/{pipeline}/entries/{entry}", "entry", entries.entry_summary)
_serve("/pipelines/{pipeline}/entries/{entry}/tests", "tests", entries.entry_tests)
_serve("/pipelines/{pipeline}/jobs/{job}", "job", jobs.job_detail)
_serve("/changes/{change}", "change", changes.change_detail)
_serve("/platforms", "platforms", jobs.platform_queues)
_serve("/queue", "queue", jobs.queued_jobs)
_serve("/test-runs", "runs", past_runs.past_runs)
_serve("/flakes", "flakes", past_runs.flaky_tests)
_serve("/waivers", "waivers", waivers.waiver_board)
_serve("/waivers/{waiver}", "waiver", waivers.waiver_detail)
_serve("/overrides", "overrides", overrides.list_overrides)
_serve("/overrides/{override}", "override", overrides.override_detail)
_serve("/gpu-time", "gpu_time", gpu_time.gpu_days)


@router.get("/pipelines/{pipeline}/jobs/{job}/log")
def log(context: ThisContext, pipeline: Id, job: JobId, start: LogStart = None) -> LogPart:
    """Up to 128 KiB of a job's log, also while it runs."""
    return context.logs.part(job, context.read(jobs.job_detail, pipeline, job).job.state, start)


@router.get("/stuck")
def stuck(context: ThisContext) -> list[Stuck]:
    """The events, comments, statuses and polls that failed at their last try, oldest first."""
    return context.read(list_stuck, context.settings.repositories)
