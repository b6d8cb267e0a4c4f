"""`POST /webhook`. It is plain ASGI in front of the app, whose routing would slow each delivery."""

import asyncio
import hashlib
import logging
import re
from collections.abc import Callable, Mapping
from concurrent.futures import Future
from typing import NamedTuple

from fastapi import HTTPException
from fastapi.concurrency import run_in_threadpool
from fastapi.responses import JSONResponse
from starlette.types import ASGIApp, Receive, Scope, Send

from bot.forges.base import Event
from bot.forges.github.webhook import MAX_BODY_BYTES, MalformedWebhook, is_signed, parse_event
from bot.store.errors import StoreUnavailable

log = logging.getLogger(__name__)

# Reading a body up to this size takes less time than handing it to a thread.
_SMALL_BODY_BYTES = 128 * 1024
_DELIVERY_ID = re.compile(rb"[!-~]{1,64}")
_KEPT, _DROPPED = JSONResponse({"accepted": True}, 202), JSONResponse({"accepted": False})

Headers = Mapping[bytes, bytes]


class Webhook(NamedTuple):
    secret: str
    # Takes an event, its delivery's id, and whether no other is waiting to be stored. It runs in the server's
    # thread. Its future says, once the event is stored durably, whether it was kept.
    accept: Callable[[Event, str, bool], Future[bool]]


def with_webhook(app: ASGIApp, webhook: Webhook) -> ASGIApp:
    door = _Door(webhook)

    async def call(scope: Scope, receive: Receive, send: Send) -> None:
        if scope.get("path") != "/webhook" or scope.get("method") != "POST":
            await app(scope, receive, send)
            return
        try:
            answer = _KEPT if await door.take(dict(scope["headers"]), receive) else _DROPPED
        except HTTPException as error:
            answer = JSONResponse({"detail": error.detail}, error.status_code)
        await answer(scope, receive, send)

    return call


class _Door:
    def __init__(self, webhook: Webhook) -> None:
        self._webhook = webhook
        self._waiting = 0

    async def take(self, headers: Headers, receive: Receive) -> bool:
        body = await _read_body(headers, receive)
        if len(body) <= _SMALL_BODY_BYTES:
            event = _event(self._webhook.secret, headers, body)
        else:
            event = await run_in_threadpool(_event, self._webhook.secret, headers, body)
        return event is not None and await self._store(event, _delivery_id(headers, body))

    async def _store(self, event: Event, delivery: str) -> bool:
        self._waiting += 1
        try:
            # Those that came at the same moment get this far too, and are counted.
            await asyncio.sleep(0)
            kept = self._webhook.accept(event, delivery, self._waiting == 1)
            return kept.result() if kept.done() else await asyncio.wrap_future(kept)
        except Exception as error:
            # GitHub then lists the delivery as failed, and it can be sent again.
            unexpected = not isinstance(error, StoreUnavailable)
            log.error("could not store delivery %s: %s", delivery, error, exc_info=unexpected)
            raise HTTPException(503, "the event could not be stored") from None
        finally:
            self._waiting -= 1


async def _read_body(headers: Headers, receive: Receive) -> bytes:
    declared = headers.get(b"content-length", b"")
    too_large = declared.isdigit() and float(declared) > MAX_BODY_BYTES
    body = bytearray()
    while not too_large:
        message = await receive()
        if message["type"] == "http.disconnect":
            raise HTTPException(400, "the body was cut short")
        body += message.get("body", b"")
        too_large = len(body) > MAX_BODY_BYTES
        if not (too_large or message.get("more_body")):
            return bytes(body)
    raise HTTPException(413, f"the body is over {MAX_BODY_BYTES} bytes")


def _event(secret: str, headers: Headers, body: bytes) -> Event | None:
    if not is_signed(secret, body, headers.get(b"x-hub-signature-256", b"").decode("latin-1")):
        raise HTTPException(401, "X-Hub-Signature-256 is missing, or was not made with the webhook secret")
    name = headers.get(b"x-github-event")
    if not name:
        raise HTTPException(400, "X-GitHub-Event is missing")
    try:
        return parse_event(name.decode("latin-1"), body)
    except MalformedWebhook as error:
        raise HTTPException(400, f"malformed webhook: {error}") from None


def _delivery_id(headers: Headers, body: bytes) -> str:
    """Give an id that is safe to store and log, although the signature does not cover the header."""
    given = headers.get(b"x-github-delivery", b"")
    return given.decode() if _DELIVERY_ID.fullmatch(given) else hashlib.sha256(body).hexdigest()
