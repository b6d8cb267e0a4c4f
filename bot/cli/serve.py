"""`stagebot serve`."""

import argparse
import gc
import logging
import signal
import socket
import sys
from collections.abc import Sequence
from contextlib import ExitStack
from functools import partial
from pathlib import Path

import uvicorn

from bot.cli.wiring import make_executor, open_database
from bot.forges.github.forge import GitHubForge
from bot.service import logs, metrics
from bot.service.context import Context, Desk
from bot.service.loops import Loops
from bot.settings import Settings, load_settings
from bot.web.app import Webhook, create_app
from bot.web.pages import mount_pages
from pipelines.errors import InputError

log = logging.getLogger(__name__)

_SWITCH_SECONDS = 0.0005
# How long a stop waits for the requests under way, such as a slow download.
_STOP_SECONDS = 10


def main(arguments: Sequence[str]) -> int:
    parser = argparse.ArgumentParser(prog="stagebot serve", description="Answer GitHub's webhooks.")
    parser.add_argument("--host", default="127.0.0.1", help="the address to listen on (default: %(default)s)")
    parser.add_argument("--port", type=int, default=8000, help="the port (default: %(default)s)")
    options = parser.parse_args(arguments)

    settings = load_settings()
    secret = _webhook_secret(settings)
    forge = None if secret is None else _github(settings)
    executor = make_executor(settings, terminal=False)
    desk = Desk(settings=settings, database=open_database(settings))
    listener = _listen(options.host, options.port)

    handler = logging.StreamHandler()
    handler.setFormatter(logs.Formatter(settings.secrets))
    logging.basicConfig(level=logging.INFO, handlers=[handler])
    log.info("listening on %s port %s", *listener.getsockname()[:2])
    # A webhook needs the interpreter several times, and waits this long each time for a thread that plans.
    sys.setswitchinterval(_SWITCH_SECONDS)

    with ExitStack() as running:
        if forge is None:
            log.info("GitHub is not set up, so only the pages are served")
            loops = None
        else:
            loops = Loops(Context(settings=settings, database=desk.database, forge=forge, executor=executor))
        app = create_app(
            webhook=Webhook(secret, loops.accept) if secret and loops else None,
            healthy=loops.healthy if loops else lambda: True,
            ready=desk.database.answers,
            metrics=partial(metrics.exposition, desk, leads=loops.leads if loops else lambda: False),
        )
        mount_pages(app, settings=settings, database=desk.database, executor=executor)
        config = uvicorn.Config(
            app, log_config=None, access_log=False, timeout_graceful_shutdown=_STOP_SECONDS
        )
        server = uvicorn.Server(config)
        # uvicorn raises the signal again once it has stopped, which would end the process before its loops.
        signal.signal(signal.SIGTERM, server.handle_exit)
        # A full collection would otherwise walk every imported module, and stall each request meanwhile.
        gc.freeze()
        if loops is not None:
            running.enter_context(loops)
        server.run([listener])
    log.info("stopped")
    return 0


def _webhook_secret(settings: Settings) -> str | None:
    """Give the secret, or None where nothing about GitHub is set."""
    secret = settings.webhook_secret.get_secret_value() if settings.webhook_secret else ""
    if not any(
        (
            secret,
            settings.repositories,
            settings.github_token,
            settings.github_app_id,
            settings.github_app_key,
        )
    ):
        return None
    if not secret.strip():
        raise InputError("STAGEBOT_WEBHOOK_SECRET is not set; without it anyone could send commands")
    if not settings.repositories:
        raise InputError("STAGEBOT_REPOSITORIES is not set; name the repositories to serve, as owner/name")
    return secret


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
