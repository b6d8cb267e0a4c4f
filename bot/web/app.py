"""The service's HTTP face: the webhook, and what a monitor asks."""

import asyncio
import hashlib
import logging
import re
from collections.abc import Callable
from concurrent.futures import Future
from typing import NamedTuple

from fastapi import FastAPI, HTTPException, Request, Response
from fastapi.concurrency import run_in_threadpool
from fastapi.responses import JSONResponse
from prometheus_client import CONTENT_TYPE_LATEST
from starlette.requests import ClientDisconnect

from bot.forges.base import Event
from bot.forges.github.webhook import MAX_BODY_BYTES, MalformedWebhook, is_signed, parse_event
from bot.store.errors import StoreUnavailable

_log = logging.getLogger(__name__)

# Reading a body up to this size takes less time than handing it to a thread.
_SMALL_BODY_BYTES = 128 * 1024


class Webhook(NamedTuple):
    secret: str
    # Takes an event and its delivery's id, and must not block. Its future says, once the event is stored
    # durably, whether it was kept.
    accept: Callable[[Event, str], Future[bool]]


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
        _add_webhook(app, *webhook)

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


def _add_webhook(app: FastAPI, secret: str, accept: Callable[[Event, str], Future[bool]]) -> None:
    if not secret.strip():
        raise ValueError("the webhook secret is empty, so anyone could send commands")

    async def webhook(request: Request) -> JSONResponse:
        body = await _read_body(request)
        if len(body) <= _SMALL_BODY_BYTES:
            event = _event(secret, request, body)
        else:
            event = await run_in_threadpool(_event, secret, request, body)
        delivery_id = _delivery_id(request, body)
        try:
            kept = event is not None and await asyncio.wrap_future(accept(event, delivery_id))
        except Exception as error:
            # GitHub then lists the delivery as failed, and it can be sent again.
            unexpected = not isinstance(error, StoreUnavailable)
            _log.error("could not store delivery %s: %s", delivery_id, error, exc_info=unexpected)
            raise HTTPException(503, "the event could not be stored") from None
        return JSONResponse({"accepted": kept}, 202 if kept else 200)

    app.add_route("/webhook", webhook, methods=["POST"])


def _event(secret: str, request: Request, body: bytes) -> Event | None:
    if not is_signed(secret, body, request.headers.get("x-hub-signature-256")):
        raise HTTPException(401, "X-Hub-Signature-256 is missing, or was not made with the webhook secret")
    name = request.headers.get("x-github-event")
    if not name:
        raise HTTPException(400, "X-GitHub-Event is missing")
    try:
        return parse_event(name, body)
    except MalformedWebhook as error:
        raise HTTPException(400, f"malformed webhook: {error}") from None


async def _read_body(request: Request) -> bytes:
    too_large = HTTPException(413, f"the body is over {MAX_BODY_BYTES} bytes")
    declared = request.headers.get("content-length", "")
    if declared.isdecimal() and float(declared) > MAX_BODY_BYTES:
        raise too_large
    body = bytearray()
    try:
        async for chunk in request.stream():
            body += chunk
            if len(body) > MAX_BODY_BYTES:
                raise too_large
    except ClientDisconnect:
        raise HTTPException(400, "the body was cut short") from None
    return bytes(body)


def _delivery_id(request: Request, body: bytes) -> str:
    """Give an id that is safe to store and log, although the signature does not cover the header."""
    given = request.headers.get("x-github-delivery", "")
    return given if re.fullmatch(r"[!-~]{1,64}", given) else hashlib.sha256(body).hexdigest()
