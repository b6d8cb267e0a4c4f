"""A real `stagebot serve` between the fake GitHub and the fake Jenkins, for the benchmarks to load."""

import math
import os
import tempfile
import time
from contextlib import ExitStack
from pathlib import Path

from benchmarks.service.client import send_webhooks
from bot.store.database import Database
from tests.bot.postgresql import Cluster
from tests.bot.project import listing
from tests.bot.replicas import Replica, variables_for
from tests.bot.service_harness import REPOSITORY, wait_until
from tests.fakes.github import FakeGitHub
from tests.fakes.jenkins import FakeJenkins

PULL_REQUESTS, SHARDS = 100, 20


def project(entries: int, shards: int) -> dict[str, str]:
    names = [f"test_all.py::test_{number}" for number in range(entries)]
    return {
        "test_lists/stages.yml": (
            "version: 1\nplatforms: {h100: {gpu: H100, sm: 90, label: gpu}}\n"
            f"stages: [{{name: H100-PyTorch, platform: h100, list: l0, shards: {shards}}}]\n"
        ),
        "test_lists/test-db/l0.yml": listing("l0", ({}, names)),
        "tests/test_all.py": "".join(f"def test_{number}():\n    pass\n" for number in range(entries)),
    }


def report(text: str, met: bool) -> bool:
    print(f"{text}  {'ok' if met else 'MISSED'}  (load average {os.getloadavg()[0]:.1f})", flush=True)
    return met


def percentile(values: list[float], share: int) -> float:
    return sorted(values)[math.ceil(len(values) * share / 100) - 1]


class RunningService:
    def __init__(self, running: ExitStack, backend: str) -> None:
        folder = Path(running.enter_context(tempfile.TemporaryDirectory()))
        url = running.enter_context(Cluster()).url if backend == "postgresql" else f"sqlite:///{folder}/db"
        github = running.enter_context(FakeGitHub(folder / "github"))
        self.jenkins = running.enter_context(FakeJenkins(folder / "jenkins"))
        self.jenkins.script.build_seconds = 86_400
        self.repo = github.create_repository(REPOSITORY, project(10 * SHARDS, SHARDS))
        self.pull_requests = [self.repo.open_pull_request({"lib.py": f"# {n}"}) for n in range(PULL_REQUESTS)]
        # Every one of these is stored and handled. In practice, most deliveries do not concern the bot.
        self._webhooks = [github.encode(d) for d in github.deliveries if d.event == "pull_request"]

        self.database = Database(url)
        running.callback(self.database.close)
        variables = variables_for(github, home=folder, database_url=url, writes_per_hour=100_000)
        self.replica = running.enter_context(Replica(folder / "log", variables | self.jenkins.variables))
        self.replica.wait_until_ready()
        wait_until(lambda: self.replica.leads)
        github.deliver = self.replica.deliver

    def send_webhooks(self, *, rate: int, seconds: int) -> list[float]:
        return send_webhooks(self.replica.port, self._webhooks, count=rate * seconds, rate=rate)

    def wait_until_idle(self) -> None:
        wait_until(lambda: time.sleep(0.3) or not self.replica.metric("stagebot_inbox_events"), seconds=1200)
