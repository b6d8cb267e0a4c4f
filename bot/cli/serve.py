"""`stagebot serve`."""

import argparse
import logging
import signal
import socket
from collections.abc import Sequence
from contextlib import nullcontext
from functools import partial

import uvicorn

from bot.cli.common import github_settings
from bot.cli.common.from_settings import make_executor, open_database, require_sandbox
from bot.cli.run import orphans
from bot.forges.github.forge import GitHubForge
from bot.forges.github.prefetcher import Prefetcher
from bot.service import logs, metrics
from bot.service.context import ServiceContext, StoreContext
from bot.service.loops import Loops
from bot.settings import load_settings
from bot.web.agent_files import agent_files_router
from bot.web.app import create_app
from bot.web.mount import mount_pages
from bot.web.webhook import Webhook
from pipelines.errors import InputError

log = logging.getLogger(__name__)

# How long shutdown waits for requests in progress, such as a slow download.
_STOP_SECONDS = 10


def main(arguments: Sequence[str]) -> int:
    parser = argparse.ArgumentParser(prog="stagebot serve", description="Answer GitHub's webhooks.")
    parser.add_argument("--host", default="127.0.0.1", help="the address to listen on (default: %(default)s)")
    parser.add_argument("--port", type=int, default=8000, help="the port (default: %(default)s)")
    options = parser.parse_args(arguments)

    settings = load_settings()
    secret = None
    forge: GitHubForge | None = None
    if settings.uses_github:
        secret = github_settings.webhook_secret(settings)
        github_settings.require_repositories(settings)
        forge = github_settings.make_forge(settings)
    executor = make_executor(settings, terminal=False)
    if forge:
        require_sandbox(settings)
    database = open_database(settings)
    listener = _listen(options.host, options.port)

    logging.basicConfig(
        level=logging.INFO, handlers=[logs.handler(settings.home, logs.Formatter(settings.secrets))]
    )
    log.info("listening on %s port %s", *listener.getsockname()[:2])
    if settings.uses_github and not (settings.page_token or settings.public_pages):
        log.info("only signed links open the pages; set STAGEBOT_PAGE_TOKEN to see the rest")

    loops = None
    if forge is None:
        log.info("GitHub is not set up, so only the pages are served")
    else:
        prefetched = Prefetcher(forge.client.credentials).is_ready
        loops = Loops(
            ServiceContext(
                settings=settings, database=database, forge=forge, executor=executor, prefetched=prefetched
            )
        )
    context = StoreContext(settings=settings, database=database)
    app = create_app(
        webhook=Webhook(secret, loops.accept) if secret and loops else None,
        healthy=loops.healthy if loops else lambda: True,
        ready=database.is_available,
        metrics=partial(metrics.exposition, context, leads=loops.leads if loops else lambda: False),
    )
    app.include_router(agent_files_router(settings.home))
    mount_pages(app, settings=settings, database=database, executor=executor)
    config = uvicorn.Config(app, log_config=None, access_log=False, timeout_graceful_shutdown=_STOP_SECONDS)
    server = uvicorn.Server(config)
    # uvicorn raises the signal again once it has stopped, which would end the process before its loops.
    signal.signal(signal.SIGTERM, server.handle_exit)
    with loops or nullcontext(), orphans.watching(settings, database):
        server.run([listener])
    log.info("stopped")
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
