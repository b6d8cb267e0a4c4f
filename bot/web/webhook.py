"""`POST /webhook`: checks a delivery's size and signature, and stores its event before it answers."""

import asyncio
import hashlib
import hmac
import logging
import re
from collections.abc import Callable, Mapping
from typing import NamedTuple

from fastapi import APIRouter, HTTPException, Request
from fastapi.responses import JSONResponse
from starlette.requests import ClientDisconnect

from bot.forges.base import WebhookEvent
from bot.forges.github.webhook_parsing import MAX_BODY_BYTES, MalformedWebhook, parse_event
from bot.store.errors import StoreUnavailable

log = logging.getLogger(__name__)

_DELIVERY_ID = re.compile(r"[!-~]{1,64}")


class Webhook(NamedTuple):
    secret: str
    # Stores an event durably, given its delivery id. Returns False if it is a duplicate or not for us.
    accept: Callable[[WebhookEvent, str], bool]


def webhook_router(webhook: Webhook) -> APIRouter:
    if not webhook.secret.strip():
        raise ValueError("the webhook secret is empty, so anyone could send commands")
    router = APIRouter()

    @router.post("/webhook")
    async def receive(request: Request) -> JSONResponse:
        body = await _read_body(request)
        # Not in FastAPI's thread pool: webhooks that wait for the database must not block `/healthz`.
        accepted = await asyncio.to_thread(_accept, webhook, request.headers, body)
        return JSONResponse({"accepted": accepted}, 202 if accepted else 200)

    return router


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


def _accept(webhook: Webhook, headers: Mapping[str, str], body: bytes) -> bool:
    if not is_signed(webhook.secret, body, headers.get("x-hub-signature-256", "")):
        raise HTTPException(401, "X-Hub-Signature-256 is missing, or was not made with the webhook secret")
    if not (name := headers.get("x-github-event")):
        raise HTTPException(400, "X-GitHub-Event is missing")
    try:
        event = parse_event(name, body)
    except MalformedWebhook as error:
        raise HTTPException(400, f"malformed webhook: {error}") from None
    delivery = _delivery_id(headers, body)
    try:
        return event is not None and webhook.accept(event, delivery)
    except Exception as error:
        # GitHub then lists the delivery as failed, and it can be sent again.
        unexpected = not isinstance(error, StoreUnavailable)
        log.error("could not store delivery %s: %s", delivery, error, exc_info=unexpected)
        raise HTTPException(503, "the event could not be stored") from None


def is_signed(secret: str, body: bytes, signature: str | None) -> bool:
    """Return whether `signature`, the value of X-Hub-Signature-256, matches `body`."""
    expected = "sha256=" + hmac.digest(secret.encode(), body, "sha256").hex()
    # As bytes, because compare_digest raises on text that is not ASCII.
    return hmac.compare_digest(expected.encode(), (signature or "").encode(errors="replace"))


def _delivery_id(headers: Mapping[str, str], body: bytes) -> str:
    """Return an id that is safe to store and log. The signature does not cover the header."""
    given = headers.get("x-github-delivery", "")
    return given if _DELIVERY_ID.fullmatch(given) else hashlib.sha256(body).hexdigest()
