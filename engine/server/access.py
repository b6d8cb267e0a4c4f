"""Who may use the server: anyone with the API key, or with no key, only programs on this machine."""

import hmac
import ipaddress
import re

from starlette.datastructures import Headers
from starlette.types import ASGIApp, Receive, Scope, Send

from engine.server.errors import ApiError


def is_loopback(host: str) -> bool:
    try:
        return host.lower() == "localhost" or ipaddress.ip_address(host).is_loopback
    except ValueError:
        return False


class AccessCheck:
    """Plain ASGI middleware, which unlike FastAPI's own adds no work to each chunk of a stream."""

    def __init__(self, app: ASGIApp, api_key: str | None) -> None:
        self._app, self._api_key = app, api_key

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        refusal = self._refusal(scope) if scope["type"] == "http" else None
        await (refusal.response() if refusal else self._app)(scope, receive, send)

    def _refusal(self, scope: Scope) -> ApiError | None:
        headers = Headers(scope=scope)
        if self._api_key is None:
            # A web page can point its own name at 127.0.0.1, but the browser still sends that name.
            if not is_loopback(re.sub(r":\d+$", "", headers.get("host", "")).strip("[]")):
                return ApiError(403, "without an API key, the Host header must be localhost or its address")
        elif scope["path"] != "/health":
            scheme, _, key = headers.get("authorization", "").partition(" ")
            is_right = hmac.compare_digest(key.strip().encode("latin-1"), self._api_key.encode())
            if scheme.lower() != "bearer" or not is_right:
                return ApiError(401, "the API key is wrong or missing", code="invalid_api_key")
        # A web page can post a form or plain text to any address, but JSON only with the server's consent.
        media_type = headers.get("content-type", "").partition(";")[0].strip().lower()
        if scope["method"] == "POST" and media_type != "application/json":
            return ApiError(415, "the Content-Type header must be application/json")
        return None
