"""Fixtures for the tests of the pages, the API and what they share."""

import os
from unittest.mock import patch

import pytest
from fastapi.testclient import TestClient

from bot.store.database import Database
from tests.bot.databases import BACKENDS, new_url
from tests.bot.service_harness import Clock, ServiceHarness, WebhookServer
from tests.bot.web.pages.scene import Scene, play
from tests.fakes.executor import FakeExecutor
from tests.fakes.github import FakeGitHub

# The test client opens no socket: this is only what the app is told of its peer.
ELSEWHERE = "192.0.2.7"

# By backend. Each folder that imports `scene` gets its own fixture, and one scene should serve them all.
_played = {}


@pytest.fixture(scope="session", params=BACKENDS)
def scene(request, tmp_path_factory):
    """Shared by all tests, so none may change it."""
    if request.param not in _played:
        _played[request.param] = _play_scene(request.param, tmp_path_factory.mktemp("scene"))
        request.config.add_cleanup(_played[request.param].database.close)
    return _played[request.param]


def _play_scene(backend, root):
    database = Database(new_url(backend, root))
    time, server, jobs = Clock(), WebhookServer(), FakeExecutor(root / "jobs")
    outside = {name: value for name, value in os.environ.items() if not name.startswith("STAGEBOT_")}
    with patch.dict(os.environ, outside, clear=True), FakeGitHub(root / "github", clock=time) as hub:
        harness = ServiceHarness(
            home=root / "home",
            github=hub,
            executor=jobs,
            clock=time,
            webhook_server=server,
            database=database,
        )
        harness.configure(post_merge_branches="main", audit_share=0)
        played = play(harness, jobs)
    server.close()
    return played


@pytest.fixture
def live(bot, executor):
    """An empty scene of the test's own, which it fills by using `bot`."""
    return Scene(bot.context.database, executor, bot.context.settings.home, bot.clock())


def connect(app, *, peer="127.0.0.1", base="http://localhost"):
    return TestClient(app, base_url=base, client=(peer, 50_000), follow_redirects=False)


@pytest.fixture(scope="session")
def client(scene):
    with connect(scene.app()) as client:
        yield client


@pytest.fixture
def api(client):
    def get(path, **params):
        response = client.get(f"/api/v1{path}", params=params)
        assert response.status_code == 200, response.text
        return response.json()

    return get
