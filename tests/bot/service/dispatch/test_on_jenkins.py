"""The service with the Jenkins executor, against builds that are scripted."""

import pytest

from tests.bot.project import FILES, PRE_MERGE, STAGES, TABLE
from tests.bot.service_harness import REPOSITORY
from tests.fakes.jenkins import FakeJenkins
from tests.fakes.jenkins.agent_steps import AgentSteps
from tests.pipelines.worker.job_harness import git


@pytest.fixture
def jenkins(tmp_path):
    with FakeJenkins(tmp_path / "jenkins") as jenkins:
        yield jenkins


@pytest.fixture
def executor(jenkins, tmp_path):
    return jenkins.executor(tmp_path / "home")


@pytest.fixture
def repo(github, bot):
    return github.create_repository(REPOSITORY, FILES | {TABLE: STAGES.replace("90}", "90, label: hopper}")})


def test_a_run_is_one_build_for_each_job_on_its_platforms_label(pr, jenkins):
    pr.comment("/bot run")
    builds = [jenkins.build_of(job) for job in jenkins.builds]
    builds = [build for build in builds if build.spec.retry_seconds]
    labels = {build.spec.stage: build.parameters["STAGEBOT_LABEL"] for build in builds}

    assert labels == {stage: "hopper" if stage.startswith("H100") else "" for stage in PRE_MERGE}
    assert {build.spec.commit for build in builds} == {pr.head}
    assert pr.status.state == "success"


def test_an_agent_gets_the_merge_with_a_base_that_has_moved(pr, repo, jenkins, tmp_path):
    base = repo.push("main", {"moved.md": ""})
    jenkins.script.hold()
    pr.comment("/bot run")
    (build,) = jenkins.running
    agent = AgentSteps(build, tmp_path)
    agent.run("fetch")

    assert git(agent.root / "source", "rev-parse", f"{build.spec.commit}^@").split() == [base, pr.head]
    assert not repo.git.has_commit(build.spec.commit)


def test_kill_cancels_a_build_that_is_still_queued(pr, bot, jenkins):
    jenkins.hold_queue()
    pr.comment("/bot run")
    pr.comment("/bot kill")
    bot.finish()

    assert jenkins.queue == [] and len(jenkins.items) == 1
    assert any("completed with state ABORTED" in reply for reply in pr.replies)
    assert pr.status.state != "success"


def test_a_build_that_someone_aborts_runs_again_on_another_agent(pr, bot, jenkins):
    jenkins.add_agent("node-2", "hopper")
    jenkins.script.hold("H100-Triton")
    pr.comment("/bot run")
    jenkins.abort(*jenkins.running)
    bot.settle()
    bot.wait(minutes=5)
    (again,) = jenkins.running
    jenkins.script.release()
    bot.finish()

    assert again.description == "Agent: node-2\n"
    assert pr.status.state == "success"


@pytest.mark.parametrize("base_moves", [False, True])
def test_a_pass_is_reused_until_a_file_in_its_record_changes(repo, bot, jenkins, base_moves):
    pr = repo.open_pull_request({"lib/added.py": "1"})
    if base_moves:
        repo.push("main", {"moved.md": ""})

    def builds_for(files):
        before = len(jenkins.builds)
        pr.push(files)
        pr.comment("/bot run")
        bot.finish()
        return len(jenkins.builds) - before

    assert builds_for({"lib/added.py": "2"}) > 0
    assert builds_for({"notes.md": ""}) == 0 and pr.status.state == "success"
    jenkins.script.outcomes["test_core.py"] = "failed"
    assert builds_for({"lib/added.py": "3"}) > 0 and pr.status.state == "failure"
