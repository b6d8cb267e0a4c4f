import pytest

from bot.cli.common.from_settings import make_executor
from bot.cli.main import main
from bot.settings import Settings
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
