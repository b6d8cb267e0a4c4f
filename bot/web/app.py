"""The service's HTTP face."""

import hashlib
import logging
import re
from collections.abc import Callable

from fastapi import FastAPI, HTTPException, Request
from fastapi.concurrency import run_in_threadpool
from fastapi.responses import JSONResponse
from starlette.requests import ClientDisconnect

from bot.forges.base import Event
from bot.forges.github.webhook import MAX_BODY_BYTES, MalformedWebhook, is_signed, parse_event

_log = logging.getLogger(__name__)


def create_app(*, secret: str, accept: Callable[[Event, str], bool], healthy: Callable[[], bool]) -> FastAPI:
    """Build the app; raise `ValueError` for a blank secret.

    `accept(event, delivery_id)` stores an event durably and says whether it was kept. It and `healthy` may
    block, and are called from many threads.
    """
    if not secret.strip():
        raise ValueError("the webhook secret is empty, so anyone could send commands")
    # The generated documentation pages load their scripts from a third party.
    app = FastAPI(title="stagebot", docs_url=None, redoc_url=None, openapi_url=None)

    def take(request: Request, body: bytes) -> JSONResponse:
        if not is_signed(secret, body, request.headers.get("x-hub-signature-256")):
            raise HTTPException(
                401, "X-Hub-Signature-256 is missing, or was not made with the webhook secret"
            )
        name = request.headers.get("x-github-event")
        if not name:
            raise HTTPException(400, "X-GitHub-Event is missing")
        try:
            event = parse_event(name, body)
        except MalformedWebhook as error:
            raise HTTPException(400, f"malformed webhook: {error}") from None
        delivery_id = _delivery_id(request, body)
        try:
            kept = event is not None and accept(event, delivery_id)
        except Exception:
            # GitHub then lists the delivery as failed, and it can be sent again.
            _log.exception("could not store delivery %s", delivery_id)
            raise HTTPException(503, "the event could not be stored") from None
        return JSONResponse({"accepted": kept}, 202 if kept else 200)

    @app.post("/webhook")
    async def webhook(request: Request) -> JSONResponse:
        return await run_in_threadpool(take, request, await _read_body(request))

    @app.get("/healthz")
    def healthz() -> JSONResponse:
        well = healthy()
        return JSONResponse({"healthy": well}, 200 if well else 503)

    return app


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
