"""The service's HTTP face: the webhook, and what a monitor asks."""

from collections.abc import Callable

from fastapi import FastAPI, Response
from fastapi.responses import JSONResponse
from prometheus_client import CONTENT_TYPE_LATEST

from bot.web.webhook import Webhook, with_webhook


def create_app(
    *,
    webhook: Webhook | None,
    healthy: Callable[[], bool],
    ready: Callable[[], bool] = lambda: True,
    metrics: Callable[[], bytes] = bytes,
) -> FastAPI:
    """Build the app. A blank secret is a `ValueError`. The probes may block, and run in many threads."""
    # The generated documentation pages load their scripts from a third party.
    app = FastAPI(title="stagebot", docs_url=None, redoc_url=None, openapi_url=None)
    if webhook is not None:
        if not webhook.secret.strip():
            raise ValueError("the webhook secret is empty, so anyone could send commands")
        app.add_middleware(with_webhook, webhook)

    @app.get("/healthz")
    def healthz() -> JSONResponse:
        well = healthy()
        return JSONResponse({"healthy": well}, 200 if well else 503)

    @app.get("/readyz")
    def readyz() -> JSONResponse:
        well = healthy() and ready()
        return JSONResponse({"ready": well}, 200 if well else 503)

    @app.get("/metrics")
    def exposition() -> Response:
        return Response(metrics(), media_type=CONTENT_TYPE_LATEST)

    return app
