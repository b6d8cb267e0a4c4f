"""`stagebot serve`."""

import argparse
import logging
import signal
import socket
from collections.abc import Sequence
from pathlib import Path

import uvicorn

from bot.cli.wiring import make_executor, open_database
from bot.forges.github.forge import GitHubForge
from bot.service.context import Context
from bot.service.loops import Loops
from bot.settings import Settings, load_settings
from bot.web.app import create_app
from pipelines.errors import InputError

log = logging.getLogger(__name__)


def main(arguments: Sequence[str]) -> int:
    parser = argparse.ArgumentParser(prog="stagebot serve", description="Answer GitHub's webhooks.")
    parser.add_argument("--host", default="127.0.0.1", help="the address to listen on (default: %(default)s)")
    parser.add_argument("--port", type=int, default=8000, help="the port (default: %(default)s)")
    options = parser.parse_args(arguments)

    settings = load_settings()
    secret = settings.webhook_secret.get_secret_value() if settings.webhook_secret else ""
    if not secret.strip():
        raise InputError("STAGEBOT_WEBHOOK_SECRET is not set; without it anyone could send commands")
    if not settings.repositories:
        raise InputError("STAGEBOT_REPOSITORIES is not set; name the repositories to serve, as owner/name")
    context = Context(
        settings=settings,
        forge=_github(settings),
        database=open_database(settings),
        executor=make_executor(settings, terminal=False),
    )
    listener = _listen(options.host, options.port)

    logging.basicConfig(level=logging.INFO, format="%(asctime)s %(levelname)s %(name)s: %(message)s")
    log.info("listening on %s port %s", *listener.getsockname()[:2])
    # uvicorn raises the signal again once it has stopped, which would end the process before the loops do.
    signal.signal(signal.SIGTERM, lambda *_: None)
    with Loops(context) as loops:
        app = create_app(secret=secret, accept=loops.accept, healthy=loops.healthy)
        uvicorn.Server(uvicorn.Config(app, log_config=None, access_log=False)).run([listener])
    return 0


def _listen(host: str, port: int) -> socket.socket:
    try:
        family = socket.AF_INET6 if ":" in host else socket.AF_INET
        listener = socket.create_server((host, port), family=family)
    except (OSError, OverflowError) as error:
        raise InputError(f"cannot listen on {host} port {port}: {error}") from None
    # Connections inherit this; without it each answer waits 40 ms for the client's delayed acknowledgement.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener


def _github(settings: Settings) -> GitHubForge:
    token = settings.github_token.get_secret_value().strip() if settings.github_token else None
    key = settings.github_app_key.get_secret_value() if settings.github_app_key else None
    if bool(token) == bool(settings.github_app_id or key):
        raise InputError(
            "set either STAGEBOT_GITHUB_TOKEN, or STAGEBOT_GITHUB_APP_ID and STAGEBOT_GITHUB_APP_KEY"
        )
    if key and "PRIVATE KEY" not in key:
        try:
            key = Path(key).expanduser().read_text(encoding="utf-8-sig")
        except (OSError, ValueError):
            raise InputError("STAGEBOT_GITHUB_APP_KEY is neither a PEM key nor a readable file") from None
    try:
        return GitHubForge(
            api_url=settings.github_api_url,
            mirrors=settings.home / "mirrors",
            token=token,
            app_id=settings.github_app_id,
            app_key=key,
        )
    except ValueError as error:
        raise InputError(f"the STAGEBOT_GITHUB_* settings cannot be used: {error}") from None
