import http.client
import json
import socket
import threading

import pytest
import uvicorn

from bot.web.app import create_app
from bot.web.webhook import Webhook
from tests.fakes.github import FakeGitHub, signature

# The secret of GitHub's published test vector.
SECRET = "It's a Secret to Everybody"


class Site:
    """The app on a real server, in front of an inbox that is a list."""

    def __init__(self, listener):
        self.address = listener.getsockname()
        self.reset()

    def reset(self):
        self.events = []
        self.delivery_ids = []
        self.accept = self.keep
        self.healthy = True

    def keep(self, event, delivery_id):
        self.events.append(event)
        self.delivery_ids.append(delivery_id)
        return True

    def connect(self):
        return http.client.HTTPConnection(*self.address, timeout=60)

    def request(self, method, path, body=None, headers=None):
        connection = self.connect()
        try:
            connection.request(method, path, body, headers or {})
            response = connection.getresponse()
            return response.status, json.loads(response.read())
        finally:
            connection.close()

    def post(self, body, event="push", **headers):
        """Post a signed body; a header given as None is left out."""
        body = body if isinstance(body, bytes) else json.dumps(body).encode()
        usual = {
            "x_github_event": event,
            "x_github_delivery": "1",
            "x_hub_signature_256": signature(SECRET, body),
        }
        sent = {
            name.replace("_", "-"): value for name, value in (usual | headers).items() if value is not None
        }
        return self.request("POST", "/webhook", body, sent)

    def deliver(self, headers, body):
        status, answer = self.request("POST", "/webhook", body, headers)
        assert status in (200, 202), answer


@pytest.fixture(scope="module")
def running_site():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        site = Site(listener)
        app = create_app(
            webhook=Webhook(SECRET, lambda event, delivery: site.accept(event, delivery)),
            healthy=lambda: site.healthy,
        )
        server = uvicorn.Server(uvicorn.Config(app, log_config=None, lifespan="off"))
        thread = threading.Thread(target=server.run, args=([listener],), daemon=True)
        thread.start()
        yield site
        server.should_exit = True
        thread.join()


@pytest.fixture
def site(running_site):
    running_site.reset()
    return running_site


@pytest.fixture
def github(tmp_path, site):
    with FakeGitHub(tmp_path) as github:
        github.secret = SECRET
        github.deliver = site.deliver
        yield github


@pytest.fixture
def repo(github):
    return github.create_repository("Org/Project")
