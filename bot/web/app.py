"""The HTTP app: the webhook, the health checks and the metrics. The pages are mounted on it."""

from collections.abc import Callable

from fastapi import FastAPI, Response
from fastapi.responses import JSONResponse
from prometheus_client import CONTENT_TYPE_LATEST

from bot.web.webhook import Webhook, webhook_router


def create_app(
    *,
    webhook: Webhook | None,
    healthy: Callable[[], bool],
    ready: Callable[[], bool] = lambda: True,
    metrics: Callable[[], bytes] = bytes,
) -> FastAPI:
    """Build the app. A blank secret is a `ValueError`. The callbacks may block, and run in threads."""
    # The generated documentation pages load their scripts from a third party.
    app = FastAPI(title="stagebot", docs_url=None, redoc_url=None, openapi_url=None)
    if webhook is not None:
        app.include_router(webhook_router(webhook))

    @app.get("/healthz")
    def healthz() -> JSONResponse:
        ok = healthy()
        return JSONResponse({"healthy": ok}, 200 if ok else 503)

    @app.get("/readyz")
    def readyz() -> JSONResponse:
        ok = healthy() and ready()
        return JSONResponse({"ready": ok}, 200 if ok else 503)

    @app.get("/metrics")
    def exposition() -> Response:
        return Response(metrics(), media_type=CONTENT_TYPE_LATEST)

    return app
