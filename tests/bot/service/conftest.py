import logging

import pytest

from tests.bot.databases import BACKENDS, empty_database
from tests.bot.project import FILES, edit
from tests.bot.service_harness import REPOSITORY, Clock, ServiceHarness, WebhookServer
from tests.fakes.executor import FakeExecutor
from tests.fakes.github import FakeGitHub


@pytest.fixture(scope="session")
def webhook_server():
    webhook_server = WebhookServer()
    yield webhook_server
    webhook_server.close()


@pytest.fixture
def clock():
    return Clock()


@pytest.fixture
def github(tmp_path, clock):
    with FakeGitHub(tmp_path / "github", clock=clock) as github:
        yield github


@pytest.fixture
def executor(tmp_path):
    return FakeExecutor(tmp_path / "jobs")


@pytest.fixture(params=BACKENDS)
def bot(request, tmp_path, github, executor, clock, webhook_server, caplog, monkeypatch):
    home = tmp_path / "home"
    database, url = empty_database(request.param, home)
    # For the commands that a test gives beside the service.
    monkeypatch.setenv("STAGEBOT_DATABASE_URL", url)
    monkeypatch.setenv("STAGEBOT_HOME", str(home))
    harness = ServiceHarness(
        home=home,
        github=github,
        executor=executor,
        clock=clock,
        webhook_server=webhook_server,
        database=database,
        database_url=url,
    )
    yield harness
    harness.context.database.close()
    # The service survives its own bugs by design, so a test has to look for them.
    crashes = [r for r in caplog.get_records("call") if r.exc_info and r.levelno >= logging.WARNING]
    assert not [r for r in crashes if "planted" not in r.getMessage()]


@pytest.fixture
def repo(github, bot):
    return github.create_repository(REPOSITORY, FILES)


@pytest.fixture
def pr(repo):
    return repo.open_pull_request(edit("core"))
