"""`stagebot logs` and `stagebot history`, on the runs of a service with scripted jobs."""

import json

import pytest

from bot.cli.main import main
from pipelines.executors.helpers import job_folder
from tests.bot.project import edit
from tests.bot.service.conftest import bot, clock, executor, github, pr, repo, webhook_server

__all__ = ["bot", "clock", "executor", "github", "pr", "repo", "webhook_server"]


@pytest.fixture
def stagebot(bot, executor, tmp_path, monkeypatch, capsys):
    """Run a command outside any checkout, after giving each job a log. Return its status and both outputs."""
    monkeypatch.chdir(tmp_path)

    def run(*words, with_logs=True):
        for spec in executor.specs.values() if with_logs else ():
            folder = job_folder(bot.context.settings.home, spec.id)
            folder.mkdir(parents=True, exist_ok=True)
            entries = " ".join(entry.text for entry in spec.entries)
            (folder / "job.log").write_text(f"\x1b[31mran {entries}\x1b[0m with ghp_{'a' * 36}\n")
        capsys.readouterr()
        return main(words), *capsys.readouterr()

    return run


def titles(output):
    return [line.strip("=<> ") for line in output.splitlines() if line.startswith("==>")]


def test_logs_shows_the_last_runs_failed_jobs_or_the_job_behind_a_named_stage(pr, executor, stagebot):
    assert stagebot("logs")[0] == 2
    executor.outcomes["test_kernel.py"] = ["failed", "passed"]
    pr.comment("/bot run --disable-fail-fast")
    pr.comment("/bot kill")
    status, _, errors = stagebot("logs", with_logs=False)
    assert status == 1 and "is gone" in errors

    status, output, _ = stagebot("logs")
    assert (status, titles(output)) == (0, ["H100-Triton-1 of pipeline 1"])
    assert "ran test_kernel.py with " in output and "a" * 36 not in output and "\x1b" not in output

    pr.comment("/bot run")
    status, output, errors = stagebot("logs")
    assert (status, output) == (0, "") and "No job has failed in pipeline 3" in errors
    assert stagebot("logs", "#1")[1].startswith("==> H100-Triton-1 of pipeline 1")
    reused = ["H100-PyTorch-1 of pipeline 1", "H100-PyTorch-2 of pipeline 1"]
    assert titles(stagebot("logs", "--stage", "H100-PyTorch")[1]) == reused
    assert titles(stagebot("logs", "3", "--stage", "H100-PyTorch-2")[1]) == reused[1:]
    assert stagebot("logs", "9") == (2, "", "stagebot: there is no pipeline 9\n")
    assert "H100-PyTorch" in stagebot("logs", "--stage", "H100-Pytorch")[2]


def test_history_lists_a_tests_runs_newest_first(pr, executor, stagebot):
    executor.outcomes["test_moe.py"] = ["failed", "passed"]
    pr.comment("/bot run --disable-fail-fast")
    pr.push(edit("core"))
    pr.comment("/bot run")

    for name in ("test_moe.py::test_it", "tests/test_moe.py::test_it", "./test_moe.py", "MOE it"):
        runs = json.loads(stagebot("history", name, "--json")[1])
        assert [(run["pipeline"], run["outcome"], run["message"]) for run in runs] == [
            (2, "passed", ""),
            (1, "failed", "AssertionError: it broke"),
        ]
    assert stagebot("history", "moe")[1].startswith(
        "`test_moe.py::test_it`: 1 failed, 1 passed in the last 2"
    )
    several = stagebot("history", "test_it", "--limit", "3")[1]
    assert "| Test " in several and several.count("\n| `test_") == 3
    assert stagebot("history", "moe%it") == (2, "", "stagebot: no test that has run matches 'moe%it'\n")
