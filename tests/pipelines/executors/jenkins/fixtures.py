"""A Jenkins whose builds really run: the fake with Groovy, or the real one that TEST_JENKINS_URL names."""

import contextlib
import dataclasses
import functools
import os
import shutil

import pytest

from pipelines.executors.jenkins import JenkinsExecutor, Timings
from pipelines.executors.jenkins.http_client import JenkinsClient
from pipelines.executors.jenkins.job_definition import DEFAULT_AGENTS, install
from tests.fakes.jenkins import FakeJenkins
from tests.fakes.jenkins.pipeline import GroovyHost


@pytest.fixture(scope="session")
def groovy():
    if not shutil.which("groovy"):
        (pytest.fail if os.environ.get("CI") else pytest.skip)("groovy is not installed")
    with contextlib.closing(GroovyHost()) as host:
        yield host


@pytest.fixture
def controller(tmp_path, groovy):
    with FakeJenkins(tmp_path / "jenkins", groovy=groovy, job="ci/gpu tests") as controller:
        yield controller


@pytest.fixture
def jenkins(request):
    """Makes an executor from a home."""
    if not (url := os.environ.get("TEST_JENKINS_URL")):
        return request.getfixturevalue("controller").executor
    if request.node.originalname == "test_debug_keeps_the_workspace_and_environment_for_a_time":
        pytest.skip("it sets a variable, which a real agent does not inherit")
    login = {"url": url, "user": os.environ["TEST_JENKINS_USER"], "token": os.environ["TEST_JENKINS_TOKEN"]}
    # Every test uses the same job ids, so each needs a Jenkins job of its own.
    job = f"stagebot-tests/{os.urandom(6).hex()}"
    install(
        JenkinsClient(**login, job=job),
        agents=os.environ.get("TEST_JENKINS_AGENTS", DEFAULT_AGENTS),
        keep_days=1,
    )
    return functools.partial(_WithNotes, **login, job=job, timings=Timings(poll_interval=0.2))


class _WithNotes(JenkinsExecutor):
    """A real agent shares the tests' files, but not their variables."""

    def submit(self, spec):
        run = spec.run and spec.run.replace("$NOTES", os.environ["NOTES"])
        return super().submit(dataclasses.replace(spec, run=run))
