import os
from unittest.mock import patch

import pytest
from fastapi.testclient import TestClient

from bot.store.database import Database
from tests.bot.databases import BACKENDS, new_url
from tests.bot.rig import Clock, Door, Rig
from tests.bot.service.conftest import bot, clock, door, executor, github, pr, repo  # noqa: F401
from tests.bot.web.pages.scene import play
from tests.fakes.executor import FakeExecutor
from tests.fakes.github import FakeGitHub

# The test client opens no socket: this is only what the app is told of its peer.
ELSEWHERE = "192.0.2.7"


@pytest.fixture(scope="session", params=BACKENDS)
def scene(request, tmp_path_factory):
    """Shared by all tests, so none may change it."""
    root = tmp_path_factory.mktemp("scene")
    database = Database(new_url(request.param, root))
    time, server, jobs = Clock(), Door(), FakeExecutor(root / "jobs")
    outside = {name: value for name, value in os.environ.items() if not name.startswith("STAGEBOT_")}
    with patch.dict(os.environ, outside, clear=True), FakeGitHub(root / "github", clock=time) as hub:
        rig = Rig(home=root / "home", github=hub, executor=jobs, clock=time, door=server, database=database)
        rig.configure(post_merge_branches="main", audit_share=0)
        played = play(rig, jobs)
    server.close()
    yield played
    played.database.close()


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
