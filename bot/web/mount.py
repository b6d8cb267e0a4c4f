"""Mounts the pages and the JSON API on the service's app, with their security headers and error pages."""

from collections.abc import Callable, Mapping
from datetime import datetime

from fastapi import Depends, FastAPI, Request, Response
from fastapi.exceptions import RequestValidationError
from fastapi.responses import JSONResponse
from fastapi.staticfiles import StaticFiles
from starlette.datastructures import MutableHeaders
from starlette.exceptions import HTTPException
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from bot.service.context import real_time
from bot.settings import Settings
from bot.store.database import Database
from bot.store.errors import StoreUnavailable
from bot.web.api import downloads
from bot.web.api import routes as api
from bot.web.common import access
from bot.web.common.context import WebContext, path_of
from bot.web.pages import routes
from bot.web.pages.rendering import render
from pipelines.errors import InputError
from pipelines.executors.base import Executor

_HEADERS = {
    "Content-Security-Policy": (
        "default-src 'none'; style-src 'self'; script-src 'self'; img-src 'self'; connect-src 'self'; "
        "form-action 'self'; base-uri 'none'; frame-ancestors 'none'"
    ),
    "X-Content-Type-Options": "nosniff",
    # A signed link's key is in the address.
    "Referrer-Policy": "no-referrer",
    "Cache-Control": "private, no-cache",
    "Cross-Origin-Resource-Policy": "same-origin",
    "X-Robots-Tag": "noindex, nofollow",
}


def mount_pages(
    app: FastAPI,
    *,
    settings: Settings,
    database: Database,
    executor: Executor,
    clock: Callable[[], datetime] = real_time,
) -> None:
    """Add the pages and the API to `app`. Call this last: they take every path that has no route yet."""
    pages = FastAPI(
        title="stagebot",
        version="1",
        description="Pipelines, their results and their logs. Every route only reads.",
        openapi_url=None,
        # A trailing-slash redirect is built from the Host header, and would lose a proxy's path prefix.
        redirect_slashes=False,
    )
    pages.state.context = WebContext(settings=settings, database=database, executor=executor, clock=clock)
    for router in (api.router, routes.router, downloads.router):
        pages.include_router(router, dependencies=[Depends(access.require_access)])
    pages.include_router(access.router)
    pages.mount("/static", StaticFiles(packages=[("bot.web.pages", "static")]))
    for error in (HTTPException, RequestValidationError, InputError, StoreUnavailable):
        pages.add_exception_handler(error, _error_response)
    app.mount("/", _with_headers(pages))


def _with_headers(app: ASGIApp) -> ASGIApp:
    async def call(scope: Scope, receive: Receive, send: Send) -> None:
        async def add(message: Message) -> None:
            if message["type"] == "http.response.start":
                headers = MutableHeaders(scope=message)
                for name, value in _HEADERS.items():
                    headers.setdefault(name, value)
            await send(message)

        # Save `root_path` for `path_of`: the /static mount extends it in place, which would break the links
        # on an error page there.
        await app({**scope, "pages_root": scope.get("root_path", "")}, receive, add)

    return call


def _error_response(request: Request, error: Exception) -> Response:
    status, detail = 400, str(error)
    headers: Mapping[str, str] = {}
    if isinstance(error, HTTPException):
        status, detail, headers = error.status_code, error.detail, error.headers or {}
    elif isinstance(error, StoreUnavailable):
        status, detail = 503, "The database does not answer. Try again in a moment."
    elif isinstance(error, RequestValidationError):
        detail = "; ".join(f"`{problem['loc'][-1]}`: {problem['msg']}" for problem in error.errors())
    if path_of(request).startswith("api/"):
        return JSONResponse({"detail": detail}, status, headers)
    if isinstance(error, access.SignInNeeded):
        response = render(request, "sign_in", detail=detail, back=error.back)
    else:
        response = render(request, "error", detail=detail, status=status)
    response.status_code = status
    response.headers.update(headers)
    return response
