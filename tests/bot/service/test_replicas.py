"""Real processes: taking over, stopping, and what a monitor sees."""

import signal
from contextlib import ExitStack

import pytest

from tests.bot.databases import missing, new_url
from tests.bot.jenkins_project import FILES
from tests.bot.postgresql import Cluster, programs
from tests.bot.replicas import Replica, variables_for
from tests.bot.service_harness import REPOSITORY, wait_until
from tests.fakes.github import FakeGitHub
from tests.fakes.jenkins import FakeJenkins

pytestmark = pytest.mark.slow


class Fleet:
    def __init__(self, folder, running):
        self._folder, self._running = folder, running
        self.github = running.enter_context(FakeGitHub(folder / "github"))
        self.jenkins = running.enter_context(FakeJenkins(folder / "jenkins"))
        self.repo = self.github.create_repository(REPOSITORY, FILES)

    def start(self, name, url):
        variables = self.jenkins.variables | variables_for(self.github, home=self._folder, database_url=url)
        replica = self._running.enter_context(Replica(self._folder / f"{name}.log", variables))
        self.github.deliver = replica.deliver
        return replica.wait_until_ready()

    def start_a_held_run(self):
        self.jenkins.script.hold("H100")
        # The build reads lib/, so the merge base cannot reuse it.
        pr = self.repo.open_pull_request({"lib/added.py": ""})
        pr.comment("/bot run")
        wait_until(lambda: len(self.jenkins.builds) == 4 and pr.replies)
        return pr

    def finish(self, pr):
        self.jenkins.script.release()
        wait_until(lambda: pr.status.state == "success" and len(pr.replies) >= 2)
        # The merge base adds its build, and a job for each stage that lists its tests.
        assert (len(pr.replies), len(self.jenkins.builds), self.jenkins.doubled) == (2, 4 + 3, [])


@pytest.fixture
def fleet(tmp_path):
    with ExitStack() as running:
        yield Fleet(tmp_path, running)


@pytest.mark.parametrize("end", [signal.SIGKILL, signal.SIGTERM, signal.SIGSTOP])
def test_the_second_replica_takes_over_and_does_nothing_twice(fleet, tmp_path, end):
    url = new_url("postgresql", tmp_path)
    first = fleet.start("first", url)
    wait_until(lambda: first.leads)
    second = fleet.start("second", url)
    pr = fleet.start_a_held_run()
    assert [replica.metric("stagebot_leader") for replica in (first, second)] == [1, 0]
    assert second.metric('stagebot_events_total{outcome="stored"}') == 2

    first.process.send_signal(end)
    wait_until(lambda: second.leads)
    if end == signal.SIGTERM:
        assert first.process.wait(60) == 0
    if end == signal.SIGSTOP:
        first.process.send_signal(signal.SIGCONT)
    fleet.finish(pr)
    assert first.metric("stagebot_leader") == 0


def test_without_its_database_a_replica_is_alive_but_not_ready_and_then_goes_on(fleet):
    if not programs():
        missing("PostgreSQL's server is not installed")
    with Cluster() as cluster:
        replica = fleet.start("only", cluster.url)
        pr = fleet.start_a_held_run()
        wait_until(lambda: replica.metric('stagebot_jobs{platform="h100",state="submitted"}') == 2)

        cluster.crash()
        assert (replica.get("/healthz")[0], replica.get("/readyz")[0]) == (200, 503)
        assert "stagebot_database_up 0" in replica.get("/metrics")[1]
        command = next(d for d in fleet.github.deliveries if d.event == "issue_comment")
        assert replica.deliver(*fleet.github.encode(command)) == 503

        cluster.start()
        fleet.finish(pr)
        assert "Traceback" not in replica.log.read_text()


def test_without_github_only_the_pages_are_served(tmp_path):
    with Replica(tmp_path / "log", {"STAGEBOT_HOME": str(tmp_path / "home")}) as replica:
        replica.wait_until_ready()
        assert replica.get("/")[0] == 200
        assert replica.deliver({}, b"{}") in (404, 405)
        replica.process.terminate()
        assert replica.process.wait(60) == 0
