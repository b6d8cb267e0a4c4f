"""The service as a test drives it: real HTTP, database, git and PyGithub, with its loops stepped by hand."""

import http.client
import socket
import threading
import time
from contextlib import contextmanager
from dataclasses import replace
from datetime import UTC, datetime, timedelta

import uvicorn

from bot.forges.github.forge import GitHubForge
from bot.service import loops
from bot.service.context import ServiceContext
from bot.service.events import catch_up
from bot.service.events.intake import store_webhook
from bot.settings import Settings
from bot.store.database import Database
from bot.store.job_queue import queued_jobs
from bot.web.app import create_app
from bot.web.webhook import Webhook

REPOSITORY = "org/project"


class Clock:
    def __init__(self):
        self._now = datetime(2027, 1, 4, 9, tzinfo=UTC)

    def __call__(self):
        return self._now

    def advance(self, **delta):
        self._now += timedelta(**delta)


class WebhookServer:
    """One HTTP server for many tests, each of which sets its own `app`."""

    def __init__(self):
        self.app = None
        self._socket = socket.create_server(("127.0.0.1", 0))
        self._socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        config = uvicorn.Config(self._call, interface="asgi3", lifespan="off", log_config=None)
        self._server = uvicorn.Server(config)
        self._thread = threading.Thread(target=self._server.run, args=([self._socket],), daemon=True)
        self._thread.start()

    async def _call(self, scope, receive, send):
        await self.app(scope, receive, send)

    def post(self, headers, body):
        return post_webhook(self._socket.getsockname()[1], headers, body)

    def close(self):
        self._server.should_exit = True
        self._thread.join()


def post_webhook(port, headers, body):
    connection = http.client.HTTPConnection("127.0.0.1", port, timeout=60)
    try:
        connection.request("POST", "/webhook", body, headers)
        return connection.getresponse().status
    finally:
        connection.close()


def wait_until(condition, *, seconds=120):
    """Wait for what real processes do."""
    deadline = time.monotonic() + seconds
    while not (result := condition()):
        assert time.monotonic() < deadline, "it never happened"
        time.sleep(0.02)
    return result


def without_webhooks(github, action):
    """Do something on GitHub, and drop its webhooks."""
    github.hold_webhooks()
    result = action()
    github.drop_webhooks()
    return result


class ServiceHarness:
    """After each webhook the loops run until all is quiet, so a test reads as a conversation."""

    def __init__(self, *, home, github, executor, clock, webhook_server, database=None, **settings):
        self._database = database
        self.github, self.clock, self._webhook_server, self._executor = (
            github,
            clock,
            webhook_server,
            executor,
        )
        self._settings = {
            "home": home,
            "repositories": REPOSITORY,
            "webhook_secret": github.secret,
            "github_token": github.token,
            # The clock stands still, so whole conversations would fall into one minute.
            "writes_per_hour": 100_000,
            # Most tests count jobs, so only those about post-merge pipelines turn them on.
            "post_merge_branches": "none",
            **settings,
        }
        self._paused = False
        self.context = None
        self.restart()
        webhook_server.app = create_app(webhook=Webhook(github.secret, self._accept), healthy=lambda: True)
        github.deliver = self._deliver

    def restart(self):
        """Start the service again, keeping only the database."""
        if self.context:
            self.context.database.close()
        settings = Settings(**self._settings)
        credentials = {"token": self.github.token}
        if settings.github_app_id:
            credentials = {"app_id": settings.github_app_id, "app_key": self.github.app_key}
        forge = GitHubForge(
            api_url=self.github.api_url,
            mirrors=settings.home / "mirrors",
            **credentials,
            clock=lambda: self.clock().timestamp(),
        )
        self.context = ServiceContext(
            settings=settings,
            database=self._database or Database(settings.database),
            forge=forge,
            executor=self._executor,
            now=self.clock,
        )

    def configure(self, **settings):
        self._settings |= settings
        self.context = replace(self.context, settings=Settings(**self._settings))

    @contextmanager
    def paused(self, *, settle=True):
        """Let webhooks be stored, and handle them only at the end."""
        self._paused = True
        yield
        self._paused = False
        if settle:
            self.settle()

    def settle(self):
        for _ in range(200):
            if not loops.step(self.context):
                return
        raise AssertionError("the loops never came to rest")

    def finish(self):
        """Step the loops while real jobs run, until none is left."""
        wait_until(lambda: not loops.step(self.context) and not self.jobs_under_way())

    def wait(self, **delta):
        self.clock.advance(**delta)
        self.settle()

    def poll(self):
        catch_up.poll(self.context, REPOSITORY)
        self.settle()

    def rows(self, model):
        """Numbered rows come oldest first. Without an order, PostgreSQL puts updated rows last."""
        numbers = [column for column in model.__table__.primary_key if column.type.python_type is int]
        with self.context.database.read() as session:
            return session.query(model).order_by(*numbers).all()

    def jobs_under_way(self):
        with self.context.database.read() as session:
            return queued_jobs(session, self.context.own_changes, "ready", "submitted")

    def _accept(self, event, delivery):
        return store_webhook(self.context, event, delivery)

    def _deliver(self, headers, body):
        assert self._webhook_server.post(headers, body) in (200, 202)
        if not self._paused:
            self.settle()
