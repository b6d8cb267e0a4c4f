from datetime import UTC, datetime, timedelta

import pytest

from bot.forges.github.forge import GitHubForge
from tests.fakes.github import FakeGitHub


class Clock:
    def __init__(self):
        self.now = datetime.now(UTC).replace(microsecond=0)

    def __call__(self):
        return self.now

    def seconds(self):
        return self.now.timestamp()

    def advance(self, seconds):
        self.now += timedelta(seconds=seconds)


@pytest.fixture
def clock():
    return Clock()


@pytest.fixture
def github(tmp_path, clock):
    with FakeGitHub(tmp_path / "github", clock=clock) as github:
        yield github


@pytest.fixture
def repo(github):
    return github.create_repository("org/project", {"README.md": "A project\n"})


@pytest.fixture
def pr(repo):
    return repo.open_pull_request({"code.py": "one = 1\n"})


@pytest.fixture
def mirrors(tmp_path):
    return tmp_path / "mirrors"


@pytest.fixture
def forge(github, mirrors, clock):
    return GitHubForge(api_url=github.api_url, mirrors=mirrors, token=github.token, clock=clock.seconds)


@pytest.fixture
def app_forge(github, mirrors):
    return GitHubForge(api_url=github.api_url, mirrors=mirrors, app_id=github.app_id, app_key=github.app_key)
