import re

import pytest

from bot.cli.common.from_settings import make_executor, make_sandbox, require_sandbox
from bot.cli.main import main
from bot.settings import Settings
from pipelines.catalog.model import Platform, Stage
from pipelines.errors import InputError

JENKINS = {
    "executor": "jenkins",
    "jenkins_url": "http://127.0.0.1:1",
    "jenkins_user": "bot",
    "jenkins_token": "t",
}


@pytest.mark.parametrize(
    ("settings", "terminal", "said"),
    [
        (
            {"executor": "jenkins", "jenkins_user": "bot"},
            False,
            "STAGEBOT_JENKINS_URL, STAGEBOT_JENKINS_TOKEN",
        ),
        (JENKINS | {"jenkins_job": "../other"}, False, r"STAGEBOT_JENKINS_\* settings cannot be used"),
        (JENKINS, True, "cannot reach the commits of this checkout"),
        ({"executor": "slurm", "slurm_options": "--comment 'open"}, False, r"STAGEBOT_SLURM_\*.*quotation"),
    ],
)
def test_an_executor_that_cannot_work_is_refused(tmp_path, monkeypatch, settings, terminal, said):
    (tmp_path / "sbatch").touch(0o755)
    monkeypatch.setenv("PATH", str(tmp_path))
    with pytest.raises(InputError, match=said):
        make_executor(Settings(home=tmp_path, **settings), terminal=terminal)


def test_slurm_needs_its_commands(tmp_path, monkeypatch):
    monkeypatch.setenv("PATH", str(tmp_path))
    with pytest.raises(InputError, match="no sbatch"):
        make_executor(Settings(home=tmp_path, executor="slurm"), terminal=False)


@pytest.mark.parametrize(
    ("settings", "said"),
    [
        ({"GITHUB_TOKEN": "t"}, "WEBHOOK_SECRET is not set"),
        ({"REPOSITORIES": "a/b", "GITHUB_TOKEN": "t", "WEBHOOK_SECRET": " "}, "WEBHOOK_SECRET is not set"),
        ({"WEBHOOK_SECRET": "s"}, "REPOSITORIES is not set"),
        ({"WEBHOOK_SECRET": "s", "REPOSITORIES": "a/b"}, "set either STAGEBOT_GITHUB_TOKEN"),
    ],
)
def test_serve_refuses_half_of_githubs_settings(tmp_path, monkeypatch, capsys, settings, said):
    for name, value in (settings | {"HOME": str(tmp_path)}).items():
        monkeypatch.setenv(f"STAGEBOT_{name}", value)
    assert main(["serve", "--port", "0"]) == 2
    assert said in capsys.readouterr().err


@pytest.mark.parametrize(
    ("bwrap", "said"),
    [
        (None, "install bubblewrap"),
        ("echo 'bwrap: uid map: Permission denied' >&2; exit 1", "uid map.*namespaces"),
    ],
)
def test_a_service_that_cannot_make_a_sandbox_does_not_start(tmp_path, monkeypatch, capsys, bwrap, said):
    settings = {
        "WEBHOOK_SECRET": "s" * 20,
        "REPOSITORIES": "a/b",
        "GITHUB_TOKEN": "t" * 20,
        "HOME": str(tmp_path),
    }
    for name, value in (settings | {"GITHUB_API_URL": "http://127.0.0.1:1"}).items():
        monkeypatch.setenv(f"STAGEBOT_{name}", value)
    monkeypatch.delenv("STAGEBOT_SANDBOX")
    monkeypatch.setenv("PATH", str(tmp_path))
    # Hiding this process's memory would outlast the test.
    monkeypatch.setattr("pipelines.executors.shared_home.hide_memory", lambda: None)
    if bwrap:
        (tmp_path / "bwrap").write_text(f"#!/bin/sh\n{bwrap}\n")
        (tmp_path / "bwrap").chmod(0o755)

    assert main(["serve", "--port", "0"]) == 2
    assert re.search(f"{said}.*STAGEBOT_SANDBOX=off", capsys.readouterr().err)
    for needs_none in ({"sandbox": False}, JENKINS):
        require_sandbox(Settings(home=tmp_path, **needs_none))


def test_the_sandbox_hides_the_key_and_the_database_wherever_they_are(tmp_path):
    settings = Settings(home=tmp_path, github_app_key="/opt/app.pem", database_url="sqlite:////opt/bot.db")

    assert {*map(str, make_sandbox(settings).hidden)} >= {str(tmp_path), "/opt/app.pem", "/opt/bot.db-wal"}


@pytest.mark.parametrize(
    ("name", "terminal", "said"),
    [
        ("jenkins", False, "`executor` is jenkins, which needs"),
        ("slurm", True, "no sbatch"),
        ("jenkins", True, ""),
    ],
)
def test_a_platforms_executor_must_be_set_up_but_a_terminal_needs_no_jenkins(
    tmp_path, monkeypatch, name, terminal, said
):
    monkeypatch.setenv("PATH", str(tmp_path))
    stage = Stage(name="Stage", platform=Platform(name="cpu", executor=name))
    obstacle = make_executor(Settings(home=tmp_path), terminal=terminal).support(stage).obstacle

    assert said in obstacle if said else obstacle is None
