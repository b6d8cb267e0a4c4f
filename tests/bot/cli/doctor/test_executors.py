"""The sandbox, and platforms that name their own executor."""

import os

from tests.bot.cli.doctor.conftest import TABLE
from tests.bot.cli.doctor.test_github import as_app, github, repo
from tests.pipelines.worker.job_harness import write

__all__ = ["as_app", "github", "repo"]


def test_a_sandbox_that_cannot_be_made_is_an_error(doctor, as_app, configure, tmp_path, monkeypatch):
    write(tmp_path, {"refusing/bwrap": "#!/bin/sh\necho 'bwrap: No permissions' >&2; exit 1\n"})
    (tmp_path / "refusing/bwrap").chmod(0o755)
    monkeypatch.setenv("PATH", str(tmp_path / "refusing"), prepend=os.pathsep)
    configure(SANDBOX="on")
    (error,) = doctor().with_state("error")

    assert "bwrap: No permissions" in error and "`stagebot serve` does not start" in error


def test_each_executor_that_a_platform_names_is_checked(doctor, as_app, repo):
    repo.push("main", {"test_lists/stages.yml": TABLE.replace("gpu: H100", "gpu: H100, executor: jenkins")})
    report = doctor()

    (error,) = report.with_state("error", "executor")
    assert error.startswith("the platform's `executor` is jenkins, which needs STAGEBOT_JENKINS_URL")
    assert "1 of 2 stages can run" in report.with_state("ok", "executor")[1]
