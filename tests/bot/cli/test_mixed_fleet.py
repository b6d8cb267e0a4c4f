"""One real service and one pipeline on all three executors, with the sandbox, LFS and a private submodule."""

import pytest

from tests.bot.cli.test_sandboxed_service import verdict
from tests.bot.cli.test_serve import serving
from tests.bot.project import TABLE
from tests.bot.service_harness import REPOSITORY, wait_until
from tests.fakes.git_lfs import ATTRIBUTES, GitHubWithLfs, require_git_lfs, with_submodules
from tests.pipelines.executors.jenkins.fixtures import controller, groovy
from tests.pipelines.executors.slurm.fixtures import shared_slurm_conf, slurm
from tests.pipelines.worker.sandbox.fixtures import require

__all__ = ["controller", "groovy", "shared_slurm_conf", "slurm"]

pytestmark = pytest.mark.slow

STAGES = """\
version: 1
platforms:
  here: {}
  cluster: {executor: slurm}
  farm: {executor: jenkins}
stages:
  - {name: Cluster-Build, kind: build, platform: cluster, run: cat a.bin lib/b.bin > one, artifacts: [one]}
  - {name: Farm-Build, kind: build, platform: farm, run: cat a.bin lib/b.bin > two, artifacts: [two]}
  - {name: Here-Check, platform: here, run: 'echo here: $(cat one two a.bin moved)'}
  - {name: Cluster-Check, platform: cluster, run: 'echo cluster: $(cat one two a.bin moved)'}
  - {name: Farm-Check, platform: farm, run: 'echo farm: $(cat one two a.bin moved)'}
"""


def test_every_executor_gets_the_merge_its_private_files_and_the_others_artifacts(
    tmp_path, monkeypatch, slurm, controller
):
    require("bwrap")
    require_git_lfs()
    # As in the deployment guide, stagebot's home is its user's.
    home = tmp_path / "home"
    home.mkdir()
    settings = {
        "EXECUTOR": "local",
        "SANDBOX": "on",
        "POST_MERGE_BRANCHES": "none",
        "JENKINS_CREDENTIAL": "git",
    }
    variables = {f"STAGEBOT_{name}": value for name, value in settings.items()}
    for name, value in (controller.variables | variables | {"HOME": str(home)}).items():
        monkeypatch.setenv(name, value)
    with GitHubWithLfs(tmp_path / "github") as github:
        controller.credentials["git"] = ("x-access-token", github.token)
        files = ATTRIBUTES | {"b.bin": github.store("org/library", "inner\n")}
        library = github.create_repository("org/library", files, private=True)
        repo = github.create_repository(REPOSITORY, ATTRIBUTES | {TABLE: STAGES}, private=True)
        repo.move_branch("main", with_submodules(repo, repo.tip(), lib=("../library", library.tip())))
        with serving(github, home):
            pr = repo.open_pull_request({"a.bin": github.store(REPOSITORY, "cubin\n")})
            repo.push("main", {"moved": "moved\n"})
            assert "completed with state SUCCESS" in verdict(pr)
            wait_until(lambda: pr.status.state == "success")

    logs = "".join(log.read_text() for log in home.glob("jobs/*/job.log"))
    for place in ("here", "cluster", "farm"):
        assert f"{place}: cubin inner cubin inner cubin moved" in logs
