from xml.etree import ElementTree

import pytest

from bot.cli.jenkins import main
from pipelines.errors import InputError
from pipelines.executors.jenkins.job_definition import PARTS
from tests.fakes.jenkins import FakeJenkins
from tests.fakes.jenkins.model import Job
from tests.pipelines.executors.jenkins.conftest import ending, spec


@pytest.fixture
def jenkins(tmp_path, monkeypatch):
    with FakeJenkins(tmp_path, job=None) as jenkins:
        for name, value in (jenkins.variables | {"STAGEBOT_JENKINS_JOB": "ci/gpu é/stagebot"}).items():
            monkeypatch.setenv(name, value)
        yield jenkins


@pytest.mark.parametrize("login", ["token", "password"])
def test_install_makes_the_folders_and_a_job_whose_first_build_runs(
    jenkins, login, tmp_path, monkeypatch, capsys
):
    monkeypatch.setenv("STAGEBOT_JENKINS_TOKEN", getattr(jenkins, login))
    assert main(["install"]) == 0
    executor = jenkins.executor(tmp_path, job="ci/gpu é/stagebot")

    assert capsys.readouterr().out.startswith(
        f"Created {jenkins.url}/job/ci/job/gpu%20%C3%A9/job/stagebot/\n"
    )
    assert executor.submit(spec("a")) and ending(executor, "a").complete


def test_install_goes_on_after_a_failure_and_updates_the_job(jenkins, capsys):
    jenkins.fail("POST", "gpu.*/createItem", after=True)
    with pytest.raises(InputError, match="502"):
        main(["install"])
    main(["install", "--agents", "gpu && !release", "--keep-days", "30"])
    job = jenkins.jobs["ci/gpu é/stagebot"]

    assert capsys.readouterr().out.startswith("Updated")
    assert job.defaults["STAGEBOT_AGENTS"] == "gpu && !release"
    assert "<daysToKeep>30<" in job.xml


def test_install_leaves_a_teams_own_job_alone(jenkins, monkeypatch):
    monkeypatch.setenv("STAGEBOT_JENKINS_JOB", "nightly")
    jenkins.jobs["nightly"] = Job("nightly", "<project/>")
    with pytest.raises(InputError, match="is not stagebot's job"):
        main(["install"])

    assert jenkins.jobs["nightly"].xml == "<project/>"


def test_the_definition_can_be_printed_without_a_jenkins(capsys):
    main(["install", "--print"])
    config = ElementTree.fromstring(capsys.readouterr().out)

    assert config.findtext("definition/sandbox") == "true"
    assert f"part <= {len(PARTS)};" in config.findtext("definition/script")


@pytest.mark.parametrize(
    ("variable", "value", "arguments", "message"),
    [
        ("JENKINS_TOKEN", "", [], "set STAGEBOT_JENKINS_TOKEN"),
        ("JENKINS_TOKEN", "mistyped", [], "check the user and the token"),
        ("JENKINS_URL", "jenkins", [], "must be an address"),
        ("REUSE_DAYS", "30", ["--keep-days", "14"], "STAGEBOT_REUSE_DAYS, which is 30"),
        ("REUSE_DAYS", "7", ["--agents", "a b"], "--agents"),
    ],
)
def test_wrong_settings_are_named(jenkins, monkeypatch, variable, value, arguments, message):
    monkeypatch.setenv(f"STAGEBOT_{variable}", value)
    with pytest.raises(InputError, match=message):
        main(["install", *arguments])

    assert not jenkins.jobs
