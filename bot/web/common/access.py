"""Who may read the pages and the API: by token, session cookie, signed link, or from this machine."""

import hmac
import ipaddress
import re
from datetime import timedelta
from typing import Annotated
from urllib.parse import parse_qs, quote, urlsplit

from fastapi import APIRouter, Depends, HTTPException, Request, Response
from fastapi.responses import RedirectResponse
from fastapi.security import APIKeyQuery, HTTPAuthorizationCredentials, HTTPBearer
from starlette.requests import ClientDisconnect

from bot.links import pipeline_signature, sign
from bot.settings import Settings
from bot.web.common.context import ThisContext, WebContext, path_of

COOKIE = "stagebot_session"
SESSION_TIME = timedelta(days=30)

_MAX_FORM_BYTES = 32_000
_PROXY_HEADER = re.compile(r"forwarded|via|x-forwarded-.*|x-real-ip|(x|true)-client-ip|cf-connecting-ip")
_HOST = re.compile(r"(?:\[([^]]+)]|([^:]+))(?::\d+)?")

_bearer = HTTPBearer(auto_error=False, scheme_name="token", description="STAGEBOT_PAGE_TOKEN.")
_key = APIKeyQuery(
    name="key", auto_error=False, scheme_name="link", description="A signed link's key, for its one pipeline."
)

router = APIRouter(include_in_schema=False)


class SignInNeeded(HTTPException):
    def __init__(self, detail: str, *, back: str) -> None:
        super().__init__(401, detail, {"WWW-Authenticate": "Bearer"})
        # The page to return to, without its leading slash.
        self.back = back


async def require_access(
    request: Request,
    context: ThisContext,
    bearer: Annotated[HTTPAuthorizationCredentials | None, Depends(_bearer)],
    key: Annotated[str | None, Depends(_key)],
) -> None:
    """Raise 401 or 403 unless the request has access. For a signed link, set `request.state.key`."""
    settings = context.settings
    if settings.public_pages or _from_this_machine(request, settings):
        return
    # Headers arrive decoded as Latin-1, whatever they hold.
    if _signed_in(request, context) or (
        bearer and _is_token(request, context, bearer.credentials.encode("latin-1"))
    ):
        return
    # A signed link opens every route with a `{pipeline}` parameter, so those must show only that pipeline.
    number = request.path_params.get("pipeline", "")
    if (
        key
        and re.fullmatch("[0-9]{1,10}", number)
        and _signature_matches(key, pipeline_signature(settings, int(number)))
    ):
        request.state.key = key
        return
    if not _token(settings):
        raise HTTPException(
            403,
            "These pages are private. To open them, set `STAGEBOT_PAGE_TOKEN` or `STAGEBOT_PUBLIC_PAGES`.",
        )
    back = f"{quote(path_of(request))}?{request.url.query}".removesuffix("?")
    raise SignInNeeded("This needs the token that is set as `STAGEBOT_PAGE_TOKEN`.", back=back)


@router.post("/sign-in")
async def sign_in(request: Request, context: ThisContext) -> Response:
    """Exchange the token for a signed cookie, so that the token is kept in no URL and no browser."""
    form = await _read_form(request)
    back = form.get("back", "")
    if not _is_token(request, context, form.get("token", "").encode()):
        raise SignInNeeded("That token is wrong.", back=back)
    # After "./", `back` cannot name another host.
    response = RedirectResponse(f"./{back}", 303)
    expiry = int((context.clock() + SESSION_TIME).timestamp())
    address = urlsplit(context.settings.public_url or "")
    response.set_cookie(
        COOKIE,
        f"{expiry}.{sign(context.settings, f'session:{expiry}')}",
        max_age=int(SESSION_TIME.total_seconds()),
        # Without a path, a browser takes this route's folder, which is right under any prefix.
        path=None,
        secure=address.scheme == "https",
        httponly=True,
        samesite="lax",
    )
    return response


def _from_this_machine(request: Request, settings: Settings) -> bool:
    """Say whether this is a browser on the same machine as a `stagebot serve` that only shows local runs.

    All requests through a local proxy come from loopback, and some proxies add no header. So loopback is not
    trusted if any setting suggests a shared service, or if the request shows any sign of a proxy.
    """
    if settings.uses_github or _token(settings) or settings.public_url:
        return False
    # By default nginx adds no header and rewrites Host, but it uses HTTP/1.0, which no browser does.
    if request.scope.get("http_version") == "1.0":
        return False
    if request.client is None or any(map(_PROXY_HEADER.fullmatch, request.headers)):
        return False
    host = _HOST.fullmatch(request.headers.get("host", ""))
    name = (host[1] or host[2]).lower() if host else ""
    return _is_loopback(request.client.host) and (name == "localhost" or _is_loopback(name))


def _is_loopback(text: str) -> bool:
    try:
        address = ipaddress.ip_address(text)
    except ValueError:
        return False
    return (getattr(address, "ipv4_mapped", None) or address).is_loopback


def _token(settings: Settings) -> bytes:
    token = settings.page_token
    return token.get_secret_value().strip().encode(errors="surrogateescape") if token else b""


def _is_token(request: Request, context: WebContext, given: bytes) -> bool:
    token, address = _token(context.settings), request.client.host if request.client else ""
    return bool(token) and context.wrong_tokens.check(
        address, right=hmac.compare_digest(given.strip(), token)
    )


def _signed_in(request: Request, context: WebContext) -> bool:
    cookie = re.fullmatch(r"([0-9]{1,12})\.(.*)", request.cookies.get(COOKIE, ""))
    if cookie is None or int(cookie[1]) <= context.clock().timestamp():
        return False
    return _signature_matches(cookie[2], sign(context.settings, f"session:{cookie[1]}"))


def _signature_matches(given: str, signature: str | None) -> bool:
    return signature is not None and given.isascii() and hmac.compare_digest(given, signature)


async def _read_form(request: Request) -> dict[str, str]:
    body = b""
    try:
        async for chunk in request.stream():
            body += chunk
            if len(body) > _MAX_FORM_BYTES:
                raise HTTPException(413, f"The form is over {_MAX_FORM_BYTES} bytes.")
    except ClientDisconnect:
        raise HTTPException(400, "The form was cut short.") from None
    return {name: values[0] for name, values in parse_qs(body.decode(errors="replace")).items()}
